"""Reads what the GPU compilers made of the kernels, and holds it to the project's limits."""
