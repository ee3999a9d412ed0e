"""Writes a traced function as an ONNX model."""
