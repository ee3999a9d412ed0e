"""The native file, and runs that resume from it."""

import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import crosstrain as keras
from crosstrain import layers, ops
from crosstrain._keras.saving import container
from crosstrain._runtime.dispatch import open_device
from keras_api.small_models import assert_same_bits, classifier, labels, noisy_convnet, numbers
from keras_api.twins import assert_all_close, running_on

IMAGES, X, Y = numbers(10, 8, 8, 2), numbers(10, 4), labels(10)
FIXTURES = Path(__file__).parent / "fixtures"


def train(model):
    return model.fit(IMAGES, Y, batch_size=4, verbose=0).history


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / "modèle.safetensors"


def test_a_loaded_model_trains_on_as_if_nothing_happened(path):
    model = noisy_convnet()
    train(model)
    model.optimizer.learning_rate = 0.02
    model.save(path)
    loaded, rebuilt = keras.models.load_model(path), noisy_convnet(seed=9)
    rebuilt.load_weights(path)
    assert train(loaded) == train(rebuilt) == train(model)
    assert_same_bits(loaded.get_weights(), model.get_weights())
    assert_same_bits(rebuilt.get_weights(), model.get_weights())


def test_a_checkpoint_moves_between_backends(path, device):
    with running_on(device):
        model = noisy_convnet()
        train(model)
        model.save(path)
        train(model)
    with running_on(open_device("cpu")):
        loaded = keras.models.load_model(path)
        train(loaded)
    assert_all_close(loaded.get_weights(), model.get_weights())


def test_version_1_still_opens():
    expected = np.load(FIXTURES / "version_1.npz")
    model = keras.models.load_model(FIXTURES / "version_1.safetensors")
    assert_all_close(model.predict(expected["x"], verbose=0), expected["predictions"])
    model.fit(expected["x"], expected["y"], batch_size=4, verbose=0)
    assert_all_close(model.predict(expected["x"], verbose=0), expected["after_another_epoch"])


class Scaled(keras.Layer):
    def __init__(self, inner, factors=(1, 2), **kwargs):
        super().__init__(**kwargs)
        self.inner, self.factors = inner, factors

    def call(self, x):
        assert isinstance(self.factors, tuple)
        return self.inner(x) * self.factors[1]


@keras.saving.register_keras_serializable("tests")
class Pair(keras.Model):
    def __init__(self, width):
        super().__init__()
        self.table, self.head = layers.Embedding(3, width), layers.Dense(1)

    def call(self, inputs):
        return self.head(self.table(inputs["word"]) * inputs["scale"])


def halved_error(y_true, y_pred):
    return ops.mean(ops.abs(y_true - y_pred), axis=-1) / 2


def test_custom_shared_and_frozen_parts_survive(path):
    shared, x = layers.Dense(4), keras.Input((4,))
    y = Scaled(shared, (0, 3))(keras.Sequential([shared, layers.Dense(4, trainable=False)])(x))
    model = keras.Model({"x": x}, {"y": y[:, None, ::-1][..., 0, :] + np.arange(4.0), "z": 1 - y})
    shared.bias.trainable = False
    schedule = keras.optimizers.schedules.CosineDecay(0.1, 10)
    model.compile(keras.optimizers.RMSprop(schedule), halved_error, metrics={"z": ["mae"]})
    data = {"x": X}, {"y": X, "z": X}
    model.fit(*data, verbose=0)
    model.save(path)
    with pytest.raises(
        ValueError, match=r"modèle.*Unknown class or function 'Scaled'.*custom_objects"
    ):
        keras.models.load_model(path)
    with pytest.raises(ValueError, match=r"'halved_error'.*compile=False"):
        keras.models.load_model(path, {"Scaled": Scaled})
    loaded = keras.models.load_model(path, {"Scaled": Scaled, "halved_error": halved_error})
    assert loaded.fit(*data, verbose=0).history == model.fit(*data, verbose=0).history
    assert_same_bits(loaded.get_weights(), model.get_weights())


def test_a_subclassed_model_survives(path):
    model, x = Pair(4), {"word": Y, "scale": X}
    expected = model.predict(x, verbose=0)
    model.save(path)
    assert_same_bits([keras.models.load_model(path).predict(x, verbose=0)], [expected])


@pytest.mark.parametrize("module", ["os", "builtins", "keras.layers", None])
@pytest.mark.parametrize("name", ["system", "eval"])
def test_a_file_cannot_name_code(module, name, path):
    function = dict(module=module, class_name="function", config=name, registered_name=None)
    layer = dict(module="keras.layers", class_name="Lambda", config=dict(function=function))
    container.write(path, {"model": layer}, {})
    with pytest.raises(ValueError, match=f"Unknown class or function '{name}'"):
        keras.models.load_model(path, safe_mode=False)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.safetensors"
    classifier().save(path)
    return path.read_bytes()


def assert_refused(path, message, model=None):
    model = model or classifier()
    before = model.get_weights()
    with pytest.raises(ValueError, match=f"{path.name}.*({message})"):
        model.load_weights(path)
    assert_same_bits(model.get_weights(), before)


@given(st.floats(0, 1, exclude_max=True))
def test_a_truncated_file_is_named(saved, tmp_path, share):
    (tmp_path / "cut").write_bytes(saved[: int(share * len(saved))])
    assert_refused(tmp_path / "cut", "truncated")


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7))
def test_any_flipped_bit_is_noticed(saved, tmp_path, share, bit):
    content = bytearray(saved)
    content[int(share * len(saved))] ^= 1 << bit
    (tmp_path / "flipped").write_bytes(content)
    assert_refused(tmp_path / "flipped", "corrupt|truncated|newer")


def test_files_that_do_not_fit_are_named(saved, tmp_path):
    path = tmp_path / "other"
    path.write_bytes(saved.replace(b'"crosstrain_format":"1"', b'"crosstrain_format":"7"'))
    assert_refused(path, "newer format version 7.*Upgrade")
    safetensors.numpy.save_file({"x": X}, path)
    assert_refused(path, "crosstrain did not write")
    path.write_bytes(saved)
    assert_refused(path, "expected 9 weights, got 4", noisy_convnet())
    wider = keras.Sequential([keras.Input((4,)), layers.Dense(5), layers.Dense(7, name="wide")])
    assert_refused(path, r"\(5, 7\) for 'wide/kernel', got float32 \(5, 3\)", wider)
    with pytest.warns(UserWarning, match="wide/kernel"):
        wider.load_weights(path, skip_mismatch=True)
    assert_same_bits(wider.get_weights()[:2], keras.models.load_model(path).get_weights()[:2])


def test_a_full_disk_leaves_the_old_file(path):
    classifier().save(path)
    old, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    model = noisy_convnet()
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            model.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [old]


RUN = """
import os, signal, sys
sys.path.insert(0, {tests!r})
import crosstrain as keras
from keras_api.small_models import labels, noisy_convnet, numbers

folder, frequency, fatal_save = sys.argv[1], eval(sys.argv[2]), int(sys.argv[3])
replace, saves = os.replace, []

def replace_or_die(draft, path):
    saves.extend([path] * ("backup" in path.name))
    if len(saves) == fatal_save:
        os.kill(os.getpid(), signal.SIGKILL)
    replace(draft, path)

os.replace = replace_or_die
model, x, y = noisy_convnet(), numbers(22, 8, 8, 2), labels(22)
hooks = [
    keras.callbacks.BackupAndRestore(folder + "/backup", frequency),
    keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate * 1.5),
    keras.callbacks.ReduceLROnPlateau("loss", patience=2, min_delta=9),
    keras.callbacks.EarlyStopping("loss", min_delta=0.1, patience=9, restore_best_weights=True),
    keras.callbacks.CSVLogger(folder + "/log.csv"),
]
model.fit(x, y, batch_size=4, epochs=5, validation_split=0.2, verbose=0, callbacks=hooks)
model.save_weights(folder + "/final")
"""


@pytest.mark.parametrize("frequency", ["epoch", 4])
def test_a_run_killed_during_a_save_resumes_bit_for_bit(frequency, tmp_path):
    def run(name, fatal_save):
        script = RUN.format(tests=str(Path(__file__).parents[1]))
        arguments = str(tmp_path / name), repr(frequency), str(fatal_save)
        return subprocess.run([sys.executable, "-c", script, *arguments]).returncode

    assert [run("whole", -1), run("killed", 3), run("killed", 2)] == [0, *[-signal.SIGKILL] * 2]
    # With only a few saves left to make, a run that started afresh would be killed again.
    assert run("killed", 4) == 0
    whole, killed = (container.read(tmp_path / name / "final")[1] for name in ("whole", "killed"))
    assert_same_bits([killed[name] for name in whole], whole.values())
    assert (tmp_path / "killed/log.csv").read_text() == (tmp_path / "whole/log.csv").read_text()
    assert not (tmp_path / "killed/backup").exists()
