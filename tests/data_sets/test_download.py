"""Downloads, from a server on the loopback address, and their cache."""

import gzip
import hashlib
import shutil
import socket
import sys
import tempfile

import pytest

from crosstrain._files import cache_folder, replacing
from crosstrain.datasets import _download, _unpacking, cifar10, mnist
from data_sets import samples
from data_sets.samples import CIFAR, MNIST, MNIST_FILES, assert_same


def checksums(files):
    return {name: f"sha256:{hashlib.sha256(files[name]).hexdigest()}" for name in files}


@pytest.fixture
def publish(monkeypatch, server, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(_download, "RETRIES", 0)

    def publish(*behaviours, module=mnist, files=MNIST_FILES, archives=None):
        server.files = archives or {f"{name}.gz": gzip.compress(files[name]) for name in files}
        source = module._SOURCE._replace(
            checksums=checksums(files),
            archives=checksums(server.files),
            mirrors=tuple(map(server.mirror, behaviours)),
        )
        monkeypatch.setattr(module, "_SOURCE", source)

    return publish


def cached(tmp_path):
    return {path.name: path for path in tmp_path.rglob("*") if path.is_file()}


@pytest.mark.parametrize("behaviour", ["good", "unsized"])
def test_downloads_once(publish, server, tmp_path, capsys, behaviour):
    publish(behaviour)
    assert_same(mnist.load_data(), MNIST)
    assert not capsys.readouterr().out
    assert_same(mnist.load_data(), MNIST)
    assert len(server.requests) == 4
    assert cached(tmp_path).keys() == MNIST_FILES.keys()


def test_a_terminal_gets_a_progress_bar(publish, server, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    publish("good")
    mnist.load_data()
    size = len(server.files["t10k-labels-idx1-ubyte.gz"])
    assert f"{size}/{size} bytes" in capsys.readouterr().err


def test_only_the_batches_leave_an_archive(publish, tmp_path):
    files = samples.cifar_files(samples.python_batch)
    members = {f"cifar-10-batches-py/{name}": content for name, content in files.items()}
    archive = samples.tar({**members, "readme.html": b"hello"})
    publish("good", module=cifar10, files=files, archives={"cifar.tar.gz": archive})
    assert_same(cifar10.load_data(), CIFAR)
    folder = cache_folder() / "datasets/cifar10"
    assert cached(tmp_path) == {name: folder / name for name in files}


def test_an_archive_that_is_not_the_published_one_is_never_unpacked(publish, server, tmp_path):
    publish("good", module=cifar10, archives={"cifar.tar.gz": samples.tar({"a": b"a"})})
    server.files["cifar.tar.gz"] = samples.tar({"../../escaped": b"a"})
    with pytest.raises(ConnectionError, match="does not match the known hash"):
        cifar10.load_data()
    assert not cached(tmp_path)


def test_an_interrupted_unpacking_leaves_nothing(publish, monkeypatch, tmp_path):
    def interrupted(source, target):
        target.write(source.read(20))
        raise KeyboardInterrupt

    publish("good")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "copyfileobj", interrupted)
        mnist.load_data()
    assert not cached(tmp_path)
    assert_same(mnist.load_data(), MNIST)


def test_a_mirror_is_tried_again(publish, server, monkeypatch):
    publish("flaky")
    monkeypatch.setattr(_download, "RETRIES", 1)
    assert_same(mnist.load_data(), MNIST)
    assert len(server.requests) == 5


def test_only_a_download_needs_pooch(publish, monkeypatch):
    publish("good")
    monkeypatch.setitem(sys.modules, "pooch", None)
    with pytest.raises(ImportError, match=r"pip install pooch$"):
        mnist.load_data()
    folder = cache_folder() / "datasets/mnist"
    folder.mkdir(parents=True)
    for name, content in MNIST_FILES.items():
        (folder / name).write_bytes(content)
    assert_same(mnist.load_data(), MNIST)


def test_the_next_mirror_stands_in(publish):
    publish("missing", "portal", "cut", "good")
    assert_same(mnist.load_data(), MNIST)


@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [
        ("missing", "404 Client Error"),
        ("portal", "does not match the known hash"),
        ("cut", "20 bytes read"),
        ("silent", "timed out"),
    ],
)
def test_a_failed_download_says_why_and_keeps_nothing(
    publish, monkeypatch, tmp_path, behaviour, reason
):
    if behaviour == "silent":
        monkeypatch.setattr(_download, "SILENCE_LIMIT_SECONDS", 0.1)
    publish(behaviour)
    with pytest.raises(ConnectionError, match=f"/{behaviour}/: .*{reason}.*\n.*CROSSTRAIN_DATA"):
        mnist.load_data()
    assert not cached(tmp_path)


@pytest.mark.parametrize("behaviour", ["good", "unsized"])
def test_a_download_is_bounded(publish, server, monkeypatch, behaviour):
    publish(behaviour)
    monkeypatch.setattr(_unpacking, "SIZE_LIMIT", 1000)
    with pytest.raises(ConnectionError, match=r"ubyte\.gz: holds over 1,000 bytes"):
        mnist.load_data()


def test_offline(monkeypatch):
    monkeypatch.setattr(_download, "RETRIES", 0)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        mirror = f"http://127.0.0.1:{unheard.getsockname()[1]}/"
        monkeypatch.setattr(mnist, "_SOURCE", mnist._SOURCE._replace(mirrors=(mirror,)))
        with pytest.raises(ConnectionError, match=r"refused.*\nTo work offline, put train-images"):
            mnist.load_data()


def test_a_damaged_cache_is_replaced(publish, tmp_path):
    publish("good")
    mnist.load_data()
    name = "t10k-images-idx3-ubyte"
    cached(tmp_path)[name].write_bytes(MNIST_FILES[name][:-5] + bytes(5))
    with pytest.warns(UserWarning, match=f"{name}: does not match"):
        assert_same(mnist.load_data(), MNIST)
    assert cached(tmp_path)[name].read_bytes() == MNIST_FILES[name]


def test_a_cache_that_cannot_be_written_loses_nothing(publish, tmp_path):
    publish("good")
    (tmp_path / "cache").write_text("a file, where a folder should be")
    with pytest.warns(UserWarning, match="XDG_CACHE_HOME"):
        assert_same(mnist.load_data(), MNIST)


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "file") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
