"""Fits a 1024-100-10 ReLU network to random data by hand-written SGD: as a graph, and in NumPy."""

import argparse
import time

import numpy as np

from crosstrain import graph, ops

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=500)
options = parser.parse_args()

BATCH, INPUTS, HIDDEN, OUTPUTS, RATE = 64, 1024, 100, 10, 1e-6
random = np.random.default_rng(0)
shapes = (BATCH, INPUTS), (BATCH, OUTPUTS), (INPUTS, HIDDEN), (HIDDEN, OUTPUTS)
x_data, y_data, w1_first, w2_first = (random.standard_normal(s, np.float32) for s in shapes)


def build_graph():
    x, y = graph.placeholder((BATCH, INPUTS)), graph.placeholder((BATCH, OUTPUTS))
    w1, w2 = graph.Variable(w1_first), graph.Variable(w2_first)
    loss = ops.sum(ops.square(ops.relu(x @ w1) @ w2 - y))
    g1, g2 = graph.gradients(loss, [w1, w2])
    return graph.function([x, y], loss, updates={w1: w1 - RATE * g1, w2: w2 - RATE * g2})


def build_numpy():
    w1, w2 = w1_first.copy(), w2_first.copy()

    def step(x, y):
        hidden = np.maximum(x @ w1, 0)
        error = hidden @ w2 - y
        w1[...] -= x.T @ ((2 * RATE * error) @ w2.T * (hidden > 0))
        w2[...] -= hidden.T @ (2 * RATE * error)
        return np.square(error).sum()

    return step


losses = {}
print(f"{'':10} {'build':>9} {f'{options.steps} steps':>11} {'first loss':>11} {'last loss':>10}")
for name, build in (("crosstrain", build_graph), ("NumPy", build_numpy)):
    start = time.perf_counter()
    step = build()
    built = time.perf_counter()
    losses[name] = [step(x_data, y_data) for _ in range(options.steps)]
    done = time.perf_counter()
    print(
        f"{name:10} {1e3 * (built - start):6.1f} ms {1e3 * (done - built):8.1f} ms "
        f"{losses[name][0]:11.4g} {losses[name][-1]:10.4g}"
    )
