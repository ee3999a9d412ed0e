"""Ops that users bring: Python functions, and kernels built outside the package."""
