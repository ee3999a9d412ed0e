"""Keras 3's files: `.weights.h5`, and `.keras`, a zip archive of one of those and a config.

What only crosstrain keeps is in one more HDF5 dataset, the notes, which Keras never looks at.
"""

import json
from pathlib import Path
from typing import Any

from crosstrain._files import replacing
from crosstrain._keras.saving import native
from crosstrain._keras.saving.keras_files import archive, hdf5, legacy, variables, writing


def check_target(path: Path, is_whole_model: bool) -> None:
    """Raises what saving would raise for this name, or for a missing library."""
    name = path.name.lower()
    if is_whole_model and not name.endswith(".keras"):
        fix = "Call save_weights()" if name.endswith(".weights.h5") else "End the name in .keras"
        raise ValueError(
            f"{path}: a whole model in HDF5 is Keras's legacy format, which is only read. {fix}."
        )
    if not is_whole_model and not name.endswith(".weights.h5"):
        raise ValueError(
            f"{path}: expected a name that ends in .weights.h5, for weights in Keras's format."
        )
    hdf5.library()


def save_weights(model: Any, path: Path) -> None:
    check_target(path, is_whole_model=False)
    content = hdf5.encode(variables.store_of(model))
    with replacing(path) as file:
        file.write(content)


def save_model(model: Any, path: Path) -> None:
    check_target(path, is_whole_model=True)
    store, recipe = variables.store_of(model), native.recipe_of(model)
    config = json.dumps(writing.config_of(model, recipe)).encode()
    store.notes.update(recipe=recipe, config_sha256=archive.digest(config))
    archive.write(path, config, hdf5.encode(store))


def load_weights(model: Any, path: Path, skip_mismatch: bool, by_name: bool) -> None:
    contents = archive.read(path) if archive.is_archive(path) else None
    content = contents.weights if contents else path.read_bytes()
    store = hdf5.decode(path, content)
    if legacy.is_legacy(store):
        legacy.load(model, path, store, skip_mismatch, by_name)
    else:
        refuse_by_name(path, by_name)
        variables.load(model, path, store, skip_mismatch)
        variables.load_assets(model, path, store, contents.assets if contents else {})


def refuse_by_name(path: Path, by_name: bool) -> None:
    if by_name:
        raise ValueError(
            f"{path}: by_name=True is only for the legacy .h5 files of Keras 2. Remove it; "
            "skip_mismatch=True loads the weights that fit."
        )
