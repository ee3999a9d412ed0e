"""A folder of images, with a subfolder for each class, as a data set."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._files import is_content
from crosstrain._keras import checks
from crosstrain._keras.data.batched import BatchedDataset
from crosstrain._keras.data.encoding import to_categorical
from crosstrain._keras.data.images import COLOR_MODES, INTERPOLATIONS, read_pixels
from crosstrain._keras.names import look_up

_WHERE = "image_dataset_from_directory"
_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp")


class ImageDataset(BatchedDataset):
    """Batches of float32 images from 0 to 255, with their labels. Files are read as needed."""

    def __init__(
        self,
        file_paths: list[str],
        labels: NDArray[Any] | None,
        class_names: list[str] | None,
        read: Callable[[str], NDArray[Any]],
        batch_size: int,
        shuffle: bool,
        seed: int | None,
    ) -> None:
        super().__init__(len(file_paths), batch_size, shuffle, seed)
        self.file_paths, self.class_names = file_paths, class_names
        self._labels, self._read = labels, read
        self._decoded: dict[int, NDArray[Any]] | None = None

    def cache(self) -> BatchedDataset:
        """The data set, keeping each image in memory once it has been read."""
        return self._with(_decoded={})

    def _batch_of(self, rows: NDArray[Any]) -> Any:
        images = np.array([self._image(row) for row in rows.tolist()], np.float32)
        return images if self._labels is None else (images, self._labels[rows])

    def _image(self, row: int) -> NDArray[Any]:
        if self._decoded is None:
            return self._read(self.file_paths[row])
        if row not in self._decoded:
            self._decoded[row] = self._read(self.file_paths[row])
        return self._decoded[row]


def image_dataset_from_directory(
    directory: str | os.PathLike[str],
    labels: Any = "inferred",
    label_mode: str | None = "int",
    class_names: Sequence[str] | None = None,
    color_mode: str = "rgb",
    batch_size: int = 32,
    image_size: tuple[int, int] = (256, 256),
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
    interpolation: str = "bilinear",
    follow_links: bool = False,
    crop_to_aspect_ratio: bool = False,
    *,
    verbose: bool = True,
) -> Any:
    """A data set, or with subset="both", the training and the validation one."""
    look_up("color_mode", color_mode, COLOR_MODES)
    look_up("interpolation", interpolation, INTERPOLATIONS)
    checks.choice(_WHERE, "label_mode", label_mode, ("int", "categorical", "binary", None))
    batch_size = checks.count(_WHERE, "batch_size", batch_size)
    if np.shape(image_size) != (2,):
        raise ValueError(f"{_WHERE}: expected image_size=(height, width), got {image_size!r}.")
    height, width = (checks.count(_WHERE, "image_size", extent) for extent in image_size)
    _check_split(validation_split, subset, shuffle, seed)
    paths, numbers, names = _index(
        Path(directory), labels if label_mode else None, class_names, follow_links
    )
    targets = None if numbers is None else _encoded(numbers, names, label_mode)
    if verbose:
        print(
            f"Found {len(paths)} files" + (f" belonging to {len(names)} classes." if names else ".")
        )

    def read(path: str) -> NDArray[Any]:
        return read_pixels(path, color_mode, (height, width), interpolation, crop_to_aspect_ratio)

    def dataset(rows: NDArray[Any], shuffles: bool) -> ImageDataset:
        if not len(rows):
            raise ValueError(f"{_WHERE}: splitting {len(paths)} images leaves one side empty.")
        chosen = None if targets is None else targets[rows]
        return ImageDataset(
            [paths[row] for row in rows], chosen, names, read, batch_size, shuffles, seed
        )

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


def _check_split(share: float | None, subset: str | None, shuffle: bool, seed: int | None) -> None:
    checks.choice(_WHERE, "subset", subset, ("training", "validation", "both", None))
    if bool(share) != bool(subset) or (share and not 0 < share < 1):
        raise ValueError(
            f"{_WHERE}: expected a validation_split between 0 and 1 together with a subset, "
            f"got {share} and {subset!r}."
        )
    if share and shuffle and seed is None:
        raise ValueError(f"{_WHERE}: a shuffled split needs a seed, or its subsets would overlap.")


def _index(
    root: Path, labels: Any, class_names: Sequence[str] | None, follow_links: bool
) -> tuple[list[str], NDArray[Any] | None, list[str] | None]:
    """The files, their class numbers and the classes' names."""
    if not root.is_dir():
        raise FileNotFoundError(f"{_WHERE}: expected a folder at {root}, found none.")
    numbers: NDArray[Any] | None
    names: list[str] | None
    if isinstance(labels, str):
        checks.choice(_WHERE, "labels", labels, ("inferred",))
        names = sorted(
            path.name for path in root.iterdir() if path.is_dir() and is_content(path.name)
        )
        for name in class_names or ():
            look_up(f"class in {root}:", name, dict.fromkeys(names))
        names = list(class_names or names)
        groups = [_images_under(root / name, follow_links) for name in names]
        paths = [path for group in groups for path in group]
        numbers = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    else:
        if class_names is not None:
            raise ValueError(f"{_WHERE}: class_names needs labels='inferred'.")
        paths, numbers = (
            _images_under(root, follow_links),
            None if labels is None else np.asarray(labels),
        )
        if numbers is not None and (
            numbers.shape != (len(paths),) or numbers.dtype.kind not in "iu"
        ):
            raise ValueError(
                f"{_WHERE}: expected a whole number for each of the {len(paths)} images, "
                f"got labels of {numbers.dtype} {numbers.shape}."
            )
        names = None if numbers is None else [str(n) for n in range(numbers.max(initial=0) + 1)]
    if not paths:
        raise ValueError(
            f"{_WHERE}: found no {', '.join(_SUFFIXES)} files in the class folders of {root}. "
            "For images that lie in the folder itself, pass labels=None."
        )
    return paths, numbers, names


def _images_under(folder: Path, follow_links: bool) -> list[str]:
    found, seen = [], set()
    for parent, children, files in os.walk(folder, followlinks=follow_links):
        if os.path.realpath(parent) in seen:  # a link that leads back
            children.clear()
            continue
        seen.add(os.path.realpath(parent))
        children[:] = filter(is_content, children)
        found += [
            (parent, name)
            for name in files
            if is_content(name) and name.lower().endswith(_SUFFIXES)
        ]
    return [os.path.join(*pair) for pair in sorted(found)]


def _encoded(numbers: NDArray[Any], names: list[str] | None, mode: str | None) -> NDArray[Any]:
    if mode == "categorical":
        return to_categorical(numbers, len(names or ()))
    if mode == "binary":
        if len(names or ()) != 2:
            raise ValueError(f"{_WHERE}: label_mode='binary' needs two classes, got {names}.")
        return numbers.astype(np.float32)[:, None]
    return numbers.astype(np.int32)
