"""Losses, normalisations and reductions at their edges, beside their twins in PyTorch.

Run this file, with PyTorch installed, to record its float64 results in fixtures/edges.npz.
"""

from pathlib import Path

import numpy as np

import crosstrain as keras
from crosstrain import layers, losses, ops

FIXTURE = Path(__file__).with_name("fixtures") / "edges.npz"
ROWS = np.float32(
    [
        [0, 0, 0, 0, 0, 0],
        [0.1, 0.1, 0.1, 0.1, 0.1, 0.1],
        [-12345.6, -12345.6, -12345.6, -12345.6, -12345.6, -12345.6],
        [0, 3, 0, -4, 0, 0],
        [2, 2, -1, -1, 0.5, 0],
        [20, -20, 20, -20, -20, -20],
        [-200, 200, -200, 200, 200, 200],
        [200, -200, -200, -200, -200, -200],
        [1, 0, 0, 0, 0, 0],
        [1.0001, 1e-4, -1e-4, 0, 0, 0],
        [1e10, -1e10, 3, 0, 1e-3, 0],
    ]
)
HOT = np.float32([1, 0, 0, 0, 0, 0])
TARGETS = np.broadcast_to(HOT, ROWS.shape)
MIXING = np.float32([0.5, -1, 2, 3, -0.25, 1])


def twins():
    """Each case as a function of a float64 tensor of rows."""
    import torch
    import torch.nn.functional as F

    y, mix = torch.tensor(TARGETS).double(), torch.tensor(MIXING).double()

    def focal(x, gamma):
        right = x * (2 * y - 1)
        return (-torch.exp(gamma * F.logsigmoid(-right)) * F.logsigmoid(right)).mean(1)

    def categorical_focal(x, gamma):
        p = x.softmax(1).clamp(1e-7, 1 - 1e-7)
        return (-0.25 * y * (1 - p) ** gamma * p.log()).sum(1)

    def overlap(x):
        return 1 - 2 * (y * x.relu()).sum(1) / ((y + x.relu()).sum(1) + 1e-7)

    def unit(x, order=2, epsilon=1e-7):
        return F.normalize(x, order, 1, epsilon)

    def of_scores(x):
        shares = x.relu() / x.relu().sum(1, True).clamp(min=1e-300)
        return -shares.clamp(1e-7, 1 - 1e-7)[:, 0].log()

    def shortfall(x):
        return (1 - (2 * y - 1) * x).clamp(min=0)

    return {
        "mse": lambda x: ((x - y) ** 2).mean(1),
        "mae": lambda x: (x - y).abs().mean(1),
        "mape": lambda x: 100 * ((x - y).abs() / y.clamp(min=1e-7)).mean(1),
        "msle": lambda x: ((x.clamp(min=1e-7).log1p() - y.clamp(min=1e-7).log1p()) ** 2).mean(1),
        "huber": lambda x: F.huber_loss(x, y, reduction="none").mean(1),
        "log_cosh": lambda x: (torch.logaddexp(x - y, y - x) - np.log(2)).mean(1),
        "cosine": lambda x: -(unit(x) * y).sum(1),
        "hinge": lambda x: shortfall(x).mean(1),
        "squared_hinge": lambda x: (shortfall(x) ** 2).mean(1),
        "poisson": lambda x: (x.relu() - y * (x.relu() + 1e-7).log()).mean(1),
        "kl": lambda x: F.kl_div(
            x.softmax(1).clamp(min=1e-7).log(), y.clamp(min=1e-7), reduction="none"
        ).sum(1),
        "dice": overlap,
        "tversky": overlap,
        "bce": lambda x: F.binary_cross_entropy_with_logits(x, y, reduction="none").mean(1),
        "cce": lambda x: F.cross_entropy(x, y, reduction="none"),
        "sparse_cce": lambda x: F.cross_entropy(x, y, reduction="none"),
        "cce_of_scores": of_scores,
        **{f"focal {g}": lambda x, g=g: focal(x, g) for g in GAMMAS},
        **{f"focal_of_logits {g}": lambda x, g=g: focal(x, g) for g in GAMMAS},
        **{f"categorical_focal {g}": lambda x, g=g: categorical_focal(x, g) for g in GAMMAS},
        **{f"norm {p}": lambda x, p=p: torch.linalg.vector_norm(x, p, 1) for p in ORDERS},
        **{f"normalize {p}": lambda x, p=p: unit(x, p) @ mix for p in (1, 2, 3)},
        "unit_normalization": lambda x: unit(x, 2, 1e-12) @ mix,
        "layer_normalization": lambda x: F.layer_norm(x, (6,), eps=1e-5) @ mix,
        "group_normalization": lambda x: F.layer_norm(x, (6,), eps=1e-5) @ mix,
        "batch_normalization": lambda x: F.layer_norm(x, (6,), eps=1e-5) @ mix,
        "rms_normalization": lambda x: F.rms_norm(x, (6,), eps=1e-5) @ mix,
        "std": lambda x: x.std(1, correction=0),
        "var": lambda x: x.var(1, correction=0),
        "max": lambda x: x.amax(1),
        "min": lambda x: x.amin(1),
        "prod": lambda x: x.prod(1),
        "cumprod": lambda x: x.cumprod(1).sum(1),
        "logsumexp": lambda x: x.logsumexp(1),
        "logaddexp": lambda x: torch.logaddexp(x[:, 0], x[:, 1]),
        "softmax": lambda x: x.softmax(1) @ mix,
        "log_softmax": lambda x: x.log_softmax(1) @ mix,
    }


def mixed(rows):
    return rows @ MIXING


def of(loss, activation=lambda x: x, **options):
    return lambda x: loss(TARGETS, activation(x), **options)


GAMMAS, ORDERS = (0, 0.5, 2), (0.5, 1, 2, 3, np.inf)
CASES = {
    "mse": of(losses.mean_squared_error),
    "mae": of(losses.mean_absolute_error),
    "mape": of(losses.mean_absolute_percentage_error),
    "msle": of(losses.mean_squared_logarithmic_error),
    "huber": of(losses.huber),
    "log_cosh": of(losses.log_cosh),
    "cosine": of(losses.cosine_similarity),
    "hinge": of(losses.hinge),
    "squared_hinge": of(losses.squared_hinge),
    "poisson": of(losses.poisson, ops.relu),
    "kl": of(losses.kl_divergence, ops.softmax),
    "dice": of(losses.dice, ops.relu, axis=1),
    "tversky": of(losses.tversky, ops.relu, axis=1),
    "bce": of(losses.binary_crossentropy, ops.sigmoid),
    "cce": of(losses.categorical_crossentropy, ops.softmax),
    "sparse_cce": lambda x: losses.sparse_categorical_crossentropy(
        TARGETS.argmax(1), ops.softmax(x)
    ),
    "cce_of_scores": of(losses.categorical_crossentropy, ops.relu),
    **{f"focal {g}": of(losses.binary_focal_crossentropy, ops.sigmoid, gamma=g) for g in GAMMAS},
    **{
        f"focal_of_logits {g}": of(losses.binary_focal_crossentropy, gamma=g, from_logits=True)
        for g in GAMMAS
    },
    **{
        f"categorical_focal {g}": of(losses.categorical_focal_crossentropy, ops.softmax, gamma=g)
        for g in GAMMAS
    },
    **{f"norm {p}": lambda x, p=p: ops.norm(x, p, 1) for p in ORDERS},
    **{f"normalize {p}": lambda x, p=p: mixed(ops.normalize(x, order=p)) for p in (1, 2, 3)},
    "unit_normalization": lambda x: mixed(layers.UnitNormalization()(x)),
    "layer_normalization": lambda x: mixed(layers.LayerNormalization(epsilon=1e-5)(x)),
    "group_normalization": lambda x: mixed(layers.GroupNormalization(1, epsilon=1e-5)(x)),
    "batch_normalization": lambda x: mixed(
        keras.layers.BatchNormalization(epsilon=1e-5)(x.T, training=True).T
    ),
    "rms_normalization": lambda x: mixed(ops.rms_normalization(x, epsilon=1e-5)),
    **{
        name: lambda x, name=name: getattr(ops, name)(x, 1)
        for name in ("std", "var", "max", "min", "prod", "logsumexp")
    },
    "cumprod": lambda x: ops.sum(ops.cumprod(x, 1), 1),
    "logaddexp": lambda x: ops.logaddexp(x[:, 0], x[:, 1]),
    "softmax": lambda x: mixed(ops.softmax(x)),
    "log_softmax": lambda x: mixed(ops.log_softmax(x)),
}


def record():
    import torch

    results = {}
    for name, twin in twins().items():
        x = torch.tensor(ROWS).double().requires_grad_()
        value = twin(x)
        value.sum().backward()
        results[name] = np.column_stack([value.detach(), x.grad])
    np.savez_compressed(FIXTURE, **results)


if __name__ == "__main__":
    record()
