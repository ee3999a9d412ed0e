"""Functions of images, whose channels come last."""

from crosstrain._graph.composed import images as _images
from crosstrain._keras.engine.symbolic import recorded as _recorded

affine_transform = _recorded(_images.affine_transform, "ops.image")
extract_patches = _recorded(_images.extract_patches, "ops.image")
resize = _recorded(_images.resize, "ops.image")
rgb_to_grayscale = _recorded(_images.rgb_to_grayscale, "ops.image")

__all__ = ["affine_transform", "extract_patches", "resize", "rgb_to_grayscale"]
