"""The profiler, and the search for a call at which two backends differ."""

import json

import pytest

import crosstrain as keras
from crosstrain._cli import main
from crosstrain._runtime import device as runtime
from crosstrain._runtime.dispatch import open_device
from keras_api.small_models import assert_same_bits, classifier, labels, noisy_convnet, numbers
from keras_api.twins import running_on

X, Y = numbers(6, 8, 8, 2), labels(6)


def test_a_profile_counts_the_work_and_changes_nothing(device, tmp_path):
    with running_on(device):
        model = classifier()
        before = model.get_weights()
        profile = model.profile(numbers(20, 4), labels(20), batch_size=7)
    first = next(each for each in profile.kernels if each.kernel == "gemm")
    assert (first.layer, first.flops) == ("hidden", 2 * 7 * 4 * 5)
    assert first.bytes == 4 * (7 * 4 + 4 * 5 + 5 + 7 * 5)
    assert sum(profile.by_layer().values()) == pytest.approx(profile.seconds)
    assert "7x4 by 4x5 + bias + tanh" in str(profile)
    assert_same_bits(model.get_weights(), before)
    assert int(model.optimizer.iterations) == 0
    profile.save_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["cat"] for event in events] == [each.kernel for each in profile.kernels]
    assert events[-1]["ts"] + events[-1]["dur"] == pytest.approx(profile.seconds * 1e6)


def test_a_loops_calls_are_added_up():
    model = keras.Sequential([keras.layers.SimpleRNN(3, return_sequences=True)])
    looped = [each for each in model.profile(numbers(2, 5, 4)).kernels if each.calls > 1]
    assert [(each.kernel, each.calls, each.flops) for each in looped] == [
        ("gemm", 5, 5 * 2 * 2 * 3 * 3)
    ]


def test_sound_backends_do_not_diverge(device):
    with running_on(device):
        model = noisy_convnet()
        before = [variable.numpy() for variable in model.variables]
        assert keras.utils.find_divergence(model, X, Y) is None
    assert_same_bits(model.variables, before)


def test_a_wrong_kernel_is_named(monkeypatch):
    broken = open_device("cpu")

    def compile_wrongly(calls, address_of):
        (call,) = calls
        if call.kernel == "batch_norm_backward":
            call = call._replace(fields={**vars(call.fields), "epsilon": 0.5})
        return runtime.Device.compile(broken, [call], address_of)

    monkeypatch.setattr(broken, "compile", compile_wrongly)
    with running_on(broken):
        model = noisy_convnet()
        found = keras.utils.find_divergence(model, X, Y)
    assert (found.kernel, found.layer) == ("batch_norm_backward", model.layers[1].name)
    assert "batch_norm_backward" in str(found)


def test_the_command_times_a_saved_model(tmp_path, capsys):
    noisy_convnet().save(tmp_path / "model")
    words = ["time", "--model", str(tmp_path / "model")]
    assert main([*words, "--batch-size", "5", "--trace", str(tmp_path / "trace.json")]) == 0
    table = capsys.readouterr().out
    assert "5x8x8x2, 3x3 to 5x8x8x4" in table and "conv_backward_weights" in table
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert main([*words, "--iterations=3"]) == 1
    assert "--iterations is for a Caffe net" in capsys.readouterr().err
