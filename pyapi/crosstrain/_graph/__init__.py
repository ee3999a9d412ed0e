"""Tensors, the ops between them, and their gradients. Nothing here needs native code."""
