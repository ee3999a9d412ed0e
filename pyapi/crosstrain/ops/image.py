"""Functions of images, whose channels come last."""

from crosstrain._graph.composed import networks as _networks
from crosstrain._keras.engine.symbolic import recorded as _recorded

extract_patches = _recorded(_networks.extract_patches, "ops.image")
rgb_to_grayscale = _recorded(_networks.rgb_to_grayscale, "ops.image")

__all__ = ["extract_patches", "rgb_to_grayscale"]
