"""Layers that normalise by statistics of the batch, or of each sample."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.composed.arithmetic import clip, divide_no_nan
from crosstrain._graph.composed.networks import layer_normalization, normalised
from crosstrain._graph.ops.arguments import as_axes, as_axis
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks, initializers
from crosstrain._keras.engine.layer import Layer
from crosstrain._keras.layers import shapes
from crosstrain._keras.layers.weighted import _Weighted
from crosstrain._training.shard import current_shard, whole_batch_mean


class _Normalizing(_Weighted):
    """Ends by multiplying by `gamma` and adding `beta`, which run along `_axes`."""

    supports_masking = True

    def _set_options(self, epsilon: float, center: bool, scale: bool) -> None:
        self.epsilon = checks.number(self, "epsilon", epsilon, 0)
        self.center, self.scale = center, scale

    def _build_along(self, input_shape: Any, axis: Any) -> None:
        shapes.expect(input_shape, "batch", "...")
        self._axes = sorted(as_axes(axis, len(input_shape), "axis"))
        self._extents = [input_shape[axis] for axis in self._axes]
        self._expected = [n if a in self._axes else "any" for a, n in enumerate(input_shape)]
        self.gamma = self._add_described("gamma", *self._extents) if self.scale else None
        self.beta = self._add_described("beta", *self._extents) if self.center else None

    def _to_last(self, inputs: Tensor) -> Tensor:
        """Inputs may have another rank than at the first call, as long as the axes end them."""
        first = len(self._expected) - len(self._axes)
        if self._axes[0] == first:
            shapes.expect(inputs, "...", *self._extents)
            return ops.as_float(inputs)
        shapes.expect(inputs, *self._expected)
        return ops.moveaxis(ops.as_float(inputs), self._axes, range(first, inputs.ndim))

    def _from_last(self, y: Tensor) -> Tensor:
        first = len(self._expected) - len(self._axes)
        return y if self._axes[0] == first else ops.moveaxis(y, range(first, y.ndim), self._axes)

    def _rescaled(self, y: Tensor) -> Tensor:
        y = y if self.gamma is None else y * self.gamma
        return y if self.beta is None else y + self.beta


class BatchNormalization(_Normalizing):
    """Normalises each channel: by the batch in training, else by the moving statistics.

    The output has the input's shape. A frozen layer uses its moving statistics in training too.

    Args:
        axis: that of the channels. Use 1 for images whose channels come first.
        momentum: the share of the moving statistics that each step keeps.
        epsilon: added to the variance.
        center: whether to add `beta`, as `scale` is whether to multiply by `gamma`.
        renorm: whether to correct the batch's statistics towards the running ones (Ioffe, 2017).
        renorm_clipping: limits "rmin", "rmax" and "dmax" of those corrections.
        synchronized: whether the batch is that of all ranks together.

    >>> layers.BatchNormalization()(ops.ones((4, 3)), training=True).shape
    (4, 3)
    """

    def __init__(
        self,
        axis: int = -1,
        momentum: float = 0.99,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        moving_mean_initializer: Any = "zeros",
        moving_variance_initializer: Any = "ones",
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        renorm: bool = False,
        renorm_clipping: dict[str, Any] | None = None,
        renorm_momentum: float = 0.99,
        synchronized: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.synchronized, self.renorm = synchronized, renorm
        self.renorm_momentum = checks.number(self, "renorm_momentum", renorm_momentum, 0, 1)
        self.renorm_clipping = dict(renorm_clipping or {})
        for key, limit in self.renorm_clipping.items():
            checks.choice(self, "each key of renorm_clipping", key, ("rmin", "rmax", "dmax"))
            if limit is not None:
                least = self.renorm_clipping.get("rmin") if key == "rmax" else 0
                checks.number(self, key, limit, least or 0)
        self.axis = checks.integer(self, "axis", axis)
        self.momentum = checks.number(self, "momentum", momentum, 0, 1)
        self._set_options(epsilon, center, scale)
        self._describe("gamma", gamma_initializer, gamma_regularizer, gamma_constraint)
        self._describe("beta", beta_initializer, beta_regularizer, beta_constraint)
        self.moving_mean_initializer = initializers.get(moving_mean_initializer)
        self.moving_variance_initializer = initializers.get(moving_variance_initializer)

    def build(self, input_shape: Any) -> None:
        self._build_along(input_shape, self.axis)
        self.moving_mean, self.moving_variance = (
            self.add_weight(self._extents, first, "float32", False, name=name, autocast=False)
            for name, first in [
                ("moving_mean", self.moving_mean_initializer),
                ("moving_variance", self.moving_variance_initializer),
            ]
        )
        if self.renorm:
            deviation, mean = np.sqrt(self.moving_variance.numpy()), self.moving_mean.numpy()
            firsts = dict(moving_stddev=deviation, renorm_mean=mean, renorm_stddev=deviation)
            self.moving_stddev, self.renorm_mean, self.renorm_stddev = (
                self.add_weight(
                    self._extents,
                    initializers.Constant(x),
                    "float32",
                    False,
                    name=name,
                    autocast=False,
                )
                for name, x in firsts.items()
            )

    def call(self, inputs: Tensor, training: bool | None = None, mask: Any = None) -> Tensor:
        x = self._to_last(inputs)
        gamma = ops.full(self._extents, 1.0) if self.gamma is None else self.gamma
        beta = ops.full(self._extents, 0.0) if self.beta is None else self.beta
        if not (training and self.trainable):
            factor = gamma / ops.sqrt(self.moving_variance + self.epsilon)
            return self._from_last(x * factor + (beta - self.moving_mean * factor))
        is_shared = self.synchronized and current_shard().process_group.size > 1
        if mask is None and not is_shared and not self.renorm:
            y, mean, variance = ops.batch_norm(x, gamma, beta, self.epsilon)
        else:
            weights = None if mask is None else self._to_last(_spread(mask, inputs))
            mean, variance = _moments(x, weights, range(x.ndim - 1), False, is_shared)
            deviation = ops.sqrt(variance + self.epsilon)
            y = (x - mean) / deviation
            if self.renorm:
                return self._from_last(self._rescaled(self._renormalised(y, mean, deviation)))
            y = self._rescaled(y)
        # In float16 an overflow only skips a step, which must leave no trace here either.
        is_sound = ops.sum(variance) < math.inf if x.dtype == "float16" else True
        for moving, latest in ((self.moving_mean, mean), (self.moving_variance, variance)):
            moved = moving * self.momentum + latest * (1 - self.momentum)
            moving.assign(moved if is_sound is True else ops.where(is_sound, moved, moving))
        return self._from_last(y)

    def _renormalised(self, y: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
        """As if normalised by the running statistics, but with the gradient of the batch's."""
        running, limit = (
            ops.maximum(self.renorm_stddev, self.epsilon**0.5),
            self.renorm_clipping.get,
        )
        r, d = deviation / running, (mean - self.renorm_mean) / running
        r = clip(r, limit("rmin"), limit("rmax"))
        if (most := limit("dmax")) is not None:
            d = clip(d, -most, most)
        for moving, latest, momentum in (
            (self.renorm_mean, mean, self.renorm_momentum),
            (self.renorm_stddev, deviation, self.renorm_momentum),
            (self.moving_mean, mean, self.momentum),
            (self.moving_stddev, deviation, self.momentum),
        ):
            moving.assign(moving * momentum + latest * (1 - momentum))
        self.moving_variance.assign(ops.relu(ops.square(self.moving_stddev) - self.epsilon))
        return y * ops.stop_gradient(r) + ops.stop_gradient(d)


class LayerNormalization(_Normalizing):
    """Gives each sample mean 0 and variance 1 along `axis`, which may be several axes.

    Then it multiplies by `gamma` if `scale`, and adds `beta` if `center`. Both run along the axes.

    >>> layers.LayerNormalization()(ops.ones((2, 5, 8))).shape
    (2, 5, 8)
    """

    def __init__(
        self,
        axis: Any = -1,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        # Keras has deprecated it, but older models that it saved have it.
        self.rms_scaling = bool(kwargs.pop("rms_scaling", False))
        super().__init__(**kwargs)
        self.axis = checks.axes(self, "axis", axis)
        self._set_options(epsilon, center and not self.rms_scaling, scale or self.rms_scaling)
        self._describe("gamma", gamma_initializer, gamma_regularizer, gamma_constraint)
        self._describe("beta", beta_initializer, beta_regularizer, beta_constraint)

    def build(self, input_shape: Any) -> None:
        self._build_along(input_shape, self.axis)

    def call(self, inputs: Tensor) -> Tensor:
        x = self._to_last(inputs)
        axes = range(x.ndim - len(self._axes), x.ndim)
        arguments = x, self.gamma, self.beta, axes, self.epsilon
        return self._from_last(layer_normalization(*arguments, rms_scaling=self.rms_scaling))


class RMSNormalization(Layer):
    """Divides each sample by its root mean square along `axis`, and multiplies by a learned scale.

    Args:
        axis: one axis or several. The output has the input's shape.
        epsilon: added to the mean square.
    """

    supports_masking = True

    def __init__(self, axis: Any = -1, epsilon: float = 1e-6, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = checks.axes(self, "axis", axis)
        self.epsilon = checks.number(self, "epsilon", epsilon, 0)

    def build(self, input_shape: Any) -> None:
        axes = sorted(as_axes(self.axis, len(input_shape), "axis"))
        self.scale = self.add_weight([input_shape[axis] for axis in axes], "ones", name="scale")

    def call(self, x: Tensor) -> Tensor:
        axes = sorted(as_axes(self.axis, x.ndim, "axis"))
        if (extents := tuple(x.shape[axis] for axis in axes)) != self.scale.shape:
            raise ValueError(
                f"expected the extents {self.scale.shape} along the axes, got {extents}."
            )
        return normalised(ops.as_float(x), axes, self.epsilon, self.scale, None, centres=False)


class GroupNormalization(_Normalizing):
    """Normalises each sample's groups of channels. `groups=-1` makes each channel a group."""

    def __init__(
        self,
        groups: int = 32,
        axis: int = -1,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.groups = groups if groups == -1 else checks.count(self, "groups", groups)
        self.axis = checks.integer(self, "axis", axis)
        self._set_options(epsilon, center, scale)
        self._describe("gamma", gamma_initializer, gamma_regularizer, gamma_constraint)
        self._describe("beta", beta_initializer, beta_regularizer, beta_constraint)

    def build(self, input_shape: Any) -> None:
        shapes.expect(input_shape, "batch", "...", "channels")
        channels = input_shape[as_axis(self.axis, len(input_shape), "axis")]
        if channels and channels % self.groups:
            raise ValueError(
                f"expected the channels to be a multiple of {self.groups} groups, got {channels}."
            )
        self._build_along(input_shape, self.axis)
        self.groups = channels if self.groups == -1 else self.groups

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        x = ops.cast(self._to_last(inputs), "float32")
        shape = x.shape[0], -1, self.groups, x.shape[-1] // self.groups
        grouped, weights = ops.reshape(x, shape), None
        if mask is not None:
            weights = ops.reshape(self._to_last(_spread(mask, inputs)), shape)
        # Distances from a group's first element stay small when its mean is large.
        pivot = grouped[:, :1, :, :1] * (1.0 if weights is None else weights[:, :1, :, :1])
        grouped -= ops.stop_gradient(pivot)
        mean, variance = _moments(grouped, weights, (1, 3), keepdims=True)
        y = (grouped - mean) * (1.0 / ops.sqrt(variance + self.epsilon))
        return self._from_last(self._rescaled(ops.reshape(y, x.shape)))


class UnitNormalization(Layer):
    """Scales each sample to the Euclidean length 1 along `axis`."""

    supports_masking = True

    def __init__(self, axis: Any = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = checks.axes(self, "axis", axis)

    def call(self, inputs: Tensor) -> Tensor:
        return unit_length(inputs, self.axis, 1e-12)


def unit_length(x: Tensor, axis: Any, least_length: float) -> Tensor:
    squares = ops.sum(ops.square(ops.cast(x, "float32")), axis, keepdims=True)
    return x * (1.0 / ops.sqrt(ops.maximum(squares, least_length**2)))


def _spread(mask: Any, inputs: Tensor) -> Tensor:
    """The mask as a weight for each element."""
    return ops.broadcast_to(shapes.aligned(ops.as_float(mask), inputs), inputs.shape)


def _moments(
    x: Tensor, weights: Tensor | None, axes: Sequence[int], keepdims: bool, over_ranks: bool = False
) -> tuple[Tensor, Tensor]:
    x = ops.cast(x, "float32")

    def plain_mean(values: Tensor) -> Tensor:
        local = ops.mean(values, axes, keepdims)
        return whole_batch_mean(local) if over_ranks else local

    share = None if weights is None else plain_mean(weights)

    def average(values: Tensor) -> Tensor:
        if weights is None:
            return plain_mean(values)
        return divide_no_nan(plain_mean(values * weights), share)

    mean = average(x)
    return mean, average(ops.square(x - mean))
