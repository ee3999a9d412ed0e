"""The data tools, the data layers' random parts, and the examples."""

import gzip
import os
import re
import shutil
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from caffe.running import TRAIN, assert_close, curves, layer, write_net
from crosstrain import caffe
from crosstrain._caffe.blobs import read_mean
from crosstrain.datasets import _digits

EXAMPLES = Path(__file__).parents[2] / "examples"
PIXELS = np.random.default_rng(0).integers(256, size=(6, 3, 4, 5), dtype=np.uint8)  # BGR


def batch_of(source, count, transform="", phase=caffe.TEST):
    body = (
        f'data_param {{ source: "{source}" batch_size: {count} }} transform_param {{ {transform} }}'
    )
    outputs = caffe.Net(write_net(layer("Data", "", "x y", body)), phase).forward()
    return outputs["x"], outputs["y"]


def write_idx(path, array):
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    Path(path).write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes(), 1))


def write_cifar(folder, count):
    os.makedirs(folder)
    records = np.random.default_rng(0).integers(256, size=(6, count, 3073), dtype=np.uint8)
    records[..., 0] %= 10
    names = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]
    for name, batch in zip(names, records, strict=True):
        batch.tofile(f"{folder}/{name}.bin")
    return records


@pytest.fixture
def pictures():
    names = [f"mes photos/{'ab'[index % 2]}/été {index}.PNG" for index in range(len(PIXELS))]
    for name, pixels in zip(names, PIXELS, strict=True):
        os.makedirs(os.path.dirname(name), exist_ok=True)
        Image.fromarray(pixels[::-1].transpose(1, 2, 0)).save(name)
    lines = (f"{name.partition('/')[2]}\t{index} \r\n" for index, name in enumerate(names))
    Path("list.txt").write_text("\ufeff" + "".join(lines) + "\r\n\r\n", "utf-8")


def test_idx(command):
    write_idx("images", PIXELS[:, 0])
    write_idx("labels", np.arange(6) * 7)
    command("convert", "idx", "images", "labels", "new/db")
    x, y = batch_of("new/db", 6)
    assert_close(x, PIXELS[:, :1])
    assert_close(y, np.arange(6) * 7)
    assert "already exists" in command("convert", "idx", "images", "labels", "new/db", status=1)
    assert "IDX file of images" in command("convert", "idx", "labels", "images", "db", status=1)


def test_cifar(command):
    records = write_cifar("batches", 2)
    command("convert", "cifar10", "batches", ".")
    for name, rows in (("train", records[:5].reshape(10, -1)), ("test", records[5])):
        x, y = batch_of(f"cifar10_{name}_lmdb", len(rows))
        assert_close(x.reshape(len(rows), -1), rows[:, 1:])
        assert_close(y, rows[:, 0])


def test_the_mean_is_caffes(job, command):
    job("solver_mean_file")
    command("image-mean", "-backend=lmdb", "train_lmdb", "ours")
    assert_close(read_mean("ours"), read_mean("mean.binaryproto"))


@pytest.mark.parametrize("flags", [[], ["--encoded"], ["-shuffle"], ["--shuffle=false"]])
def test_image_list(flags, pictures, command):
    command("convert", "images", *flags, "mes photos", "list.txt", "db")
    x, y = batch_of("db", 6)
    assert_close(x, PIXELS[y.astype(int)])
    assert (y.tolist() == list(range(6))) == (flags != ["-shuffle"])


def test_class_folders_gray_and_resized(pictures, command):
    flags = "--gray", "--resize_height=2", "--resize_width=5"
    assert "Label 1 is b: 3 images" in command("convert", "images", *flags, "mes photos", "db")
    expected = np.einsum("nchw,c->nhw", PIXELS, [0.114, 0.587, 0.299]).reshape(6, 2, 2, 5).mean(2)
    for image, label in zip(*batch_of("db", 6), strict=True):
        (index,) = np.flatnonzero(abs(expected - image).max((1, 2)) < 1.5)
        assert label == index % 2


def test_litter_is_neither_a_class_nor_an_image(pictures, command):
    shutil.copytree("mes photos/a", "mes photos/__MACOSX")
    shutil.copytree("mes photos/a", "mes photos/b/.ipynb_checkpoints")
    assert "Wrote 6 records" in command("convert", "images", "mes photos", "db")
    assert sorted(batch_of("db", 6)[1]) == [0, 0, 0, 1, 1, 1]


def test_a_failed_conversion_leaves_nothing(pictures, command):
    Path("mes photos/b/été 3.PNG").write_text("text")
    error = command("convert", "images", "mes photos/", "list.txt", "db", status=1)
    assert "list.txt:4: mes photos/b/été 3.PNG: expected an image" in error
    assert sorted(os.listdir()) == ["list.txt", "mes photos"]


def test_random_crops_take_the_mean_with_them(pictures, command):
    command("convert", "images", "mes photos", "list.txt", "db")
    command("image-mean", "db", "mean")
    x, y = batch_of("db", 300, 'crop_size: 3 mirror: true mean_file: "mean" scale: 2', caffe.TRAIN)
    centred, seen = 2 * (PIXELS - PIXELS.mean(0)), set()
    choices = [(top, left, way) for top in range(2) for left in range(3) for way in (1, -1)]
    crops = np.array([centred[..., t : t + 3, s : s + 3][..., ::way] for t, s, way in choices])
    for crop, label in zip(x, y.astype(int), strict=True):
        (choice,) = np.flatnonzero(abs(crops[:, label] - crop).max((1, 2, 3)) < 1e-3)
        seen.add(choice)
    assert len(seen) == len(choices)


def test_images_of_several_sizes_need_a_crop(pictures, command):
    Image.new("RGB", (9, 7), (1, 2, 3)).save("mes photos/b/été 1.PNG")
    command("convert", "images", "mes photos", "list.txt", "db")
    assert batch_of("db", 2, "crop_size: 2")[0][1, :, 0, 0].tolist() == [3, 2, 1]
    with pytest.raises(ValueError, match=r"db: record 1: expected 3 x 4 x 5 .* got 3 x 7 x 9"):
        batch_of("db", 2)


def test_shuffled_hdf5_files_give_each_row_once_an_epoch():
    for name, rows in (("a b.h5", range(4)), ("c.h5", range(4, 7)), ("d.h5", range(7, 9))):
        with h5py.File(name, "w") as file:
            file["x"], file["y"] = np.array(rows, float)[:, None] * [1, 2], list(rows)
    Path("files.txt").write_text("a b.h5\r\nc.h5 d.h5\r\n\r\n")
    body = 'hdf5_data_param { source: "files.txt" batch_size: 27 shuffle: true }'
    caffe.set_random_seed(0)
    outputs = caffe.Net(write_net(layer("HDF5Data", "", "x y", body)), caffe.TRAIN).forward()
    epochs = outputs["y"].reshape(3, 9)
    assert_close(np.sort(epochs), [range(9)] * 3)
    assert len({tuple(epoch) for epoch in epochs}) == 3
    assert_close(outputs["x"][:, 1], 2 * outputs["y"])


def run_example(name, command, monkeypatch, iterations):
    """Runs each command of its script, with a shorter solver."""
    shutil.copytree(EXAMPLES / name, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("data"))
    monkeypatch.setenv("CROSSTRAIN_DATA", "sets")
    monkeypatch.setenv("CROSSTRAIN_BACKEND", "cpu")
    solver = Path("solver.prototxt").read_text() + "random_seed: 1"
    solver = re.sub(r"(max_iter|test_interval): \d+", rf"\1: {iterations}", solver)
    Path("solver.prototxt").write_text(solver.replace("test_iter: 50", "test_iter: 2"))
    *setup, last = re.findall(r"(?:\|\||exec) crosstrain ([\w ./=-]+)", Path("run.sh").read_text())
    for words in setup:
        command(*words.split())
    assert tuple(last.split()) == TRAIN
    return curves(command(*TRAIN))


def test_lenet_example_learns(command, monkeypatch):
    os.makedirs("sets/mnist")
    for part, (images, labels) in zip(("train", "t10k"), _digits.load_data(), strict=True):
        order = np.random.default_rng(0).permutation(len(labels))
        write_idx(f"sets/mnist/{part}-images-idx3-ubyte.gz", images[order])
        write_idx(f"sets/mnist/{part}-labels-idx1-ubyte.gz", labels[order])
    assert run_example("caffe_lenet", command, monkeypatch, 80)["test/accuracy"][-1] > 0.9


def test_cifar_example_runs(command, monkeypatch):
    write_cifar("sets/cifar10", 4)
    assert np.isfinite(run_example("caffe_cifar10", command, monkeypatch, 2)["test/loss"]).all()
    assert os.path.exists("snapshots/cifar10_iter_2.caffemodel")
