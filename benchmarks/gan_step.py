"""Times the step of examples/wgan_gp.py on the CPU, here and in Keras on TensorFlow.

Usage: gan_step.py TENSORFLOW_PYTHON [--xla]. Both sides run the example's own source, in turns.
"""

import contextlib
import io
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parents[1] / "examples" / "wgan_gp.py"
BATCH, STEPS, ROUNDS = 64, 6, 5


def serve(side):
    """Prints the seconds that a step takes, once for each line that it reads."""
    if side == "crosstrain":
        import crosstrain as keras
    else:
        import keras
        import tensorflow

        keras.GradientTape, sys.modules["crosstrain"] = tensorflow.GradientTape, keras
        compile_, with_xla = keras.Model.compile, side.endswith("XLA")
        keras.Model.compile = lambda model: compile_(model, jit_compile=with_xla)
    digits = np.random.default_rng(0).integers(0, 256, (BATCH * STEPS, 28, 28), np.uint8)
    keras.datasets.mnist.load_data = lambda: ((digits, None), None)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        sys.argv = [str(EXAMPLE), "--epochs=1", f"--output={folder}/digits.png"]
        found = runpy.run_path(str(EXAMPLE), run_name="__main__")
    print("ready", flush=True)
    times = []
    clock = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: times.append(time.perf_counter())
    )
    for _ in sys.stdin:
        times.clear()
        found["model"].fit(found["images"], batch_size=BATCH, verbose=0, callbacks=[clock])
        print((times[-1] - times[0]) / (STEPS - 1), flush=True)


def main(tensorflow_python, with_xla):
    pythons = {"crosstrain": sys.executable, "TensorFlow": tensorflow_python}
    pythons |= {"TensorFlow with XLA": tensorflow_python} if with_xla else {}
    settings = dict(KERAS_BACKEND="tensorflow", CROSSTRAIN_BACKEND="cpu", CUDA_VISIBLE_DEVICES="")
    pipes = dict(
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | settings
    )
    with contextlib.ExitStack() as stack:
        sides = {
            side: stack.enter_context(
                subprocess.Popen([python, __file__, "--serve", side], **pipes)
            )
            for side, python in pythons.items()
        }
        for side, process in sides.items():
            if process.stdout.readline() != "ready\n":
                raise SystemExit(f"{side} did not start.")
        seconds = {side: [] for side in sides}
        for _ in range(ROUNDS):
            for side, process in sides.items():
                print(file=process.stdin, flush=True)
                seconds[side].append(float(process.stdout.readline()))
    ours = np.median(seconds["crosstrain"])
    for side, each in seconds.items():
        print(f"{side:20} {1e3 * np.median(each):7.1f} ms a step {np.median(each) / ours:6.2f}x")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    serve(sys.argv[2]) if sys.argv[1] == "--serve" else main(sys.argv[1], "--xla" in sys.argv)
