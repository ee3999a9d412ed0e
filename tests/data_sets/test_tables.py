"""CIFAR-100, and the data sets that are .npz files."""

import hashlib
import io
import json
import pickle

import numpy as np
import pytest

from crosstrain import datasets
from crosstrain.datasets import _source, california_housing, cifar100, imdb

RANDOM = np.random.default_rng(0)
TEXTS = np.array([RANDOM.integers(1, 30, n).tolist() for n in range(2, 12)], object)
LABELS, TABLE = np.arange(10), RANDOM.normal(size=(10, 3))
ARRAYS = dict(
    imdb=dict(x_train=TEXTS, y_train=LABELS, x_test=TEXTS[:4], y_test=LABELS[:4]),
    reuters=dict(x=TEXTS, y=LABELS),
    boston_housing=dict(x=np.asfortranarray(TABLE), y=LABELS),
    california_housing=dict(x=TABLE, y=LABELS),
)


def npz(**arrays):
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


def plain(splits):
    return [array.tolist() for pair in splits for array in pair]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("imdb", dict(num_words=20, skip_top=6)),
        ("imdb", dict(num_words=20, maxlen=6, oov_char=None, start_char=None, seed=1)),
        ("reuters", dict(num_words=15, maxlen=9, test_split=0.3, index_from=0)),
        ("boston_housing", {}),
        ("california_housing", dict(version="small", test_split=0.5, seed=2)),
    ],
)
def test_the_same_samples_as_keras(name, arguments, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    oracle = pytest.importorskip(f"keras.src.datasets.{name}")
    (path := tmp_path / "data.npz").write_bytes(npz(**ARRAYS[name]))
    monkeypatch.setattr(oracle, "get_file", lambda *_, **__: path)
    found = getattr(datasets, name).load_data(path=path, **arguments)
    assert plain(found) == plain(oracle.load_data(**arguments))


def test_plain_files_download_once(server, monkeypatch):
    server.files = {"imdb.npz": npz(**ARRAYS["imdb"]), "words.json": json.dumps({"a": 1}).encode()}
    for name, (file, content) in zip(("_SOURCE", "_WORDS"), server.files.items(), strict=True):
        source = _source.single_file("imdb", file, f"md5:{hashlib.md5(content).hexdigest()}")
        monkeypatch.setattr(imdb, name, source._replace(mirrors=(server.mirror("good"),)))
    for _ in range(2):
        (x, y), _ = imdb.load_data(start_char=None, index_from=0)
        assert x.tolist() == TEXTS[y].tolist()
        assert imdb.get_word_index() == {"a": 1}
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (npz(x=np.array([print, len]), y=[0, 1]), "asks to run builtins.print"),
        (npz(x=TABLE, y=LABELS[:3]), "differ in length"),
        (npz(x=TABLE), "y.npy"),
        (npz(x=TABLE, y=LABELS)[:200], "zip file"),
    ],
    ids=["code", "lengths", "missing", "cut"],
)
def test_a_wrong_file_is_refused(content, reason, tmp_path):
    (tmp_path / "data.npz").write_bytes(content)
    with pytest.raises(ValueError, match=reason):
        california_housing.load_data(path=tmp_path / "data.npz")


@pytest.mark.parametrize("is_binary", [False, True])
def test_cifar100_has_two_kinds_of_label(is_binary, tmp_path, monkeypatch):
    pixels, fine, coarse = RANDOM.integers(0, 256, (2, 3072), np.uint8), [99, 7], [19, 3]
    content = pickle.dumps(dict(data=pixels, fine_labels=fine, coarse_labels=coarse), 2)
    if is_binary:
        content = np.column_stack([coarse, fine, pixels]).astype(np.uint8).tobytes()
    (tmp_path / "cifar100").mkdir()
    for name in ("train", "test"):
        (tmp_path / "cifar100" / (name + ".bin" * is_binary)).write_bytes(content)
    monkeypatch.setenv("CROSSTRAIN_DATA", str(tmp_path))
    for mode, labels in dict(fine=fine, coarse=coarse).items():
        _, (x, y) = cifar100.load_data(mode)
        assert y.tolist() == [[label] for label in labels]
        assert x[1, 0, 2].tolist() == pixels[1, 2::1024].tolist()
