"""Makes, builds and compiles a model from the plain data that a file holds."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crosstrain._keras.config import deserialize, sharing_objects
from crosstrain._keras.engine.weight import weights_limited_to
from crosstrain._keras.models.model import Model
from crosstrain._keras.saving import container, vocabularies
from crosstrain._keras.saving.native import INPUT
from crosstrain._keras.symbolic import input_like

_SPARE_NUMBERS = 1 << 24  # a constructor may make weights that it does not keep


def rebuilt(
    path: Path | str, recipe: Mapping[str, Any], arrays: container.Arrays | None, compile: bool
) -> Model:
    """`arrays` are the saved weights, if there are any, which bound the model's size."""
    held = math.inf if arrays is None else sum(array.size for array in arrays.values())
    most = _SPARE_NUMBERS + 4 * held
    with sharing_objects(), weights_limited_to(most):
        try:
            model = deserialize(recipe["model"])
            if not isinstance(model, Model):
                raise TypeError(f"expected a model, got {model!r}.")
            vocabularies.restore(model, recipe)  # which can decide the weights' shapes
            if recipe.get("inputs") is not None:
                model._build_from(_inputs(deserialize(recipe["inputs"])))
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise ValueError(f"{path}: the model cannot be rebuilt. {error}") from error
        if compile and "compile" in recipe:
            try:
                Model.compile(model, **deserialize(recipe["compile"]))
            except (ValueError, TypeError) as error:
                fix = "" if arrays is None else " Or pass compile=False."
                raise ValueError(f"{path}: {error}{fix}") from error
    return model


def _inputs(nest: Any) -> Any:
    if isinstance(nest, dict):
        return (
            input_like(*nest[INPUT]) if INPUT in nest else {k: _inputs(v) for k, v in nest.items()}
        )
    return type(nest)(map(_inputs, nest)) if isinstance(nest, list | tuple) else nest
