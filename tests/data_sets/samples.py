"""Tiny data sets, written as the real ones are."""

import io
import struct
import tarfile

import numpy as np

_random = np.random.default_rng(0)


def _split(count, *shape):
    images = _random.integers(0, 256, (count, *shape), np.uint8)
    return images, _random.integers(0, 10, count, np.uint8)


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def _planes(images):
    return np.concatenate([images[..., colour].reshape(len(images), -1) for colour in range(3)], 1)


def binary_batch(images, labels):
    return np.concatenate([labels, _planes(images)], 1).tobytes()


def python_batch(images, labels):
    """With the opcodes of Python 2, which pickled the published batches."""

    def text(content):
        return b"T" + struct.pack("<I", len(content)) + content

    def small(number):
        return b"M" + struct.pack("<H", number)

    dtype = b"cnumpy\ndtype\n" + text(b"u1") + b"K\x00K\x01\x87R(K\x03" + text(b"|")
    dtype += b"NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85" + text(b"b")
    array += b"\x87R(K\x01" + small(len(images)) + small(3072) + b"\x86" + dtype
    array += b"\x89" + text(_planes(images).tobytes()) + b"tb"
    listed = b"](" + b"".join(map(small, labels.ravel())) + b"e"
    return b"\x80\x02}(" + text(b"data") + array + text(b"labels") + listed + b"u."


def cifar_files(write):
    (images, labels), test = CIFAR
    files = {
        f"data_batch_{n + 1}": write(images[2 * n :][:2], labels[2 * n :][:2]) for n in range(5)
    }
    return {**files, "test_batch": write(*test)}


def tar(files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def assert_same(actual, expected):
    for split, expected_split in zip(actual, expected, strict=True):
        for array, expected_array in zip(split, expected_split, strict=True):
            np.testing.assert_array_equal(array, expected_array, strict=True)
            assert array.flags.writeable and array.flags.c_contiguous


MNIST = _split(7, 28, 28), _split(3, 28, 28)
MNIST_FILES = {
    f"{prefix}-{kind}-ubyte": idx(array)
    for prefix, split in zip(["train", "t10k"], MNIST, strict=True)
    for kind, array in zip(["images-idx3", "labels-idx1"], split, strict=True)
}
CIFAR = [(x, y[:, None]) for x, y in (_split(10, 32, 32, 3), _split(3, 32, 32, 3))]
