"""A long run trains a first dense layer on a transposed copy of its weights."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cpu.devices import INSTRUCTION_SETS, cpu
from cpu.programs import binary, product
from crosstrain._runtime.arguments import Call
from crosstrain._selftest.cases.updates import OPTIMIZERS

STEPS = 18
RATE, BETA1, BETA2, EPSILON = 0.002, 0.9, 0.99, 1e-3
MOMENTS = dict(sgd=[], momentum=["first"], nesterov=["first"], adam=["first", "second"])


class Layer:
    """y = tanh(x · weights + bias), trained on errors of y · mask. The mask gives them zeros."""

    def __init__(self, batch=32, inputs=600, units=72, optimizer="adam", **more):
        self.batch, self.inputs, self.units, self.optimizer = batch, inputs, units, optimizer
        self.picks, self.decay = more.pop("picks", True), more.pop("decay", 0.0)
        random = np.random.default_rng(0)
        x = random.standard_normal((batch * STEPS, inputs))
        floats = dict(
            x=np.where(random.random(x.shape) < more.pop("input_density", 1), x, 0),
            mask=random.random((batch, units)) < more.pop("density", 0.25),
            y=np.zeros((batch, units)),
            errors=np.zeros((batch, units)),
            spare=np.zeros((inputs, units)),
            rate=[RATE],
        )
        for prefix, shape in [("", (inputs, units)), ("bias_", (units,))]:
            floats[prefix + "value"] = random.standard_normal(shape) * inputs**-0.5
            floats[prefix + "first"] = random.standard_normal(shape) * 1e-3
            floats[prefix + "second"] = random.uniform(0.5, 1, shape)
        assert not more
        self.start = {name: np.array(values, np.float32) for name, values in floats.items()}
        integers = dict(order=random.permutation(len(x)), cursor=[0], steps=[0])
        self.start.update({name: np.array(values, np.int32) for name, values in integers.items()})

    def calls(self):
        batch, inputs, units = self.batch, self.inputs, self.units
        epilogue = dict(bias="bias_value", activation="tanh")
        forward = product("x", "value", "y", batch, units, inputs, epilogue=epilogue)
        rule = dict(optimizer=self.optimizer, learning_rate="rate", steps_done="steps")
        rule.update(beta1=BETA1, beta2=BETA2, one_minus_beta1=1 - BETA1, one_minus_beta2=1 - BETA2)
        rule.update(epsilon=EPSILON, weight_decay=self.decay)
        fields = dict(update=rule, column_sums="bias_value")
        for name in MOMENTS[self.optimizer]:
            fields.update({f"{name}_moment": name, f"bias_{name}_moment": f"bias_{name}"})
        update = product("x", "errors", "value", inputs, units, batch, "a", **fields)
        for call, axis in [(forward, "row"), (update, "column")] if self.picks else []:
            call.fields["a_picks"] = dict(order="order", cursor="cursor", axis=axis)
        counters = [dict(value="cursor", increment=batch), dict(value="steps", increment=1)]
        tally = Call("tally", dict(counter_count=2, counters=counters))
        return [forward, binary("multiply", "y", "mask", "errors", batch, units), update, tally]

    def train(self, device, at_once, more_calls=()):
        """Returns every array afterwards, and how many steps ran on a copy."""
        buffers = {name: device.copy_of(values) for name, values in self.start.items()}
        program = device.compile([*self.calls(), *more_calls], lambda name: buffers[name].address)
        for _ in range(STEPS // at_once):
            program.run(at_once)
        arrays = {name: buffers[name].read(a.shape, a.dtype) for name, a in self.start.items()}
        return arrays, int(program.describe()["steps_on_copies"])

    def in_float64(self):
        state = {name: values.astype(np.float64) for name, values in self.start.items()}
        for step, rows in enumerate(self.start["order"].reshape(STEPS, -1), 1):
            x = state["x"][rows if self.picks else slice(self.batch)]
            state["y"] = np.tanh(x @ state["value"] + state["bias_value"])
            errors = state["errors"] = state["y"] * state["mask"]
            for prefix, gradient in [("", x.T @ errors), ("bias_", errors.sum(0))]:
                value, first, second = (state[prefix + n] for n in ("value", "first", "second"))
                value *= 1 - RATE * self.decay
                if self.optimizer == "sgd":
                    value -= RATE * gradient
                elif self.optimizer == "adam":
                    first[:] = BETA1 * first + (1 - BETA1) * gradient
                    second[:] = BETA2 * second + (1 - BETA2) * gradient**2
                    size = RATE * np.sqrt(1 - BETA2**step) / (1 - BETA1**step)
                    value -= size * first / (np.sqrt(second) + EPSILON)
                else:
                    first[:] = BETA1 * first - RATE * gradient
                    ahead = BETA1 * first - RATE * gradient
                    value += ahead if self.optimizer == "nesterov" else first
        return {name: values for name, values in state.items() if name not in ("cursor", "steps")}


def copied_steps(layer, device, more_calls=()):
    """Checks that one long run leaves the bits that single steps do."""
    expected, single_steps_on_copies = layer.train(device, 1, more_calls)
    arrays, steps_on_copies = layer.train(device, STEPS, more_calls)
    assert single_steps_on_copies == 0
    for name, values in arrays.items():
        np.testing.assert_array_equal(values, expected[name], f"{name} [{device}]")
    return steps_on_copies


LAYERS = {
    **{name: dict(optimizer=name, inputs=784, units=128) for name in OPTIMIZERS},
    "decay": dict(decay=0.5),
    "batch_in_place": dict(picks=False),
    "no_zeros": dict(density=1.0),
    "only_zeros": dict(density=0.0),
    "narrow_rest": dict(batch=64, inputs=1024, units=100, optimizer="momentum"),
    "ragged": dict(batch=61, inputs=701, units=77),
    "deep": dict(batch=16, inputs=2500, units=40),
    "many_tasks": dict(batch=32, inputs=2100, units=270),
}


@pytest.mark.parametrize("name", LAYERS)
def test_against_float64(name):
    layer = Layer(**LAYERS[name])
    expected = layer.in_float64()
    for instruction_set in INSTRUCTION_SETS:
        arrays, steps_on_copies = layer.train(cpu(2, instruction_set), STEPS)
        assert steps_on_copies == STEPS - 1, instruction_set
        for field, values in expected.items():
            limit = 2e-5 * max(np.abs(values).max(), 1e-3)
            np.testing.assert_allclose(arrays[field], values, rtol=0, atol=limit, err_msg=field)


@pytest.mark.parametrize("name", LAYERS)
def test_the_length_of_a_run_changes_no_bit(name):
    layer = Layer(**LAYERS[name])
    for instruction_set in INSTRUCTION_SETS:
        assert copied_steps(layer, cpu(1, instruction_set, 256)) == STEPS - 1
        copied_steps(layer, cpu(3, instruction_set))


@pytest.mark.parametrize("planted", [np.nan, np.inf])
def test_zero_times_infinity_is_still_nan(planted):
    layer = Layer()
    layer.start["x"][layer.start["order"][-1], 5] = planted
    assert copied_steps(layer, cpu(2)) == STEPS - 1
    assert np.isnan(layer.train(cpu(2), STEPS)[0]["value"][5]).all()


@pytest.mark.parametrize(
    "call",
    [
        binary("add", "value", "spare", "spare", 1, 8),
        binary("add", "second", "spare", "spare", 600, 72),
        binary("multiply", "first", "first", "first", 600, 72),
        product("errors", "value", "spare", 32, 600, 72, "b"),
        product("value", "value", "spare", 32, 72, 600),
        product("x", "value", "spare", 32, 72, 600, epilogue=dict(addend="first")),
        product("x", "value", "spare", 32, 144, 300),
    ],
    ids=["read", "moment", "written", "input_gradient", "as_a", "as_addend", "reshaped"],
)
def test_any_other_use_keeps_the_originals(call):
    assert copied_steps(Layer(), cpu(2), [call]) == 0


def test_a_second_forward_product_shares_the_copy():
    again = product("x", "value", "spare", 64, 72, 600, epilogue=dict(activation="relu"))
    assert copied_steps(Layer(), cpu(2), [again]) == STEPS - 1


@pytest.mark.parametrize(
    "layer", [dict(input_density=0.1), dict(density=1.0, optimizer="sgd"), dict(batch=96)]
)
def test_sparse_inputs_dense_descent_and_large_batches_keep_the_originals(layer):
    assert copied_steps(Layer(inputs=784, units=128, **layer), cpu(2)) == 0


@settings(max_examples=60)
@given(
    batch=st.sampled_from([16, 32, 48, 64]) | st.integers(7, 64),
    inputs=st.integers(64, 1300),
    units=st.integers(16, 200),
    optimizer=st.sampled_from(["adam", *OPTIMIZERS]),
    density=st.sampled_from([0.05, 0.3, 1.0]),
    decay=st.sampled_from([0.0, 0.1]),
    picks=st.booleans(),
    threads=st.integers(1, 5),
    cache_kib=st.sampled_from([16, 256, 1024]),
)
def test_any_layer(threads, cache_kib, **shape):
    layer = Layer(**shape)
    for instruction_set in INSTRUCTION_SETS:
        copied_steps(layer, cpu(threads, instruction_set, cache_kib))
