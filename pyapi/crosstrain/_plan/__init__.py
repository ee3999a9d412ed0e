"""Turns a graph into a plan: fused kernel calls over one arena of memory."""
