"""Data that is already on the machine."""

import gzip
import os
import pickle

import numpy as np
import pytest

from crosstrain.datasets import _digits, _unpacking, cifar10, fashion_mnist, mnist
from data_sets import samples
from data_sets.samples import CIFAR, MNIST, MNIST_FILES, assert_same

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


@pytest.fixture
def put(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSTRAIN_DATA", str(tmp_path))

    def put(folder, files):
        for name, content in files.items():
            path = tmp_path / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    return put


@pytest.mark.parametrize(
    "save",
    [
        lambda name, content: (name, content),
        lambda name, content: (f"{name}.gz", gzip.compress(content)),
        lambda name, content: (f"{name}.gz", content),
        lambda name, content: (name, gzip.compress(content)),
        lambda name, content: (name.replace("-idx", ".idx"), content),
        lambda name, content: (f"{name}.gz".upper(), gzip.compress(content)),
        lambda name, content: (f"raw/{name}", content),
        lambda name, content: (f"{name}/{name}", content),
    ],
)
def test_idx_files_as_people_keep_them(put, save):
    for module in (mnist, fashion_mnist):
        put(module._SOURCE.name, dict(save(*item) for item in MNIST_FILES.items()))
        assert_same(module.load_data(), MNIST)


@pytest.mark.parametrize("archived", [False, True])
@pytest.mark.parametrize(
    ("write", "path"),
    [
        (samples.python_batch, "cifar-10-batches-py/{}"),
        (samples.binary_batch, "cifar-10-batches-bin/{}.bin"),
    ],
)
def test_both_versions_of_cifar(put, write, path, archived):
    files = {path.format(name): content for name, content in samples.cifar_files(write).items()}
    put("cifar10", {"cifar-10.tar.gz": samples.tar(files)} if archived else files)
    assert_same(cifar10.load_data(), CIFAR)


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("listed", [list, np.array, np.ndarray.tolist])
def test_batches_that_python_3_pickled(put, protocol, listed):
    def write(images, labels):
        rows = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
        return pickle.dumps(dict(data=rows, labels=listed(labels.ravel())), protocol)

    put("cifar10", samples.cifar_files(write))
    assert_same(cifar10.load_data(), CIFAR)


@pytest.mark.filterwarnings("ignore")
def test_the_sample_batch_is_a_pickle_that_numpy_reads():
    images, labels = CIFAR[1]
    batch = pickle.loads(samples.python_batch(images, labels), encoding="bytes")
    assert batch[b"labels"] == labels.ravel().tolist()
    assert batch[b"data"][2, 1024 + 32 * 5 + 7] == images[2, 5, 7, 1]


def test_the_variable_may_name_the_data_sets_own_folder(put, tmp_path, monkeypatch):
    put("mnist", MNIST_FILES)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CROSSTRAIN_DATA", "~/mnist/")
    assert_same(mnist.load_data(), MNIST)


def test_keras_npz_file(put, tmp_path):
    (x_train, y_train), (x_test, y_test) = MNIST
    path = tmp_path / "mnist/mnist.npz"
    path.parent.mkdir()
    np.savez(path, x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    assert_same(mnist.load_data(), MNIST)
    assert_same(mnist.load_data(path=path.rename(tmp_path / "other.npz")), MNIST)
    with pytest.raises(FileNotFoundError):
        mnist.load_data(path)
    np.savez(path, x_train=np.array([print]))
    with pytest.raises(ValueError, match=r"mnist\.npz: expected an \.npz file"):
        mnist.load_data()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (IMAGES, b"", "expected an IDX file of images"),
        (IMAGES, b"<html>Not found</html>", "starting b'<html>"),
        (IMAGES, MNIST_FILES[LABELS], "expected an IDX file of images"),
        (IMAGES, MNIST_FILES[IMAGES][:-1], "takes 5,504 bytes, but it has 5,503"),
        (IMAGES, b"\0\0\x08\x03" + b"\xff" * 12, "but it has 16"),
        (IMAGES, gzip.compress(MNIST_FILES[IMAGES])[:-9], "damaged or cut short"),
        (IMAGES, gzip.compress(bytes(10001)), "holds over 10,000 bytes"),
        (LABELS, samples.idx(MNIST[1][1]), "expected a label for each image"),
        (LABELS, samples.idx(np.uint8([0, 1, 10, 3, 4, 5, 6])), "got 10 for image 2"),
    ],
    ids=range(9),
)
def test_a_bad_idx_file_is_named(put, monkeypatch, name, content, message):
    monkeypatch.setattr(_unpacking, "SIZE_LIMIT", 10000)
    put("mnist", {**MNIST_FILES, name: content})
    with pytest.raises(ValueError, match=f"mnist/{name}: .*{message}"):
        mnist.load_data()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "records of 3,073 bytes"),
        (samples.binary_batch(*CIFAR[1])[:-1], "records of 3,073 bytes"),
        (samples.python_batch(*CIFAR[1])[:-40], "expected a CIFAR-10 batch"),
        (pickle.dumps([1, 2]), "expected a CIFAR-10 batch"),
        (pickle.dumps(dict(data=np.zeros((1, 3072), np.int8), labels=[0]), 4), "not rows of"),
        (pickle.dumps(dict(data=np.zeros((1, 3072), np.uint8), labels=[256]), 4), "got 256"),
    ],
    ids=range(6),
)
def test_a_bad_batch_is_named(put, content, message):
    put("cifar10", {**samples.cifar_files(samples.binary_batch), "test_batch": content})
    with pytest.raises(ValueError, match=f"test_batch: .*{message}"):
        cifar10.load_data()


def test_an_archive_with_one_changed_pixel_is_refused(put):
    plain = gzip.decompress(samples.tar(samples.cifar_files(samples.binary_batch)))
    stored = bytearray(gzip.compress(plain, compresslevel=0))
    stored[1000] ^= 1
    put("cifar10", {"cifar-10-binary.tar.gz": stored})
    with pytest.raises(ValueError, match="damaged"):
        cifar10.load_data()


def test_a_pickles_code_never_runs(put, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    files = samples.cifar_files(samples.python_batch)
    put("cifar10", {**files, "test_batch": pickle.dumps(MakesFolder())})
    with pytest.raises(ValueError, match=r"asks to run \w+\.mkdir"):
        cifar10.load_data()
    assert not (tmp_path / "ran").exists()


def test_missing_files_and_folders_are_named(put, tmp_path, monkeypatch):
    put("mnist", {name: content for name, content in MNIST_FILES.items() if name != LABELS})
    with pytest.raises(FileNotFoundError, match=f"mnist: lacks {LABELS}\\. "):
        mnist.load_data()
    monkeypatch.setenv("CROSSTRAIN_DATA", str(tmp_path / "typo"))
    with pytest.raises(FileNotFoundError, match=r"CROSSTRAIN_DATA: .*typo"):
        mnist.load_data()


@pytest.mark.skipif(
    not os.path.isdir(fashion_mnist._SOURCE.system_folder), reason="needs dataset-fashion-mnist"
)
def test_debians_fashion_mnist():
    (x_train, y_train), (x_test, y_test) = fashion_mnist.load_data()
    assert (x_train.shape, x_test.shape) == ((60000, 28, 28), (10000, 28, 28))
    assert np.bincount(y_train).tolist() == [6000] * 10
    assert y_test[:5].tolist() == [9, 2, 1, 1, 6]


def test_the_packaged_digits_are_the_start_of_mnist():
    (x_train, y_train), (x_test, y_test) = _digits.load_data()
    assert (x_train.shape, x_test.shape) == ((5000, 28, 28), (1000, 28, 28))
    assert y_train[:5].tolist() == [5, 0, 4, 1, 9]
    assert y_test[:5].tolist() == [7, 2, 1, 0, 4]
