"""Ops of your own, as Python functions or as portable C++ kernels."""

from crosstrain._custom.kernels import cmake_folder, kernel_op
from crosstrain._custom.python import python_op

__all__ = ["cmake_folder", "kernel_op", "python_op"]
