"""Linear filters on images, and the measures of similarity between two."""

from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed import formats
from crosstrain._graph.composed.convolution import depthwise_conv
from crosstrain._graph.composed.images import as_images, restored
from crosstrain._graph.composed.windows import per_axis
from crosstrain._graph.extents import shapes_differ
from crosstrain._graph.operators import public
from crosstrain._graph.tensor import Tensor


def filtered(x: Tensor, kernel: Any, padding: str = "same") -> Tensor:
    """Each channel of ([batch,] height, width, channels), through one (height, width) kernel."""
    kernel = ops.as_float(kernel)
    kernels = ops.broadcast_to(kernel[..., None, None], (*kernel.shape, x.shape[-1], 1))
    y = depthwise_conv(x if x.ndim == 4 else x[None], kernels, 1, padding, "channels_last")
    return y if x.ndim == 4 else y[0]


def gaussian(size: int, sigma: Any) -> Tensor:
    """Weights that add up to 1, along the last axis."""
    distances = ops.as_float(np.arange(size) - (size - 1) / 2)
    return ops.softmax(-0.5 * ops.square(distances / ops.maximum(ops.as_float(sigma), 1e-6)))


def blurred(x: Tensor, across: Tensor, down: Tensor, padding: str = "same") -> Tensor:
    return filtered(filtered(x, across[None], padding), down[:, None], padding)


@public(module="ops.image")
def gaussian_blur(
    images: Any, kernel_size: Any = (3, 3), sigma: Any = (1.0, 1.0), data_format: str | None = None
) -> Tensor:
    """Blurs ([batch,] height, width, channels), with zeros beyond the edges.

    `kernel_size` and `sigma` are each (across, down).
    """
    x, sizes = as_images(images, data_format), per_axis(kernel_size, 2, "kernel_size")
    sigmas = ops.broadcast_to(ops.as_float(sigma), (2,))
    y = blurred(x, gaussian(sizes[0], sigmas[0]), gaussian(sizes[1], sigmas[1]))
    return restored(y, images, data_format)


@public(module="ops.image")
def sobel_edges(images: Any, data_format: str | None = None) -> Tensor:
    """Each channel's Sobel slopes, down and across, along a new last axis. Edges see zeros."""
    x, down = as_images(images, data_format), np.outer([-1, 0, 1], [1, 2, 1])
    return ops.stack(
        [formats.from_last(filtered(x, k), data_format, 2) for k in (down, down.T)], -1
    )


@public(module="ops.image")
def ssim(
    image1: Any,
    image2: Any,
    max_val: float = 1.0,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    data_format: str | None = None,
) -> Tensor:
    """The structural similarity of each pair of images, which is 1 for equal ones.

    `max_val` is the range of the pixels. Local statistics are taken under a Gaussian window.
    """
    a, b = as_images(image1, data_format), as_images(image2, data_format)
    _check_alike("ssim", a, b)
    window = gaussian(filter_size, filter_sigma)
    mean_a, mean_b, product, power = (
        blurred(x, window, window, "valid") for x in (a, b, a * b, a * a + b * b)
    )
    shared, own = 2.0 * mean_a * mean_b, mean_a * mean_a + mean_b * mean_b
    c1, c2 = (k1 * max_val) ** 2, (k2 * max_val) ** 2
    structure = (2.0 * product - shared + c2) / (power - own + c2)
    return ops.mean((shared + c1) / (own + c1) * structure, (-3, -2, -1))


@public()
def psnr(x1: Any, x2: Any, max_val: Any) -> Tensor:
    """The peak signal-to-noise ratio in decibels, over all elements. `max_val` is their range."""
    a, b = ops.as_float(x1), ops.as_float(x2)
    _check_alike("psnr", a, b)
    return 20.0 * ops.log10(max_val) - 10.0 * ops.log10(ops.mean(ops.square(a - b)))


def _check_alike(where: str, a: Tensor, b: Tensor) -> None:
    if shapes_differ(a.shape, b.shape):
        raise ValueError(f"{where}: expected two inputs of one shape, got {a.shape} and {b.shape}.")
