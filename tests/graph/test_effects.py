"""A step's changes to variables, and the memory that plans use."""

import gc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosstrain._graph import ops
from crosstrain._graph.ops.autodiff import gradients
from crosstrain._graph.ops.updates import OptimizerStep
from crosstrain._graph.tensor import Placeholder
from crosstrain._graph.trace import trace
from crosstrain._graph.variable import Total, Variable
from crosstrain._plan.plan import Plan
from crosstrain._plan.workspace import Workspace
from crosstrain._runtime.dispatch import open_device
from graph.checking import assert_close

RANDOM = np.random.default_rng(0)
FORMULAS = [
    lambda a, b: b,
    lambda a, b: b.T,
    lambda a, b: a + b,
    lambda a, b: a.T - b,
    lambda a, b: a[::-1] * 2,
    lambda a, b: a @ b,
    lambda a, b: b @ b + a,
    lambda a, b: a - a[0],
]
CHOICES = st.tuples(st.sampled_from(FORMULAS), st.integers(0, 2), st.integers(0, 2))


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def kernels(plan):
    return [step.kernel for step in plan.schedule.calls]


@given(st.lists(CHOICES, min_size=4, max_size=4))
def test_assignments_and_outputs_read_old_values(choices):
    arrays = np.random.default_rng(1).standard_normal((3, 20, 20)).astype(np.float32)
    variables = [Variable(array) for array in arrays]
    with trace() as effects:
        old = [ops.as_tensor(variable) for variable in variables]
        output, *values = (formula(old[a], old[b]) for formula, a, b in choices)
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
    (result,) = Plan([output], effects)()
    for actual, (formula, a, b) in zip([result, *variables], choices, strict=True):
        assert_close(np.asarray(actual), formula(*arrays[[a, b]].astype(np.float64)))


def test_an_assignment_is_one_call_in_place():
    variable = Variable(normal(9))
    with trace() as effects:
        variable.assign_sub(variable * variable)
    assert kernels(Plan([], effects)) == ["elementwise"]


def test_a_trace_reads_what_it_assigned(device):
    counter, doubled = Variable(5), Variable(1.0)
    with trace() as effects:
        counter.assign_add(1)
        doubled.assign(doubled * 2)
        doubled.assign(doubled + counter)
        counter.assign_add(-3)
    plan = Plan([], effects, Workspace(device))
    plan()
    plan()
    assert (counter.numpy(), doubled.numpy()) == (1, (1 * 2 + 6) * 2 + 4)


@pytest.mark.parametrize("size", [7, 5000])
def test_totals_are_float64(size, device):
    values, total, many = normal(size, 1), Total(), [Total() for _ in range(9)]
    total.assign(2.0**40)
    with trace() as effects:
        total.add(ops.mean(values) * 3.0)
        total.add(ops.full((2, 2), 0.25))
        for each in many:
            each.add(values)
    Plan([], effects, Workspace(device))()
    assert total.numpy() - 2.0**40 == pytest.approx(3 * values.mean(dtype=float) + 1, abs=1e-3)
    assert_close(np.array(many), np.full(9, values.sum(dtype=float)))


@pytest.mark.parametrize("shared", [False, True])
def test_an_update_waits_for_every_reader_of_the_old_weights(shared, device):
    x, first, second, bias = normal(6, 4), normal(4, 4), normal(4, 4), normal(4)
    variables = [Variable(array) for array in (first, second, bias)]
    w, v, b = variables

    def slopes():
        loss = ops.sum(ops.tanh(ops.tanh(x @ w + b) @ (w if shared else v)) + x @ (w @ v))
        return zip(variables, gradients(loss, variables), strict=True)

    expected = [variable.numpy() - 0.5 * gradient.numpy() for variable, gradient in slopes()]
    with trace() as effects:
        old = ops.as_tensor(w)
        for variable, gradient in slopes():
            OptimizerStep("sgd").apply(gradient, 0.5, 0, [variable])
    (late,) = Plan([old * 2], effects, Workspace(device))()
    assert_close(late, first * 2)
    for variable, wanted in zip(variables, expected, strict=True):
        assert_close(variable.numpy(), wanted)


def test_a_variable_follows_the_plan_that_runs(device):
    variable = Variable(np.arange(3.0))
    with trace() as effects:
        variable.assign(variable * 2)
    here, there = (Plan([], effects, Workspace(each)) for each in (device, open_device("cpu")))
    for plan in (here, there, here):
        plan()
    assert variable.numpy().tolist() == [0, 8, 16]


def test_plans_share_an_arena_that_grows(device):
    workspace = Workspace(device)
    small, large = Placeholder((3,)), Placeholder((4000,))
    plans = [Plan([ops.sum(x * x)], workspace=workspace) for x in (small, large)]
    feeds = {small: np.ones(3, np.float32), large: np.ones(4000, np.float32)}
    assert [plans[index](feeds)[0] for index in (0, 1, 0)] == [3, 4000, 3]


def test_a_variable_gets_the_memory_of_one_that_was_dropped():
    workspace = Workspace(open_device("sim32", memory=str(3 << 20)))
    gc.disable()
    try:
        for value in (1, 2):
            variable = Variable(np.full(1 << 19, value, np.float32))
            variable.cycle = variable  # as between a model and its layers
            with trace():
                assert Plan([variable[0] + 1], workspace=workspace)() == [value + 1]
    finally:
        gc.enable()


def test_a_long_chain_reuses_two_buffers():
    y = x = Placeholder((64, 64))
    for _ in range(20):
        y = ops.relu(y @ x)
    plan = Plan([y])
    assert kernels(plan) == ["gemm"] * 20
    assert plan.schedule.arena_bytes == 3 * 64 * 64 * 4
    assert "64x64 by 64x64 + relu" in str(plan)


def test_a_bad_index_is_an_error_once(device):
    indices = Placeholder((2,), "int32")
    plan = Plan([ops.gather(np.arange(4.0), indices)], workspace=Workspace(device))
    for bad in (4, -1, 2**31 - 1):
        with pytest.raises(IndexError, match="expected indices from 0 to 3"):
            plan({indices: np.array([0, bad], np.int32)})
    assert plan({indices: np.array([3, 1], np.int32)})[0].tolist() == [3, 1]


def test_a_traced_value_cannot_steer_python():
    variable = Variable(1.0)
    with trace():
        for tensor in (Placeholder(()), variable, variable * 2):
            with pytest.raises(
                TypeError, match=r"not known while a function is traced.*ops\.where"
            ):
                bool(tensor > 0 if tensor is not variable else tensor)
        assert ops.sum(np.ones(3)) > 2


def test_saturation_stays_finite_and_nan_stays_nan(device):
    x, y = Placeholder((2, 3)), Placeholder((2,), "int32")
    outputs = [ops.sigmoid(x), ops.softmax(x), ops.relu(x), ops.tanh(x), ops.cross_entropy(x, y)]
    outputs += [ops.max(x, 1), gradients(outputs[-1], [x])[0]]
    values = np.array([[1e4, -1e4, 0], [np.nan, 0, 1]], np.float32)
    results = Plan(outputs, workspace=Workspace(device))({x: values, y: np.array([1, 1], np.int32)})
    assert results[4][0] == 2e4
    for result in results:
        assert np.isfinite(result[0]).all()
        assert np.isnan(result[1].flat[0])
