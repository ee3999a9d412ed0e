"""Where Keras keeps each variable in a file: at the path of attributes that leads to it."""

import string
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._keras.config import is_ours
from crosstrain._keras.engine.state import Stateful
from crosstrain._keras.names import snake_case
from crosstrain._keras.saving import state, vocabularies
from crosstrain._keras.saving.keras_files.hdf5 import Store
from crosstrain._keras.saving.keras_files.optimizer_state import fitted, groups_of, in_our_order

_OPTIMIZER = "optimizer/vars"
_UNMERGED = "crosstrain_lora/"


def store_of(model: Any) -> Store:
    manifest, arrays = state.state_of(model)
    values = dict(zip(model.weights, state.group_of(arrays, "weights"), strict=True))
    store = Store()
    for group, owner in _owners(model, {}):
        store.names[group] = owner.name
        places = _places(group, owner)
        if _has_lora(owner):
            store.arrays[f"{group}/0"] = owner._merged_values()
        if state.keeps_own_store(owner):
            store.arrays |= {f"{group}/{key}": x for key, x in state.own_store(owner).items()}
        else:
            store.arrays |= {place: values[weight] for place, weight in places.items()}
        store.arrays |= vocabularies.idf_arrays(group, owner)
    for group, name, kept in groups_of(model.optimizer) if model.optimizer is not None else ():
        store.names[group] = name
        store.arrays |= {f"{group}/{place}": array for place, array in enumerate(kept)}
    store.notes = manifest | {
        "random": [[x.tolist(), x.dtype.name] for x in state.group_of(arrays, "random")]
    }
    return store


def _has_lora(owner: Any) -> bool:
    return bool(getattr(owner, "lora_enabled", False))


def _places(group: str, owner: Any) -> dict[str, Any]:
    """Keras keeps only the sum of a kernel and its adapter. The three lie apart, for us alone."""
    apart = [owner._base, *owner._adapter] if _has_lora(owner) else []
    kept = (w for w in owner._own_weights() if w not in set(apart[1:]))
    places = {f"{group}/{index}": w for index, w in enumerate(kept) if w not in set(apart)}
    return places | {f"{_UNMERGED}{group}/{index}": w for index, w in enumerate(apart)}


def restore_flags(model: Any, store: Store) -> None:
    """Keras knows of frozen layers only, not of frozen weights."""
    for weight, entry in zip(model.weights, store.notes["weights"], strict=False):
        weight.trainable = entry["trainable"]


def load(model: Any, path: Path, store: Store, skip_mismatch: bool) -> None:
    """Restates the store as the native file's contents, which `state.restore` checks and loads."""
    state.check_built(model)
    try:
        saved = state.group_of(store.arrays, _OPTIMIZER)
    except KeyError as gap:
        raise ValueError(
            f"{path}: the file is damaged: it lacks {gap}. Use another copy."
        ) from None
    expected: dict[str, Any] = {}
    stores, family = {}, model._family()
    for group, owner in _owners(model, store.names):
        if state.keeps_own_store(owner):
            for place in [x for x in store.arrays if x.startswith(f"{group}/")]:
                key = place.removeprefix(f"{group}/")
                stores[f"own/{family.index(owner)}/{key}"] = store.arrays.pop(place)
            continue
        own = _places(group, owner)
        if _has_lora(owner) and f"{group}/0" in store.arrays:
            merged = store.arrays.pop(f"{group}/0")
            a, b = owner._adapter
            afresh = {owner._base: merged, a: a.numpy(), b: np.zeros(b.shape, np.float32)}
            apart = {place: afresh[weight] for place, weight in own.items() if weight in afresh}
            if not all(
                place in store.arrays and store.arrays[place].shape == x.shape
                for place, x in apart.items()
            ):
                store.arrays |= apart
        expected |= own
    missing = [weight.path for place, weight in expected.items() if place not in store.arrays]
    unused = [
        x
        for x in store.arrays
        if x not in expected and "optimizer/" not in x and not x.startswith(_UNMERGED)
        if not x.endswith(f"/{vocabularies.IDF}")
    ]
    if missing or unused:
        parts = [f"it has nothing for {some(missing)}"] if missing else []
        parts += [f"the model has no place for {some(unused)}"] if unused else []
        message = f"{path}: the file does not match {model._where}: {', and '.join(parts)}."
        if not skip_mismatch:
            raise ValueError(f"{message} Pass skip_mismatch=True to load the rest.")
        warnings.warn(f"{message} Left them out.", stacklevel=5)

    places = {weight: place for place, weight in expected.items() if place in store.arrays}
    arrays = stores | {
        f"weights/{index}": fitted(store.arrays[places[w]], w.dtype) if w in places else w.numpy()
        for index, w in enumerate(model.weights)
    }
    for index, (value, dtype) in enumerate(store.notes.get("random", ())):
        arrays[f"random/{index}"] = np.array(value, dtype)
    manifest: dict[str, Any] = {"weights": [dict(path=places.get(w)) for w in model.weights]}
    manifest["vocabularies"] = store.notes.get("vocabularies", [])
    if not (missing or unused) and (entry := _optimizer_entry(model, store, saved)):
        manifest["optimizer"] = entry
        arrays |= {f"optimizer/{place}": array for place, array in enumerate(saved)}
    state.restore(model, path, manifest, arrays, skip_mismatch, arranged=in_our_order)


def load_assets(model: Any, path: Path, store: Store, assets: Mapping[str, bytes]) -> None:
    vocabularies.load_assets(path, _owners(model, store.names), assets, store.arrays)


def load_with_optimizer(
    model: Any, path: Path, values: Mapping[Any, NDArray[Any]], optimizer: list[NDArray[Any]]
) -> None:
    """From a value for each weight, and the optimizer's variables in Keras's order."""
    store = Store({f"{_OPTIMIZER}/{index}": array for index, array in enumerate(optimizer)})
    for group, owner in _owners(model, {}):
        store.arrays |= {place: values[w] for place, w in _places(group, owner).items()}
    load(model, path, store, skip_mismatch=False)


def some(names: list[str]) -> str:
    shown = ", ".join(f"'{name}'" for name in names[:3])
    return shown if len(names) <= 3 else f"{shown} and {len(names) - 3} more"


def _owners(model: Any, names: Mapping[str, str]) -> Iterator[tuple[str, Any]]:
    """Each layer once, with its group. `names` are those in the file that is being read."""
    seen: set[int] = set()

    def walk(prefix: str, value: Any) -> Iterator[tuple[str, Any]]:
        if id(value) in seen:
            return
        if isinstance(value, Stateful):
            seen.add(id(value))
            yield f"{prefix}vars", value
            children = _attributes(value)
        else:
            children = _items(prefix, value, names)
        for key, child in children:
            if isinstance(child, Stateful | list | tuple | dict):
                yield from walk(f"{prefix}{key}/", child)

    return walk("", model)


def _attributes(layer: Any) -> list[tuple[str, Any]]:
    """In the order in which Keras meets them, since the first path to a layer is its only one."""
    found = {name: x for name, x in vars(layer).items() if name not in layer._untracked}
    found |= {f"_{x}": found.pop(x) for x in getattr(layer, "_private_in_keras", ()) if x in found}
    first = []
    if layer._kind == "models":
        found["layers"] = layer.layers
        if layer._network or hasattr(layer, "_chain"):
            first = [("layers", found["layers"])]
    return first + sorted(found.items(), key=lambda pair: (pair[0].startswith("_"), pair[0]))


def _items(prefix: str, container: Any, names: Mapping[str, str]) -> list[tuple[str, Any]]:
    """Each is called after its class, with a number if that class has come before."""
    counts: Counter[str] = Counter()
    items = []
    for item in container.values() if isinstance(container, dict) else container:
        if isinstance(item, Stateful | list | tuple | dict):
            stem = _stem(item)
            items.append((f"{stem}_{counts[stem]}" if counts[stem] else stem, item))
            counts[stem] += 1
    # Some releases of Keras add a mask's ops to the graph, which can reorder parallel branches.
    # If the file has the very same layers, their names settle it.
    layers = [(key, item) for key, item in items if isinstance(item, Stateful) and item.weights]
    keys = {(_stem(item), names.get(f"{prefix}{key}/vars")): key for key, item in layers}
    identities = [(_stem(item), vars(item).get("name")) for _, item in layers]
    if len(keys) < len(layers) or set(keys) != set(identities):
        return items
    moved = {key: keys[identity] for (key, _), identity in zip(layers, identities, strict=True)}
    return [(moved.get(key, key), item) for key, item in items]


def _stem(item: Any) -> str:
    if not isinstance(item, Stateful):
        return "container"
    return (
        "functional"
        if is_ours(type(item)) and type(item).__name__ == "Model"
        else snake_case(type(item).__name__)
    )


def _optimizer_entry(model: Any, store: Store, saved: list[NDArray[Any]]) -> dict[str, Any] | None:
    """Which optimizer the saved state is of, and for which weights. None if there is no state."""
    optimizer = model.optimizer
    if optimizer is None or store.notes:
        return optimizer and store.notes.get("optimizer")
    if not saved or (len(saved) <= 2 and not saved[0].any()):
        return None
    kind = type(optimizer).__name__
    name = store.names.get(_OPTIMIZER, kind)
    is_same = (
        name == optimizer.name
        or name.replace("_", "").rstrip(string.digits).lower() == kind.lower()
    )
    places = {weight: index for index, weight in enumerate(model.weights)}
    trained = [places[weight] for weight in model.trainable_weights]
    return dict(class_name=kind if is_same else name, weights=trained)
