"""Makes the databases and mean images that Data layers read."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._caffe import schema
from crosstrain._caffe.blobs import write_mean
from crosstrain._caffe.data.database import (
    DatabaseRecords,
    check_is_new,
    image_datum,
    write_database,
)
from crosstrain._caffe.data.lists import ImageRecords, ListedImage
from crosstrain._caffe.data.records import Records
from crosstrain._caffe.schema import Message
from crosstrain._files import is_content
from crosstrain._jobs.progress import progress_bar
from crosstrain._jobs.text import JobError, unreadable
from crosstrain._training.randomness import host_generator
from crosstrain.datasets._formats import parse_cifar_split, parse_idx
from crosstrain.datasets._source import File, Split
from crosstrain.datasets._unpacking import standard_name, unzip

_IMAGE_SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".png",
    ".bmp",
    ".ppm",
    ".pgm",
    ".tif",
    ".tiff",
    ".webp",
    ".gif",
}
_RECORDS_AT_A_TIME = 256


def convert_idx(images_path: str, labels_path: str, database: str) -> None:
    images = parse_idx(_read_file(images_path, "the images"), rank=3)
    labels = parse_idx(_read_file(labels_path, "the labels"), rank=1)
    if not images.size:
        raise JobError(f"{images_path}: expected images, got the shape {images.shape}.")
    if len(images) != len(labels):
        raise JobError(f"{labels_path}: expected {len(images):,} labels, got {len(labels):,}.")
    write_split(database, (images, labels))


def _read_file(path: str, what: str) -> File:
    try:
        with open(path, "rb") as stream:
            return unzip(stream, path)
    except OSError as error:
        raise unreadable(path, what, error) from None


def convert_cifar(folder: str, output: str) -> None:
    """Like Caffe's own tool, this keeps the channels in the files' order, RGB."""
    paths = {standard_name(name): os.path.join(folder, name) for name in sorted(os.listdir(folder))}
    names = [name for name in paths if name.startswith("data_batch_")]
    if not names or "test_batch" not in paths:
        raise JobError(f"{folder}: expected CIFAR-10's files, data_batch_1, ... and test_batch.")
    splits = {}
    for part, chosen in (("train", names), ("test", ["test_batch"])):
        check_is_new(database := os.path.join(output, f"cifar10_{part}_lmdb"))
        splits[database] = parse_cifar_split([_read_file(paths[n], "a batch") for n in chosen])
    for database, split in splits.items():
        write_split(database, split)


def write_split(database: str, split: Split) -> None:
    images, labels = split
    datums = map(image_datum, images.reshape(*images.shape[:3], -1), labels.ravel().tolist())
    _write(database, datums, len(images))


def convert_images(
    root: str,
    listing: str | None,
    database: str,
    *,
    gray: bool,
    size: tuple[int, int] | None,
    encoded: bool,
    check_size: bool,
    shuffle: bool,
) -> None:
    """Without a listing, each folder in `root` is a class, and the images are always shuffled."""
    check_is_new(database)
    if encoded and (gray or size):
        raise ValueError(
            "--encoded stores each file as it is, so it cannot also gray or resize it."
        )
    records = ImageRecords.listed(listing, root) if listing else _class_folders(root)
    records.channels, records.size = 1 if gray else 3, size
    if shuffle or not listing:
        records.images = [records.images[i] for i in host_generator(0).permutation(records.count)]

    def datums() -> Iterator[Message]:
        for index, image in _images(records, check_size):
            label = records.images[index].label
            if encoded:
                yield schema.Datum(data=records.content(index), label=label, encoded=True)
            else:
                yield image_datum(image, label)

    _write(database, datums(), records.count)


def _class_folders(root: str) -> ImageRecords:
    folders = sorted(p for p in Path(root).iterdir() if p.is_dir() and is_content(p.name))
    images = []
    for label, folder in enumerate(folders):
        below = (p for p in folder.rglob("*") if all(map(is_content, p.relative_to(folder).parts)))
        files = sorted(filter(Path.is_file, below))
        found = [ListedImage(str(p), label) for p in files if p.suffix.lower() in _IMAGE_SUFFIXES]
        others = len(files) - len(found)
        skipped = f", and {others:,} other files that are left out" if others else ""
        print(f"Label {label} is {folder.name}: {len(found):,} images{skipped}")
        images += found
    if not images:
        raise JobError(f"{root}: expected a folder of images for each class, or else a list file.")
    return ImageRecords(root, images)


def _images(records: Records, one_size: bool) -> Iterator[tuple[int, NDArray[Any]]]:
    shape = None
    for start in range(0, records.count, _RECORDS_AT_A_TIME):
        indices = range(start, min(start + _RECORDS_AT_A_TIME, records.count))
        for index, (image, _) in zip(indices, records.read(indices), strict=True):
            shape = shape or image.shape
            if one_size and image.shape != shape:
                raise JobError(
                    f"{records.name_of(index)}: expected {shape} like the first image, got "
                    f"{image.shape}. Convert with --resize_height and --resize_width."
                )
            yield index, image


def _write(database: str, datums: Iterable[Message], count: int) -> None:
    with progress_bar("Record", 0, count) as show:

        def counted() -> Iterator[Message]:
            for done, datum in enumerate(datums):
                if done % _RECORDS_AT_A_TIME == 0:
                    show(done)
                yield datum

        written = write_database(database, counted())
    print(f"Wrote {written:,} records to {database}")


def compute_mean(database: str, output: str | None) -> None:
    records = DatabaseRecords(database)
    total = np.zeros(records.read([0])[0][0].shape)
    with progress_bar("Record", 0, records.count) as show:
        for index, image in _images(records, one_size=True):
            total += image
            if index % _RECORDS_AT_A_TIME == 0:
                show(index)
    mean = total.transpose(2, 0, 1) / records.count
    for channel, value in enumerate(mean.mean(axis=(1, 2))):
        print(f"mean_value channel [{channel}]: {value:g}")
    if output:
        write_mean(output, mean)
        print(f"Wrote the mean of {records.count:,} records to {output}")
