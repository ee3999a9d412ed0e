"""What a user's process does with a driver. conftest.py runs each in a process of its own."""

import gc
import json
import os
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import crosstrain as keras
from crosstrain import _system
from crosstrain._runtime import vendors
from crosstrain._runtime.arguments import Call
from crosstrain._runtime.device import Pointer
from crosstrain._runtime.dispatch import default_device
from crosstrain.backend import DeviceFaultError, DeviceUnavailableError

STILL_ALIVE = []


def compiled(*layers):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([layer() for layer in layers])
    model.compile(keras.optimizers.SGD(0.1, momentum=0.9), "sparse_categorical_crossentropy")
    return model


def data(*shape):
    random = np.random.default_rng(0)
    return random.normal(size=shape).astype(np.float32), random.integers(3, size=shape[0])


def cnn():
    return compiled(
        lambda: keras.Input((8, 8, 3)),
        lambda: keras.layers.Conv2D(8, 3, activation="relu"),
        keras.layers.MaxPooling2D,
        keras.layers.Flatten,
        lambda: keras.layers.Dropout(0.2),
        lambda: keras.layers.Dense(3, activation="softmax"),
    )


def weights_of(model):
    return np.concatenate([weight.ravel() for weight in model.get_weights()]).tolist()


def fitted_cnn():
    model = cnn()
    model.fit(*data(20, 8, 8, 3), batch_size=8, epochs=2, verbose=0)
    return model


def outcome_of(action, error):
    try:
        return action()
    except error as caught:
        return str(caught)


def in_a_fork(action):
    reader, writer = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside threads
        child = os.fork()
    if not child:
        with open(writer, "w") as pipe:
            json.dump(action(), pipe)
        sys.exit()  # the ordinary way, with its finalisers
    os.close(writer)
    with open(reader) as pipe:
        result = json.load(pipe)
    assert os.waitpid(child, 0)[1] == 0
    return result


def train():
    model = fitted_cnn()
    STILL_ALIVE.append(model)
    return dict(weights=weights_of(model), backend=keras.backend.backend())


def use_other_threads():
    start = threading.Barrier(2)

    def first_use(_):
        start.wait()
        return default_device()

    def on_a_new_thread(action):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(action).result()

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(first_use, range(2))
    assert first is second
    free = first.native.free_memory()
    models = [on_a_new_thread(fitted_cnn)]
    weights = weights_of(models[0])
    on_a_new_thread(lambda: (models.clear(), keras.utils.clear_session()))
    return dict(weights=weights, leaked=free - first.native.free_memory())


def fork_before_and_after():
    keras.devices()
    keras.backend.backend()
    before = in_a_fork(train)
    models = [fitted_cnn()]

    def after():
        used = outcome_of(
            lambda: models[0].predict(data(2, 8, 8, 3)[0], verbose=0), DeviceUnavailableError
        )
        models.clear()
        gc.collect()
        return [used, outcome_of(fitted_cnn, DeviceUnavailableError)]

    return dict(before=before, after=in_a_fork(after), weights=weights_of(models[0]))


def large_data_job():
    """The data takes 4 MiB, and so does a batch of all of it."""
    x, y = data(256, 4096)
    model = compiled(lambda: keras.Input((4096,)), lambda: keras.layers.Dense(3, "softmax"))
    model.optimizer.learning_rate = 0.001
    return model, lambda size: model.fit(x, y, batch_size=size, shuffle=False, verbose=0)


def run_out_of_memory():
    model, fit = large_data_job()
    error = outcome_of(lambda: fit(256), MemoryError)
    fit(16)
    return dict(error=error, weights=weights_of(model))


def fault():
    model, device = fitted_cnn(), default_device()
    counter = dict(value=Pointer(device.allocate(4), 4), increment=1)
    device.compile([Call("update_metrics", dict(counter_count=1, counters=[counter]))]).run()
    uses = [device.synchronize, lambda: model.predict(data(2, 8, 8, 3)[0], verbose=0)]
    return dict(errors=[outcome_of(use, DeviceFaultError) for use in uses])


def first_training():
    return dict(error=outcome_of(fitted_cnn, DeviceFaultError))


def open_default():
    device = default_device()
    return dict(device.facts, device=str(device), backend=keras.backend.backend())


if __name__ == "__main__":
    root, scenario = sys.argv[1:]
    vendors.ROOT = Path(root)
    _system.system_folder, _system.display_adapters = lambda: Path(root, "System32"), list
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = globals()[scenario]()
    print(json.dumps({**result, "warnings": [str(each.message) for each in caught]}))
