"""The HDF5 file of weights, as arrays by their paths. Reading never leaves the file."""

import io
import itertools
import json
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from crosstrain._extras import required
from crosstrain._graph.dtypes import DTYPES
from crosstrain._keras.saving.container import Arrays
from crosstrain._keras.saving.keras_files.archive import is_oversized

_NOTES = "crosstrain"
_NOTES_VERSION = 1
_BUILT_IN_FILTERS = {1, 2, 3}  # deflate, shuffle and fletcher32; any other is a plug-in
_HEAP_ENTRY = struct.Struct("<H6xQ")  # its index and size; a heap's own header is as long


@dataclass
class Store:
    arrays: Arrays = field(default_factory=dict)  # such as "layers/dense/vars/0"
    names: dict[str, str] = field(default_factory=dict)  # of each owner, by its "…/vars"
    notes: dict[str, Any] = field(default_factory=dict)
    # A legacy file's attributes: its configs, and by their paths, its lists of names.
    texts: dict[str, str] = field(default_factory=dict)
    lists: dict[str, list[str]] = field(default_factory=dict)


class _Refusal(Exception):
    """Unlike h5py's own errors, it does not mean damage."""


def library() -> Any:
    return required("h5py", "h5py", "A .keras or .h5 file")


def encode(store: Store) -> bytes:
    notes = json.dumps({**store.notes, "version": _NOTES_VERSION}).encode()
    content = io.BytesIO()
    # From version 1.10 on, HDF5's own tables have checksums; fletcher32 covers the arrays.
    with library().File(content, "w", libver=("v110", "v110")) as file:
        for group, name in store.names.items():
            file.create_group(group).attrs["name"] = name
        for place, array in {**store.arrays, _NOTES: np.frombuffer(notes, np.uint8)}.items():
            # HDF5 has no bfloat16, so Keras stores opaque pairs of bytes, and names the dtype.
            is_opaque = array.dtype.name == "bfloat16"
            data, is_checked = array.view("V2") if is_opaque else array, array.ndim and array.size
            dataset = file.create_dataset(place, data=data, fletcher32=bool(is_checked))
            if is_opaque:
                dataset.attrs["dtype"] = "bfloat16"
    return content.getvalue()


def decode(path: Path, content: bytes) -> Store:
    h5py, store = library(), Store()
    try:
        with h5py.File(io.BytesIO(content), "r") as file:
            _check_heaps(content)
            members = dict(_members(file))
            datasets = {place: x for place, x in members.items() if isinstance(x, h5py.Dataset)}
            _check_datasets(datasets, len(content))
            store.arrays = {place: _values(x) for place, x in datasets.items()}
            for place, member in members.items():
                if place.rpartition("/")[2] == "vars" and "name" in member.attrs:
                    store.names[place] = str(member.attrs["name"])
            _read_legacy_attributes(file, members, store)
        if _NOTES in store.arrays:
            store.notes = json.loads(store.arrays.pop(_NOTES).tobytes())
            if store.notes["version"] > _NOTES_VERSION:
                raise _Refusal("a newer crosstrain wrote the file. Upgrade crosstrain.")
    except _Refusal as refusal:
        raise ValueError(f"{path}: {refusal}") from None
    except (OSError, RuntimeError, LookupError, ValueError, TypeError, OverflowError) as error:
        raise ValueError(
            f"{path}: the weights are damaged or truncated ({error}). Use another copy."
        ) from None
    return store


def _is_bfloat16(dataset: Any) -> bool:
    is_pair = dataset.dtype.kind == "V" and dataset.dtype.itemsize == 2
    return is_pair and _text(dataset.attrs.get("dtype")) == "bfloat16"


def _values(dataset: Any) -> Any:
    array = np.asarray(dataset[...])
    return array.view(DTYPES["bfloat16"].numpy) if _is_bfloat16(dataset) else array


def _read_legacy_attributes(file: Any, members: dict[str, Any], store: Store) -> None:
    for key in ("model_config", "training_config", "keras_version"):
        if key in file.attrs:
            store.texts[key] = _text(file.attrs[key])
    for prefix, member in {"": file, **{f"{place}/": x for place, x in members.items()}}.items():
        for key in ("layer_names", "weight_names"):
            # A list of over 64 KiB is cut into numbered parts.
            numbered = (f"{key}{number}" for number in itertools.count())
            parts = itertools.takewhile(member.attrs.__contains__, numbered)
            for part in [key] if key in member.attrs else parts:
                store.lists.setdefault(prefix + key, []).extend(map(_text, member.attrs[part]))


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _check_heaps(content: bytes) -> None:
    """Text lies in heaps without checksums, and HDF5 loops for ever on an entry of no length."""
    for heap in re.finditer(rb"GCOL\x01", content):
        at = heap.start() + _HEAP_ENTRY.size
        end = heap.start() + int.from_bytes(content[at - 8 : at], "little")
        while at + _HEAP_ENTRY.size <= min(end, len(content)):
            index, size = _HEAP_ENTRY.unpack_from(content, at)
            step = _HEAP_ENTRY.size + -(-size // 8) * 8 if index else size  # 0 is the free space
            if not 0 < step <= end - at:
                raise ValueError("a heap of names is broken")
            at += step


def _members(file: Any) -> Iterator[tuple[str, Any]]:
    h5py = library()
    seen, groups = {file["/"].id}, [("", file)]
    while groups:
        prefix, group = groups.pop()
        for name in group:
            place = prefix + name
            is_held = isinstance(group.get(name, getlink=True), h5py.HardLink)
            if not is_held or (member := group[name]).id in seen:
                raise _Refusal(f"expected data at '{place}', got a link, which is never followed.")
            seen.add(member.id)
            yield place, member
            if isinstance(member, h5py.Group):
                groups.append((f"{place}/", member))


def _check_datasets(datasets: dict[str, Any], file_size: int) -> None:
    for place, dataset in datasets.items():
        layout = dataset.id.get_create_plist()
        if layout.get_layout() == library().h5d.VIRTUAL or layout.get_external_count():
            raise _Refusal(f"the values of '{place}' lie in other files, which are never opened.")
        if {layout.get_filter(i)[0] for i in range(layout.get_nfilters())} - _BUILT_IN_FILTERS:
            raise _Refusal(f"expected '{place}' to be plain or gzipped, got another compression.")
        if not (dataset.dtype.kind in "biuf" or _is_bfloat16(dataset)) or dataset.shape is None:
            raise _Refusal(
                f"expected numbers at '{place}', got {dataset.dtype}. Save the model in float32."
            )
    total = sum(dataset.nbytes for dataset in datasets.values())
    if is_oversized(total, file_size):
        raise _Refusal(f"the weights are oversized: {total:,} bytes in a file of {file_size:,}.")
