"""Will it fit? The figures are checked against what a simulated card really gives out."""

import re
import tracemalloc

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers
from crosstrain._cli import main
from crosstrain._runtime.dispatch import open_device
from pretrained import tiny

MIB = 2**20


@pytest.fixture
def card(monkeypatch):
    device = open_device("sim32", memory=str(4 * MIB))
    monkeypatch.setattr("crosstrain._plan.workspace.default_device", lambda: device)
    return device


def compiled(*stack, shape):
    model = keras.Sequential([keras.Input(shape), *stack])
    model.compile("adam", "mse")
    return model


def wide():
    return compiled(layers.Dense(512, "tanh"), layers.Dense(1), shape=(64, 2))


def test_the_total_is_what_a_step_takes(card):
    model = compiled(layers.Dense(1024, "relu"), layers.Dense(32), shape=(32,))
    x, free = np.ones((32, 32), np.float32), card.native.free_memory()
    needed = model.memory_needed(x[:1], x[:1])
    assert card.native.free_memory() == free == needed.available and not model.optimizer.built
    assert needed.optimizer == pytest.approx(8 * model.count_params(), abs=16)
    model.train_on_batch(x, x)
    assert free - card.native.free_memory() == pytest.approx(needed.total, 0.05)
    assert model.memory_needed(x, x).available == pytest.approx(free, 0.02)


def test_running_out_names_a_batch_that_fits(card):
    model, x = wide(), np.ones((64, 64, 2), np.float32)
    with pytest.raises(keras.backend.DeviceMemoryError, match="does not fit in the 4") as caught:
        model.fit(x, x[..., :1], batch_size=64, validation_split=0.0, verbose=0)
    advice = str(caught.value).partition("These would fit:")[2]
    size, steps = re.search(
        r"batch_size=(\d+) with gradient_accumulation_steps=(\d+)", advice
    ).groups()
    assert int(size) * int(steps) == 64
    assert not model.memory_needed(x, x[..., :1], 2 * int(size)).fits
    model.train_on_batch(x[: int(size)], x[: int(size), :, :1])


def test_large_weights_call_for_lora_and_take_no_memory_to_judge():
    model = compiled(
        *(layers.Dense(1024, kernel_initializer="zeros") for _ in "abcd"), shape=(1024,)
    )
    x = np.ones((1, 1024), np.float32)
    tracemalloc.start()
    needed = model.memory_needed(x, x, 8, available=20 * MIB)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * MIB and not model.layers[0].lora_enabled
    fitting = {change: size for change, size in needed.alternatives if size <= needed.available}
    assert [change[:4] for change in fitting] == ["LoRA", "LoRA"]
    keras.pretrained.enable_lora(model, 8)
    assert model.memory_needed(x, x, 8).total == max(fitting.values())


def test_the_command_needs_no_weights(tmp_path, capsys):
    folder = tiny.folder_of("GPT2LMHeadModel", tmp_path, n_embd=8192, n_head=64)
    (folder / "model.safetensors").unlink()
    assert main(["memory", str(folder), "--predict", "--length=8", "--available=8"]) == 0
    assert "6.0 GiB  weights" in capsys.readouterr().out
    assert main(["memory", str(folder), "--batch-size=1", "--available=5"]) == 3
    assert re.search("would fit:\n.*LoRA.*'bfloat16'", capsys.readouterr().out)


def test_the_command_takes_a_saved_model(tmp_path, capsys):
    wide().save(file := str(tmp_path / "model.keras"))
    assert main(["memory", file, "--optimizer=sgd", "--lora=2"]) == 0
    assert "A step on a batch of 32 needs" in capsys.readouterr().out
    assert main(["memory", file, "--length=5"]) == 1
    assert "these have none" in capsys.readouterr().err
