"""The layer types. Each is a function from a layer and its bottoms to its tops."""

# Importing a module registers its types.
from crosstrain._caffe.layers import (  # noqa: F401
    activations,
    conv_pool,
    inner_product,
    losses,
    norms,
    sources,
    structure,
)
from crosstrain._caffe.layers.axes import shape_of
from crosstrain._caffe.layers.layer import Layer
from crosstrain._caffe.layers.norms import Statistics

__all__ = ["Layer", "Statistics", "shape_of"]
