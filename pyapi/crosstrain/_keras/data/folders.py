"""A folder of files, with a subfolder for each class: what its loaders share."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._files import is_content
from crosstrain._keras import checks
from crosstrain._keras.data import stages
from crosstrain._keras.data.batched import Samples, dataset_of
from crosstrain._keras.data.dataset import Dataset
from crosstrain._keras.data.encoding import to_categorical
from crosstrain._keras.data.trips import AUTOTUNE
from crosstrain._keras.names import look_up


@dataclass
class FileKind:
    where: str  # the loader's name
    noun: str  # in the plural
    suffixes: tuple[str, ...]
    read: Callable[[str], Any]
    join: Callable[[list[Any]], NDArray[Any]]  # what was read, as a batch
    needs_decoding: bool = True


@dataclass
class _Files(Samples):
    kind: FileKind
    paths: list[str]
    labels: NDArray[Any] | None
    kept: dict[int, Any] | None = None

    def __post_init__(self) -> None:
        self.workers = stages.worker_count("", AUTOTUNE) if self.kind.needs_decoding else 1

    def fetch(self, rows: NDArray[Any]) -> Any:
        batch = self.kind.join([self._content(row) for row in rows.tolist()])
        return batch if self.labels is None else (batch, self.labels[rows])

    def cached(self) -> Samples:
        return replace(self, kept={})

    def _content(self, row: int) -> Any:
        if self.kept is None:
            return self.kind.read(self.paths[row])
        if row not in self.kept:
            self.kept[row] = self.kind.read(self.paths[row])
        return self.kept[row]


def datasets_from(
    kind: FileKind,
    directory: str | os.PathLike[str],
    *,
    labels: Any,
    label_mode: str | None,
    class_names: Sequence[str] | None,
    batch_size: int | None,
    shuffle: bool,
    seed: int | None,
    validation_split: float | None,
    subset: str | None,
    follow_links: bool,
    verbose: bool,
) -> Any:
    where = kind.where
    checks.choice(where, "label_mode", label_mode, ("int", "categorical", "binary", None))
    _check_split(where, validation_split, subset, shuffle, seed)
    paths, numbers, names = _index(
        kind, Path(directory), labels if label_mode else None, class_names, follow_links
    )
    targets = None if numbers is None else _encoded(where, numbers, names, label_mode)
    if verbose:
        print(
            f"Found {len(paths)} files" + (f" belonging to {len(names)} classes." if names else ".")
        )

    def dataset(rows: NDArray[Any], shuffles: bool) -> Dataset:
        if not len(rows):
            raise ValueError(f"{where}: splitting {len(paths)} {kind.noun} leaves one side empty.")
        files = _Files(kind, [paths[n] for n in rows], None if targets is None else targets[rows])
        made = dataset_of(where, files, len(rows), batch_size, shuffles, seed)
        made.file_paths, made.class_names = list(files.paths), names
        return made

    rows = np.arange(len(paths))
    if not validation_split:
        return dataset(rows, shuffle)
    if shuffle:
        # The generator that Keras uses here, so that a seed holds out the same files.
        np.random.RandomState(seed).shuffle(rows)
    cut = len(rows) - int(validation_split * len(rows))
    if subset == "both":
        return [dataset(rows[:cut], shuffle), dataset(rows[cut:], False)]
    return dataset(rows[:cut] if subset == "training" else rows[cut:], shuffle)


def _check_split(
    where: str, share: float | None, subset: str | None, shuffle: bool, seed: int | None
) -> None:
    checks.choice(where, "subset", subset, ("training", "validation", "both", None))
    if bool(share) != bool(subset) or (share and not 0 < share < 1):
        raise ValueError(
            f"{where}: expected a validation_split between 0 and 1 together with a subset, "
            f"got {share} and {subset!r}."
        )
    if share and shuffle and seed is None:
        raise ValueError(f"{where}: a shuffled split needs a seed, or its subsets would overlap.")


def _index(
    kind: FileKind, root: Path, labels: Any, class_names: Sequence[str] | None, follow_links: bool
) -> tuple[list[str], NDArray[Any] | None, list[str] | None]:
    """The files, their class numbers and the classes' names."""
    where = kind.where
    if not root.is_dir():
        raise FileNotFoundError(f"{where}: expected a folder at {root}, found none.")
    numbers: NDArray[Any] | None
    names: list[str] | None
    if isinstance(labels, str):
        checks.choice(where, "labels", labels, ("inferred",))
        names = sorted(
            path.name for path in root.iterdir() if path.is_dir() and is_content(path.name)
        )
        for name in class_names or ():
            look_up(f"class in {root}:", name, dict.fromkeys(names))
        names = list(class_names or names)
        groups = [_files_under(root / name, kind.suffixes, follow_links) for name in names]
        paths = [path for group in groups for path in group]
        numbers = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    else:
        if class_names is not None:
            raise ValueError(f"{where}: class_names needs labels='inferred'.")
        paths, numbers = (
            _files_under(root, kind.suffixes, follow_links),
            None if labels is None else np.asarray(labels),
        )
        if numbers is not None and (
            numbers.shape != (len(paths),) or numbers.dtype.kind not in "iu"
        ):
            raise ValueError(
                f"{where}: expected a whole number for each of the {len(paths)} {kind.noun}, "
                f"got labels of {numbers.dtype} {numbers.shape}."
            )
        names = None if numbers is None else [str(n) for n in range(numbers.max(initial=0) + 1)]
    if not paths:
        raise ValueError(
            f"{where}: found no {', '.join(kind.suffixes)} files in the class folders of {root}. "
            f"For {kind.noun} that lie in the folder itself, pass labels=None."
        )
    return paths, numbers, names


def _files_under(folder: Path, suffixes: tuple[str, ...], follow_links: bool) -> list[str]:
    found, seen = [], set()
    for parent, children, files in os.walk(folder, followlinks=follow_links):
        if os.path.realpath(parent) in seen:  # a link that leads back
            children.clear()
            continue
        seen.add(os.path.realpath(parent))
        children[:] = filter(is_content, children)
        found += [
            (parent, name) for name in files if is_content(name) and name.lower().endswith(suffixes)
        ]
    return [os.path.join(*pair) for pair in sorted(found)]


def _encoded(
    where: str, numbers: NDArray[Any], names: list[str] | None, mode: str | None
) -> NDArray[Any]:
    if mode == "categorical":
        return to_categorical(numbers, len(names or ()))
    if mode == "binary":
        if len(names or ()) != 2:
            raise ValueError(f"{where}: label_mode='binary' needs two classes, got {names}.")
        return numbers.astype(np.float32)[:, None]
    return numbers.astype(np.int32)
