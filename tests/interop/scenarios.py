"""GPU arrays and custom ops on a stand-in driver, in a process of their own."""

import gc
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import crosstrain as keras
from crosstrain._runtime import vendors
from crosstrain._runtime.dispatch import default_device, open_device
from interop import jobs, lending
from interop.building import wave_op
from interop.jobs import classifier, samples, trained
from interop.lending import GpuArray, take
from keras_api.twins import running_on


def copied_bytes():
    """To and from the host since the last look, by the driver's log, less the lender's own."""
    log = Path("driver.log")
    lines = [line.split() for line in log.read_text().splitlines()]
    log.write_text("")
    total = sum(int(words[1]) for words in lines if words[0] in ("uploaded", "downloaded"))
    own, GpuArray.uploaded = GpuArray.uploaded, 0
    return total - own


def fit_without_host_copies(device):
    x, y = samples(96, 4096)  # large enough to be read in place
    arguments = dict(batch_size=32, validation_split=0.25, epochs=1, verbose=0)
    models = [classifier(4096) for _ in range(2)]
    for model in models:
        model.optimizer.learning_rate = 1e-4
        model.train_on_batch(x[:1], y[:1])  # which moves the weights to the device
    copied_bytes()
    models[0].fit(x, y, **arguments)
    assert copied_bytes() > x.nbytes

    held = []
    watch = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: held.append(len(lending.loans)))
    models[1].fit(GpuArray(x, device), GpuArray(y, device), callbacks=[watch], **arguments)
    assert copied_bytes() < 1024  # the order of the samples, the counters and the loss
    assert held == [2] and not lending.loans
    np.testing.assert_array_equal(models[1].get_weights()[0], models[0].get_weights()[0])

    weights = models[0].get_weights()
    copied_bytes()
    models[1].set_weights([GpuArray(weight.T.copy().T * 2, device) for weight in weights])
    models[1].evaluate(GpuArray(x[:8], device), GpuArray(y[:8], device), verbose=0)
    hidden = models[1].layers[1](GpuArray(x[:8].astype(np.float64), device))
    result = models[1].layers[2](hidden)
    assert copied_bytes() < 1024
    np.testing.assert_allclose(take(result, device), models[1].predict(x[:8], verbose=0), atol=1e-6)
    np.testing.assert_array_equal(take(models[1].weights[0], device), weights[0] * 2)


def batches_from_a_loader(device):
    x, y = samples()
    reused = GpuArray(x[:4].copy(), device), GpuArray(y[:4].copy(), device)

    def refilled():
        for start in range(0, len(x), 4):
            reused[0].values, reused[1].values = (a[start : start + 4].copy() for a in (x, y))
            yield list(reused)

    expected = trained(classifier(), x, y, batch_size=4, shuffle=False, epochs=1)
    np.testing.assert_array_equal(trained(classifier(), refilled(), epochs=1), expected)
    gc.collect()
    assert not lending.loans


def lent_weights(device):
    model = classifier()
    weight = model.weights[0]
    first = take(weight, device)
    assert first.place == (lending.TYPES[device.backend], 0)
    trained(model, *samples())
    later = take(weight, device)
    assert later.address == first.address and not np.array_equal(first, later)
    np.testing.assert_array_equal(later, weight.numpy())
    with pytest.raises(BufferError, match="Allow a copy"):
        weight.__dlpack__(dl_device=(1, 0), copy=False)
    if np.lib.NumpyVersion(np.__version__) >= "2.1.0":
        np.testing.assert_array_equal(np.from_dlpack(weight, device="cpu"), later)


def refused_arrays(device):
    x, kind = samples()[0], lending.TYPES[device.backend]
    for array, error, message in [
        (GpuArray(x, device, (kind, 1)), ValueError, "GPU 0, got.* GPU 1.*CROSSTRAIN_DEVICE=1"),
        (GpuArray(x, device, (12 - kind, 0)), ValueError, "NVIDIA.*AMD|AMD.*NVIDIA"),
        (GpuArray(x * 1j, device), TypeError, "predict: x: expected real numbers"),
    ]:
        with pytest.raises(error, match=message):
            classifier().predict(array)


def custom_ops(device, kernel_folder):
    expected = trained(classifier(middle=jobs.wave_from_ops), *samples())
    sys.modules["cupy"] = None
    with pytest.raises(ImportError, match=r"pip install cupy-(cuda1[23]x|rocm-7-0)$"):
        jobs.wave(np.ones(3)).numpy()
    sys.modules["cupy"] = lending.mock_cupy(device)
    actual = trained(classifier(middle=jobs.wave), *samples())
    np.testing.assert_allclose(actual, expected, atol=1e-5)

    # The stand-in loads the real code object, but runs the simulator's build, once that is known.
    wave = wave_op(kernel_folder)
    with running_on(open_device(f"sim{device.facts['wave_size']}")):
        wave(np.ones(3)).numpy()
    Path("driver.log").write_text("")
    np.testing.assert_allclose(trained(classifier(middle=wave), *samples()), expected, atol=1e-5)
    assert Path("driver.log").read_text().count(f"loaded {device.facts['architecture']}\n") == 2

    bare = Path("bare")
    bare.mkdir()
    os.symlink(Path(kernel_folder, "sim32.so"), bare / "sim32.so")
    with pytest.raises(RuntimeError, match=f"CROSSTRAIN_TARGETS={device.facts['architecture']}"):
        wave_op(bare)(np.ones(3)).numpy()


if __name__ == "__main__":
    vendors.ROOT = Path(sys.argv[1])
    gpu = default_device()
    assert "stand-in" in gpu.facts["name"]
    for scenario in (fit_without_host_copies, batches_from_a_loader, lent_weights, refused_arrays):
        scenario(gpu)
    custom_ops(gpu, sys.argv[2])
    gc.collect()
    assert not lending.loans
