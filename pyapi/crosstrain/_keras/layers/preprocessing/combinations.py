"""Layers that apply several augmentations, in training."""

from typing import Any

from crosstrain._graph import ops
from crosstrain._graph.tensor import Shape, Tensor
from crosstrain._keras import checks, random
from crosstrain._keras.layers.preprocessing import colours, histograms, warps
from crosstrain._keras.layers.preprocessing.image_layer import (
    Change,
    Draws,
    _Augmenting,
    _ImageLayer,
    each,
)


class RandomColorJitter(_Augmenting):
    """`RandomBrightness`, `RandomContrast`, `RandomSaturation` and `RandomHue`, in that order.

    Each whose factor is None is left out.
    """

    def __init__(
        self,
        value_range: Any = (0, 255),
        brightness_factor: Any = None,
        contrast_factor: Any = None,
        saturation_factor: Any = None,
        hue_factor: Any = None,
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._set_value_range(value_range)
        factors = {
            colours.RandomBrightness: brightness_factor,
            colours.RandomContrast: contrast_factor,
            colours.RandomSaturation: saturation_factor,
            colours.RandomHue: hue_factor,
        }
        self._steps = [kind(f, value_range) for kind, f in factors.items() if f is not None]

    def _drawn(self, draws: Draws) -> Change:
        return {"steps": [step._drawn(draws) for step in self._steps]}

    def _images(self, x: Tensor, change: Change) -> Tensor:
        for step, own in zip(self._steps, change["steps"], strict=True):
            x = step._images(x, own)
        return x


class _OneOf(warps._Warping):
    """One augmentation for each image. All are computed, but the warps share one resampling."""

    def __init__(self, factor: Any, value_range: Any, interpolation: str, has_all: bool) -> None:
        super().__init__(data_format="channels_last")
        self._set_sampling("reflect", interpolation, 0.0)
        self._warps = [
            warps.RandomShear(factor, factor),
            warps.RandomTranslation(factor, factor),
            warps.RandomRotation(factor),
        ]
        tones: list[Any] = [colours.RandomBrightness, colours.RandomColorDegeneration]
        tones += [colours.RandomContrast, colours.RandomSharpness]
        self._recolourings: list[_ImageLayer] = [
            colours.RandomPosterization(max(1, int(8 * factor[1])), value_range),
            colours.Solarization(factor, factor, value_range),
            histograms.AutoContrast(value_range),
            histograms.Equalization(value_range),
            *(kind(factor, value_range) for kind in tones if has_all),
        ]

    def _choice(self, draws: Draws, may_rest: bool) -> Change:
        steps = [*self._warps, *self._recolourings]
        number = ops.cast(draws.within((0, len(steps) + may_rest)), "int32")
        return {step.name: (number == n, step._drawn(draws)) for n, step in enumerate(steps)}

    def _through(self, method: str, x: Tensor, y: Tensor, change: Change, size: Shape) -> Any:
        found = x, y
        for step in self._warps:
            is_chosen, own = change[step.name]
            a, b = getattr(step, method)(x, y, own, size)
            is_chosen = each(is_chosen, 3)
            found = ops.where(is_chosen, a, found[0]), ops.where(is_chosen, b, found[1])
        return found

    def _sources(self, x: Tensor, y: Tensor, change: Change, size: Shape) -> Any:
        return self._through("_sources", x, y, change, size)

    def _targets(self, x: Tensor, y: Tensor, change: Change, size: Shape) -> Any:
        return self._through("_targets", x, y, change, size)

    def _images(self, x: Tensor, change: Change) -> Tensor:
        y = super()._images(x, change)
        for step in self._recolourings:
            is_chosen, own = change[step.name]
            y = ops.where(each(is_chosen), step._images(x, own), y)
        return y


class RandAugment(_Augmenting):
    """Applies `num_ops` augmentations to each image, each drawn from eleven (Cubuk et al., 2020).

    They are shear, translation, rotation, brightness, greying, contrast, sharpness, posterization,
    solarization, auto-contrast and equalization. Their strength is from 0 to `factor`, or within a
    pair.
    """

    def __init__(
        self,
        value_range: Any = (0, 255),
        num_ops: int = 2,
        factor: Any = 0.5,
        interpolation: str = "bilinear",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._set_value_range(value_range)
        self.factor = self._range("factor", factor, least=0)
        self.num_ops = checks.count(self, "num_ops", num_ops, least=0)
        self._one = _OneOf(self.factor, value_range, interpolation, has_all=True)

    def _drawn(self, draws: Draws) -> Change:
        return {"rounds": [self._one._choice(draws, may_rest=False) for _ in range(self.num_ops)]}

    def _in_turn(self, method: Any, x: Any, change: Change) -> Any:
        for own in change["rounds"]:
            x = method(x, own | {"input_shape": (*self._size(change), 1)})
        return x

    def _images(self, x: Tensor, change: Change) -> Any:
        return self._in_turn(self._one._images, x, change)

    def _masks(self, x: Tensor, change: Change) -> Any:
        return self._in_turn(self._one._masks, x, change)

    def _boxes(self, given: dict[str, Any], change: Change) -> Any:
        return self._in_turn(self._one._boxes, given, change)


class AugMix(_Augmenting):
    """Blends each image with `num_chains` augmented copies of it (Hendrycks et al., 2020).

    A copy goes through up to `chain_depth` of `RandAugment`'s augmentations; without `all_ops`,
    none that changes brightness, colour, contrast or sharpness. The copies' weights are from a
    Dirichlet, and the original's from a Beta, of the parameter `alpha`.
    """

    def __init__(
        self,
        value_range: Any = (0, 255),
        num_chains: int = 3,
        chain_depth: int = 3,
        factor: Any = 0.3,
        alpha: float = 1.0,
        all_ops: bool = True,
        interpolation: str = "bilinear",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._set_value_range(value_range)
        self.factor = self._range("factor", factor, least=0)
        self.num_chains = checks.count(self, "num_chains", num_chains)
        self.chain_depth = checks.count(self, "chain_depth", chain_depth)
        self.alpha = checks.positive(self, "alpha", alpha)
        self._one = _OneOf(self.factor, value_range, interpolation, all_ops)

    def _drawn(self, draws: Draws) -> Change:
        batch, *rest = draws.shape
        copies = Draws(draws.uniform, (batch * self.num_chains, *rest))
        weights = random._log_gamma(draws.uniform, (batch, self.num_chains), self.alpha)
        return {
            "rounds": [self._one._choice(copies, may_rest=True) for _ in range(self.chain_depth)],
            "weights": ops.softmax(weights),
            "share": random._beta(draws.uniform, (batch,), self.alpha, self.alpha),
        }

    def _images(self, x: Tensor, change: Change) -> Tensor:
        shape = x.shape[0], self.num_chains, *x.shape[1:]
        copies = ops.reshape(ops.broadcast_to(x[:, None], shape), (-1, *x.shape[1:]))
        for own in change["rounds"]:
            copies = self._one._images(copies, own)
        mixed = ops.sum(ops.reshape(copies * each(change["weights"]), shape), 1)
        return self._clipped(mixed + each(change["share"]) * (x - mixed))

    def _masks(self, x: Tensor, change: Change) -> Tensor:
        raise ValueError(
            "expected no segmentation_masks, since it blends several warps. Use RandAugment."
        )

    def _boxes(self, given: dict[str, Any], change: Change) -> dict[str, Any]:
        raise ValueError(
            "expected no bounding_boxes, since it blends several warps. Use RandAugment."
        )
