"""Write images and their labels to an LMDB database, for Caffe's Data layer."""

import argparse
import importlib
import os

from crosstrain._cli._caffe_flags import add_flag, add_switch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True)
    idx = kinds.add_parser("idx", help="IDX files, such as MNIST's, zipped or not")
    for name in ("images", "labels", "database"):
        idx.add_argument(name)

    cifar = kinds.add_parser("cifar10", help="CIFAR-10's batches, binary or pickled")
    cifar.add_argument("folder", help="holds data_batch_1, ... and test_batch")
    cifar.add_argument("output", help="the folder for cifar10_train_lmdb and cifar10_test_lmdb")

    images = kinds.add_parser("images", help="image files, from a list or a folder for each class")
    images.add_argument("root", help="the folder of the images")
    images.add_argument("list", nargs="?", help="lines of a path and a label")
    images.add_argument("database")
    add_switch(images, "gray", "store one channel")
    add_switch(images, "shuffle", "shuffle the list (class folders always are)")
    add_switch(images, "encoded", "store each file as it is, compressed")
    add_switch(images, "check_size", "refuse images of different sizes")
    add_flag(images, "resize_height", "the height to store", type=int, default=0)
    add_flag(images, "resize_width", "the width to store", type=int, default=0)
    add_flag(images, "backend", argparse.SUPPRESS, choices=["lmdb"])

    named = kinds.add_parser("dataset", help="one of crosstrain.datasets, downloaded if need be")
    named.add_argument("name", choices=["mnist", "fashion_mnist", "cifar10"])
    named.add_argument("output", help="the folder for NAME_train_lmdb and NAME_test_lmdb")


def run(arguments: argparse.Namespace) -> int:
    from crosstrain._caffe.data import tools
    from crosstrain._caffe.data.database import check_is_new
    from crosstrain._jobs.sizes import check_shape

    if arguments.kind == "idx":
        tools.convert_idx(arguments.images, arguments.labels, arguments.database)
    elif arguments.kind == "cifar10":
        tools.convert_cifar(arguments.folder, arguments.output)
    elif arguments.kind == "dataset":
        names = (f"{arguments.name}_{part}_lmdb" for part in ("train", "test"))
        databases = [os.path.join(arguments.output, name) for name in names]
        for database in databases:
            check_is_new(database)
        splits = importlib.import_module(f"crosstrain.datasets.{arguments.name}").load_data()
        for database, split in zip(databases, splits, strict=True):
            tools.write_split(database, split)
    else:
        size = arguments.resize_height, arguments.resize_width
        if any(size):
            check_shape(size, "--resize_height by --resize_width")
        switches = "gray", "encoded", "check_size", "shuffle"
        tools.convert_images(
            arguments.root,
            arguments.list,
            arguments.database,
            size=size if any(size) else None,
            **{name: getattr(arguments, name) for name in switches},
        )
    return 0
