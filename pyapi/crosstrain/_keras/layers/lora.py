"""Low-rank adaptation (LoRA): a frozen weight, plus the product of two thin ones that train."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from crosstrain._graph import ops
from crosstrain._graph.tensor import Tensor
from crosstrain._keras import checks
from crosstrain._keras.engine.weight import Weight
from crosstrain._keras.layers.weighted import _Weighted


class AdaptedWeight:
    """The attribute of a weight. While LoRA is enabled, it reads as the sum with the adapter."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, layer: Any, owner: type | None = None) -> Any:
        if layer is None:
            return self
        if self._name not in vars(layer):
            raise AttributeError(
                f"{layer._where}: it has no {self._name} yet. Call it, or build(), first."
            )
        base = vars(layer)[self._name]
        return layer._adapted(base, lambda a: a) if layer.lora_enabled else base

    def __set__(self, layer: Any, value: Any) -> None:
        vars(layer)[self._name] = value


class _Adaptable(_Weighted):
    _adapts: ClassVar[str] = "kernel"
    lora_enabled = False
    lora_rank: int | None = None
    lora_alpha: float | None = None

    def _plan_lora(self, rank: int | None, alpha: float | None) -> None:
        self.lora_rank = None if rank is None else checks.count(self, "lora_rank", rank)
        self.lora_alpha = self.lora_rank if alpha is None else alpha

    def _build_lora(self) -> None:
        if self.lora_rank:
            self._add_adapter(self.lora_rank, self.lora_alpha, "he_uniform", "zeros")

    def enable_lora(
        self,
        rank: int,
        lora_alpha: float | None = None,
        a_initializer: Any = "he_uniform",
        b_initializer: Any = "zeros",
    ) -> None:
        """Freeze the kernel, and train `lora_alpha / rank * a @ b` in addition to it.

        `a` has the kernel's shape, with `rank` as its last extent. `b` starts at zero, so the
        outputs stay as they were. `lora_alpha` is `rank` by default. A bias goes on training.

        >>> layer = layers.Dense(64, use_bias=False)
        >>> layer.build((None, 32))
        >>> layer.enable_lora(4)
        >>> [weight.shape for weight in layer.trainable_weights]
        [(32, 4), (4, 64)]
        """
        if not self.built:
            raise ValueError(
                f"{self._where}: cannot enable lora on a layer that isn't yet built. "
                "Call it, or build(), first."
            )
        self._add_adapter(rank, lora_alpha, a_initializer, b_initializer)

    def merge_lora(self) -> None:
        """Add the adapter into the kernel and remove it. The kernel can then train again."""
        if not self.lora_enabled:
            raise ValueError(f"{self._where}: it has no adapter to merge. Call enable_lora().")
        self._base.assign(self._merged_values())
        adapter = set(self._adapter)
        self._weights = [weight for weight in self._weights if weight not in adapter]
        for part in "ab":
            delattr(self, f"lora_{self._adapts}_{part}")
        self._base._is_parameter, self._base.trainable = True, self.trainable
        self.lora_enabled, self.lora_rank, self.lora_alpha = False, None, None

    def _add_adapter(self, rank: int, alpha: float | None, *initializers: Any) -> None:
        description = self._description(self._adapts)
        if self.lora_enabled:
            raise ValueError(f"{self._where}: lora is already enabled. Call merge_lora() first.")
        if description["constraint"] is not None:
            raise ValueError(
                f"{self._where}: lora is incompatible with {self._adapts} constraints, since the "
                f"sum is never stored. Remove {self._adapts}_constraint."
            )
        rank = checks.count(self, "rank", rank)
        if alpha is not None:
            checks.number(self, "lora_alpha", alpha)
        *rows, columns = self._base.shape
        shapes = (*rows, rank), (rank, columns)
        weights = [
            self.add_weight(
                shape,
                initializer,
                "float32",
                regularizer=description["regularizer"],
                name=f"lora_{self._adapts}_{part}",
            )
            for part, shape, initializer in zip("ab", shapes, initializers, strict=True)
        ]
        for weight in weights:
            setattr(self, weight.name, weight)
        # So that it stays frozen when the layer is frozen and thawed.
        self._base.trainable = self._base._is_parameter = False
        self.lora_enabled, self.lora_rank = True, rank
        self.lora_alpha = rank if alpha is None else alpha

    @property
    def _base(self) -> Weight:
        return vars(self)[self._adapts]

    @property
    def _adapter(self) -> list[Weight]:
        return [getattr(self, f"lora_{self._adapts}_{part}") for part in "ab"]

    @property
    def _lora_scale(self) -> float:
        assert self.lora_alpha is not None and self.lora_rank
        return self.lora_alpha / self.lora_rank

    def _adapted(self, y: Tensor, apply: Callable[[Tensor], Tensor]) -> Tensor:
        """y is `apply(kernel)`, which is linear and keeps the kernel's last axis last."""
        a, b = self._adapter
        return y + ops.matmul(apply(a) * self._lora_scale, b)

    def _apply_kernel(self, apply: Callable[[Tensor], Tensor]) -> Tensor:
        """Without forming the merged kernel, or a gradient of its size."""
        y = apply(self._base)
        return self._adapted(y, apply) if self.lora_enabled else y

    def _merged_values(self) -> NDArray[np.float32]:
        base, a, b = (w.numpy().astype(np.float32) for w in (self._base, *self._adapter))
        return base + np.float32(self._lora_scale) * (a @ b)

    def _own_weights(self) -> list[Weight]:
        """The frozen kernel keeps its place."""
        weights = super()._own_weights()
        return list(dict.fromkeys([self._base, *weights])) if self.lora_enabled else weights

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        config = {name: config[name] for name in config if name not in ("lora_rank", "lora_alpha")}
        if self.lora_rank:
            config |= dict(lora_rank=self.lora_rank, lora_alpha=self.lora_alpha)
        return config
