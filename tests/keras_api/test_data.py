"""Data that comes a batch at a time, or from disk."""

import copy
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crosstrain as keras
from crosstrain._training import arrays
from keras_api.small_models import assert_same_bits, classifier, labels, numbers
from keras_api.twins import real_keras

X, Y = numbers(22, 4), labels(22)


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return X[4 * index : 4 * index + 4], Y[4 * index : 4 * index + 4]


class Loader:
    """Like PyTorch's DataLoader: it can be iterated again, and gives lists."""

    def __iter__(self):
        return map(list, Batches())


def refilling():
    """An endless generator that reuses its arrays."""
    x, y = np.empty_like(X[:4]), np.empty(4, np.int32)
    while True:
        for batch in Batches():
            rows = len(batch[0])
            x[:rows], y[:rows] = batch
            yield x[:rows], y[:rows]


@pytest.mark.parametrize(
    ("data", "steps"),
    [(Batches, None), (lambda: Batches(workers=3), None), (Loader, None), (refilling, 6)],
)
def test_batches_train_like_arrays(data, steps):
    plain = classifier()
    streamed, threads = copy.deepcopy(plain), threading.active_count()
    arguments = dict(epochs=2, shuffle=False, verbose=0)
    expected = plain.fit(X, Y, batch_size=4, validation_data=(X, Y), **arguments)
    history = streamed.fit(
        data(), steps_per_epoch=steps, validation_data=Loader(), validation_steps=steps, **arguments
    )
    assert history.history == expected.history
    predictions = streamed.predict(data(), steps=steps, verbose=0)
    assert_same_bits([predictions], [plain.predict(X, batch_size=4, verbose=0)])
    assert threading.active_count() == threads


def test_a_dataset_hears_of_each_epoch():
    heard = []

    class Listening(Batches):
        def on_epoch_begin(self):
            heard.append("begin")

        def on_epoch_end(self):
            heard.append("end")

    classifier().fit(Listening(), epochs=2, verbose=0)
    assert heard == ["begin", "end"] * 2


def test_a_generator_that_ends_or_fails_is_reported():
    with pytest.warns(UserWarning, match="no batches for epoch 2.*works only once"):
        assert classifier().fit(iter(Batches()), epochs=3, verbose=0).epoch == [0]
    with pytest.warns(UserWarning, match="ran out after 6 of the 9 steps"):
        classifier().fit(Batches(), steps_per_epoch=9, verbose=0)
    with pytest.raises(ZeroDivisionError):
        classifier().fit(((X, Y * (1 // n)) for n in (1, 0)), verbose=0)
    with pytest.raises(ValueError, match="labels from 0 to 2, got 5"):
        classifier().fit(((X, Y * 0 + n) for n in (1, 5)), verbose=0)


@pytest.mark.parametrize("mode", ["r", "c"])
def test_a_mapped_file_trains_like_its_array(mode, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "_CHUNK_BYTES", 200)
    np.save(tmp_path / "x.npy", X.astype(np.float64))
    mapped, x = np.load(tmp_path / "x.npy", mode), X.copy()
    if mode == "c":  # changes that live only in this process's pages
        mapped[3] = x[3] = 9
    plain = classifier()
    other = copy.deepcopy(plain)
    for model, data in ((plain, x), (other, mapped)):
        model.fit(data, Y, batch_size=4, epochs=2, validation_split=0.2, verbose=0)
    assert_same_bits(other.get_weights(), plain.get_weights())


PEAKS = """
import sys, numpy as np, crosstrain as keras

def peak():
    return next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)

def batches():
    while True:
        yield np.ones((4, 2048), np.float32), np.ones(4)

model = keras.Sequential([keras.layers.Dropout(0.1), keras.layers.Dense(1)])
model.compile("adam", "mse")
with open(sys.argv[1], "wb") as file:
    for _ in range(40):
        file.write(np.ones((1000, 2048), np.float32).tobytes())
x = np.memmap(sys.argv[1], np.float32, "r", shape=(40_000, 2048))
for steps in (1000, 10_000):
    model.fit(batches(), steps_per_epoch=steps, verbose=0)
    model.fit(x[: 4 * steps], np.ones(4 * steps), batch_size=4, verbose=0)
    print(peak())
"""


def test_memory_stays_flat_with_ten_times_the_steps_and_the_data(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", PEAKS, tmp_path / "x"])
    (tmp_path / "x").unlink()
    small, large = map(int, output.split())
    assert large - small < 30_000  # KiB, of a file that grew by 288,000


@given(
    st.lists(st.lists(st.integers(1, 9), max_size=5), min_size=1, max_size=4),
    st.none() | st.integers(1, 6),
    *[st.sampled_from(["pre", "post"])] * 2,
)
def test_padding_and_one_hot_rows_match_keras(sequences, maxlen, padding, truncating):
    theirs = real_keras().utils
    arguments = sequences, maxlen, "int32", padding, truncating
    padded = keras.utils.pad_sequences(*arguments)
    assert np.array_equal(padded, theirs.pad_sequences(*arguments))
    assert np.array_equal(keras.utils.to_categorical(padded, 10), theirs.to_categorical(padded, 10))


@pytest.mark.parametrize("label", [-1, 3, 0.5, np.nan])
def test_a_label_outside_the_classes_is_refused(label):
    with pytest.raises(ValueError, match=f"from 0 to 2, got {label}"):
        keras.utils.to_categorical([0, label], 3)


class Noisy(Batches):
    def __getitem__(self, index):
        return np.array([[index, os.getpid(), np.random.random()]]) if index < 6 else 1 / 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_processes_keep_the_order_draw_apart_and_report_errors():
    data = Noisy(workers=2, use_multiprocessing=True)
    numbers, processes, draws = (
        keras.Sequential([keras.layers.Identity()]).predict(data, verbose=0).T
    )
    assert numbers.tolist() == list(range(6))
    assert os.getpid() not in processes
    assert len(set(draws)) == 6
    with pytest.raises(ZeroDivisionError):
        list(data._batches([0, 6]))


def test_the_environment_can_cut_training_short(monkeypatch):
    monkeypatch.setenv("KERAS_MAX_EPOCHS", "2")
    monkeypatch.setenv("KERAS_MAX_STEPS_PER_EPOCH", " 3")
    model = classifier()
    with pytest.warns(UserWarning, match="cut short by max_"):
        model.fit(Batches(), epochs=5, verbose=0)
    assert int(model.optimizer.iterations) == 6


def test_a_loader_with_one_iterator_can_train_and_validate():
    class Persistent:
        """As PyTorch's DataLoader is with persistent_workers."""

        persistent_workers = True

        def __iter__(self):
            self.batches = iter(Batches())
            return (next(self.batches) for _ in range(6))

    found, expected = (classifier() for _ in range(2))
    expected.set_weights(found.get_weights())
    histories = [
        model.fit(data, validation_data=data, epochs=2, verbose=0).history
        for model, data in ((found, Persistent()), (expected, Loader()))
    ]
    assert histories[0] == histories[1]
