"""On a backend with only the required kernels, the planner composes the rest."""

import numpy as np
import pytest

from crosstrain._graph import ops
from crosstrain._graph.ops.autodiff import gradients
from crosstrain._graph.ops.flash_attention import Dropout
from crosstrain._graph.ops.indexing import Scatter
from crosstrain._graph.ops.recurrent import recurrent
from crosstrain._graph.ops.updates import OptimizerStep
from crosstrain._graph.tensor import Node, Op, Placeholder
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace
from crosstrain._runtime.dispatch import open_device


def family(kind):
    return [kind, *(each for child in kind.__subclasses__() for each in family(child))]


OPTIONAL = {kind.optional_kernel for kind in family(Op)} - {None}


def stepped(name, moments):
    def function(x, y):
        inputs = [x, ops.full((), 0.1), ops.full((), 3, "int32"), y, *[y * y] * moments]
        node = Node(OptimizerStep(name, 0.9, 0.99, 1e-3, 0.2), inputs)
        return sum(node.output(key) for key in range(1 + moments))

    return function


def attended(x, y, **options):
    x, y = (ops.reshape(each, (1, 3, 2, 9)) for each in (x, y))
    return ops.attention(x, y[:, :, :1], (x * y)[:, :, 1:], **options)


def recurred(cell, x, y, gates, **options):
    inputs, mask = (
        ops.reshape(x - 1, (2, 3, 9))[..., : 2 * gates],
        ops.as_tensor(np.tri(2, 3, 1) > 0),
    )
    outputs, last = recurrent(
        cell, inputs, y[:2, : 2 * gates] - 1, mask=mask, first_hidden=y[2:4, :2], **options
    )
    return outputs + last[:, None]


DROPOUT = Dropout(0.3, ops.full((), 5, "int32"), ops.full((), 1, "int32"))
FUNCTIONS = {
    "softmax": lambda x, y: ops.softmax(x * y),
    "layer_norm": lambda x, y: ops.layer_norm(x * y, 1e-3),
    "batch_norm": lambda x, y: sum(ops.batch_norm(x, y[0], y[1], 1e-3)),
    "labels": lambda x, y: ops.cross_entropy(x * y, np.arange(6)) + ops.hits(x, np.arange(6)),
    "targets": lambda x, y: ops.cross_entropy(x, y * y),
    "rms_norm": lambda x, y: ops.layer_norm(x, 1e-3, y[0], y[1], centres=False),
    "attention": lambda x, y: attended(x, y, causal=True, bias=y[0, :3]),
    "attention_with_dropout": lambda x, y: attended(x, y, mask=np.tri(3, k=-1), dropout=DROPOUT),
    "lstm": lambda x, y: recurred("lstm", x, y, 4, reverse=False, first_state=x[:2, :2]),
    "gru": lambda x, y: recurred("gru", x, y, 3, reverse=True, candidate_bias=y[5, :2]),
    "scatter": lambda x, y: Scatter(0)(x, y[:2], ops.as_tensor([4, 1])),
    **{name: stepped(name, n) for name, n in dict(sgd=0, momentum=1, nesterov=1, adam=2).items()},
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_kernel_and_its_twin_agree_to_the_second_derivative(name):
    x, y = Placeholder((6, 9)), Placeholder((6, 9))
    result = FUNCTIONS[name](x, y)
    first = gradients(ops.sin(result), [x, y])
    second = gradients(ops.square(first[0]), [x])
    arrays = np.random.default_rng(0).uniform(0.5, 2, (2, 6, 9)).astype(np.float32)
    bare = open_device("cpu", threads="1")
    bare.supports = lambda kernel, dtype="float32": kernel not in OPTIONAL
    plans = [Plan([result, *first, *second], workspace=Workspace(d)) for d in (None, bare)]
    assert [bool({c.kernel for c in p.schedule.calls} & OPTIONAL) for p in plans] == [True, False]
    for actual, expected in zip(
        *(plan({x: arrays[0], y: arrays[1]}) for plan in plans), strict=True
    ):
        np.testing.assert_allclose(
            actual, expected, rtol=0, atol=2e-5 * max(abs(expected).max(), 1)
        )
