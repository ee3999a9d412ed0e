"""The graph below the layers: write the maths with crosstrain.ops, and compile it once."""

from crosstrain._graph.variable import Variable
from crosstrain._keras.graph import Function, compile, function, gradients, placeholder

__all__ = ["Function", "Variable", "compile", "function", "gradients", "placeholder"]
