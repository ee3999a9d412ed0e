"""Profiles a model for which no data is at hand."""

from typing import Any

import numpy as np

from crosstrain._keras import tree
from crosstrain._plan.profile import Profile


def profile_on_made_up_data(model: Any, batch_size: int) -> Profile:
    random = np.random.default_rng(0)

    def made_up(tensor: Any) -> Any:
        if None in tensor.shape[1:]:
            raise ValueError(
                f"{model._where}: its input has the open shape {tensor.shape}. In Python, call "
                "model.profile(x, y) with data of the size to time."
            )
        # Ones and zeros are valid as numbers, and as indices into any table of two rows.
        return random.integers(2, size=(batch_size, *tensor.shape[1:])).astype(tensor.dtype)

    x = tree.map_leaves(made_up, model.input if model._network else model._built_for)
    if not model.compiled:
        return model.profile(x, batch_size=batch_size)
    outputs = model.predict_on_batch(x)
    names = model.output_names
    targets = [
        output.argmax(-1) if "sparse" in getattr(loss, "name", "") else np.round(output)
        for output, loss in zip(
            tree.flatten(outputs), model._objectives.losses_for(outputs, names), strict=True
        )
    ]
    return model.profile(x, tree.pack(outputs, targets), batch_size)
