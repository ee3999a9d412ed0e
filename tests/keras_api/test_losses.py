import numpy as np
import pytest

import crosstrain
from crosstrain import graph, losses, ops
from graph.checking import assert_close, run
from keras_api.test_specialised import CASES as SPECIALISED
from keras_api.traced import in_real_keras
from keras_api.twins import assert_trains_alike

RANDOM = np.random.default_rng(0)


def floats(array):
    return np.asarray(array, np.float32)


LOGITS, VALUES = floats(RANDOM.standard_normal((2, 6, 3)))
LABELS = np.int32([0, 2, 1, 1, 0, 2])
ONE_HOT, BITS = floats(np.eye(3)[LABELS]), floats(RANDOM.integers(0, 2, (6, 3)))
SHARES, WEIGHTS = floats(RANDOM.uniform(0.05, 0.95, (6, 3))), floats(RANDOM.uniform(0, 2, 6))
STEPS, STEP_LABELS = (
    floats(RANDOM.standard_normal((2, 4, 3))),
    np.int32([[0, 2, 1, 1], [2, 2, 0, 1]]),
)
SMOOTH = dict(from_logits=True, label_smoothing=0.2)

# A class, its arguments, y_true and y_pred.
LOSSES = [
    ("MeanSquaredError", {}, VALUES, LOGITS),
    ("MeanSquaredError", {}, LABELS, LOGITS[:, :1]),
    ("MeanSquaredError", dict(reduction="sum"), VALUES, LOGITS),
    ("MeanSquaredError", dict(reduction=None), VALUES, LOGITS),
    ("MeanSquaredError", dict(reduction="mean_with_sample_weight"), VALUES, LOGITS),
    ("MeanAbsoluteError", {}, VALUES, LOGITS),
    ("MeanAbsolutePercentageError", {}, VALUES, LOGITS),
    ("MeanSquaredLogarithmicError", {}, VALUES, LOGITS),
    ("CosineSimilarity", {}, VALUES, LOGITS),
    ("Huber", dict(delta=0.7), VALUES, LOGITS),
    ("LogCosh", {}, VALUES, LOGITS * 20),
    ("Hinge", {}, BITS, LOGITS),
    ("SquaredHinge", {}, BITS * 2 - 1, LOGITS),
    ("CategoricalHinge", {}, ONE_HOT, LOGITS),
    ("KLDivergence", {}, ONE_HOT * 0.9, SHARES),
    ("Poisson", {}, BITS, SHARES),
    ("Dice", {}, BITS, SHARES),
    ("Tversky", dict(alpha=0.3, beta=0.8, axis=1), BITS, SHARES),
    ("BinaryCrossentropy", {}, BITS, SHARES),
    ("BinaryCrossentropy", {}, LABELS % 2, SHARES[:, :1]),
    ("BinaryCrossentropy", SMOOTH, BITS, LOGITS * 30),
    ("BinaryFocalCrossentropy", dict(apply_class_balancing=True, gamma=1.5), BITS, SHARES),
    ("BinaryFocalCrossentropy", SMOOTH, BITS, LOGITS),
    ("CategoricalCrossentropy", {}, ONE_HOT, SHARES),
    ("CategoricalCrossentropy", SMOOTH, BITS, LOGITS),
    ("CategoricalFocalCrossentropy", SMOOTH | dict(alpha=[0.1, 0.5, 0.9]), ONE_HOT, LOGITS),
    ("SparseCategoricalCrossentropy", {}, LABELS, SHARES),
    ("SparseCategoricalCrossentropy", dict(from_logits=True), LABELS[:, None], LOGITS),
    ("SparseCategoricalCrossentropy", SMOOTH | dict(ignore_class=-1), LABELS - 1, LOGITS),
]


def case(name, arguments, y_true, y_pred, weights=WEIGHTS):
    """The loss without weights, and with them."""

    def function(keras, y_pred):
        loss = getattr(keras.losses, name)(**arguments)
        return keras.ops.stack([loss(y_true, y_pred), loss(y_true, y_pred, weights)])

    return function, [y_pred]


CASES = {f"{number} {row[0]}": case(*row) for number, row in enumerate(LOSSES)}
# Keras's Dice of the whole batch feels only the mean of the weights.
CASES["16 Dice"] = case(*LOSSES[16], np.full(6, 0.7, np.float32))
CASES["one weight"] = case(*LOSSES[0], 0.5)
CASES["a weight for each step"] = case(
    "SparseCategoricalCrossentropy", dict(from_logits=True), STEP_LABELS, STEPS, STEPS[..., 0] ** 2
)


@pytest.fixture(scope="module")
def from_keras():
    return in_real_keras(CASES)


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient_match_keras(name, from_keras):
    function, arrays = CASES[name]
    found = run(lambda y_pred: function(crosstrain, y_pred), arrays)
    for actual, expected in zip(found, from_keras[name], strict=True):
        assert_close(actual, expected)


def test_every_loss_has_a_case():
    classes = {name for name in losses.__all__ if isinstance(getattr(losses, name), type)}
    others = {path.removeprefix("losses.") for path, *_ in SPECIALISED}
    assert classes - {row[0] for row in LOSSES} - others == {"Loss"}


def test_a_model_with_every_loss_trains_as_in_keras():
    rows = list({row[0]: row for row in reversed(LOSSES)}.values())

    def build(keras):
        inputs = keras.Input((3,))
        hidden = keras.layers.Dense(3, activation="tanh")(inputs)
        head = keras.layers.Dense(3)(hidden)
        outputs = [
            keras.layers.Activation("sigmoid" if row[3] is SHARES else "linear", name=row[0])(head)
            for row in rows
        ]
        model = keras.Model(inputs, outputs)
        objects = [getattr(keras.losses, name)(**arguments) for name, arguments, *_ in rows]
        model.compile(keras.optimizers.SGD(1e-3), objects)
        return model

    assert_trains_alike(build, LOGITS, [row[2] for row in rows], predicts=False, batch_size=3)


@pytest.mark.parametrize("row", LOSSES, ids=lambda row: row[0])
def test_config_round_trip(row):
    name, arguments, y_true, y_pred = row
    loss = getattr(losses, name)(**arguments)
    copy = losses.deserialize(losses.serialize(loss))
    assert (type(copy), copy.name) == (type(loss), loss.name)
    np.testing.assert_array_equal(copy(y_true, y_pred), loss(y_true, y_pred))


@pytest.mark.parametrize(
    ("loss", "activation", "y_true", "gradient"),
    [
        ("sparse_categorical_crossentropy", ops.softmax, [[1]], [1, -1]),
        ("categorical_crossentropy", ops.softmax, [[[0.0, 1.0]]], [1, -1]),
        ("binary_crossentropy", ops.sigmoid, [[[0.0, 1.0]]], [0.5, -0.5]),
    ],
)
def test_saturated_outputs_keep_their_gradient(loss, activation, y_true, gradient, device):
    def function(logits):
        return losses.get(loss)(y_true, ops.reshape(activation(logits), (1, 1, 2)))

    logits = graph.Variable([[1e4, -1e4]])
    value = function(logits)
    assert float(value) == 1e4 * sum(map(abs, gradient))
    assert graph.gradients(value, logits).numpy().tolist() == [gradient]
    assert np.isnan(run(function, [floats([[np.nan, 0]])], device)[0])


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_classes_may_lie_along_any_axis(axis):
    shares = ops.softmax(np.moveaxis(STEPS, -1, axis) * 100, axis)
    value = losses.sparse_categorical_crossentropy(STEP_LABELS, shares, axis=axis)
    logits = STEPS.astype(float) * 100
    own = np.take_along_axis(logits, STEP_LABELS[..., None], -1)[..., 0]
    assert_close(value.numpy(), np.log(np.exp(logits).sum(-1)) - own)


def test_a_confident_right_answer_has_a_small_loss_with_all_its_digits():
    value = losses.binary_crossentropy([[1.0]], [[20.0]], from_logits=True)
    np.testing.assert_allclose(value, [np.log1p(np.exp(-20))], rtol=1e-5)


def test_from_logits_after_a_softmax_warns_and_is_not_applied_twice():
    with pytest.warns(UserWarning, match="from_logits=True"):
        value = losses.categorical_crossentropy(ONE_HOT, ops.softmax(LOGITS), from_logits=True)
    exponentials = np.exp(LOGITS.astype(float))
    assert_close(value.numpy(), -np.log((exponentials * ONE_HOT).sum(1) / exponentials.sum(1)))


def test_masked_steps_count_neither_in_the_sum_nor_in_the_divisor():
    mask, weights = np.array([[1, 1, 0, 0], [1, 0, 1, 0]], bool), np.array([2.0, 0.5])
    y_pred = ops.convert_to_tensor(STEPS)
    y_pred._keras_mask = ops.convert_to_tensor(mask)
    errors, loss = (STEPS.astype(float) ** 2).mean(-1), losses.MeanSquaredError()
    assert_close(loss(0 * STEPS, y_pred).numpy(), errors[mask].mean())
    assert_close(loss(0 * STEPS, y_pred, weights).numpy(), (errors * weights[:, None])[mask].mean())
    y_pred._keras_mask = ops.zeros(mask.shape, "bool")
    assert float(loss(0 * STEPS, y_pred)) == 0


def test_functions_and_subclasses_train_as_in_keras():
    def build(keras):
        class Pinball(keras.losses.Loss):
            def __init__(self, quantile):
                super().__init__(name="pinball")
                self.quantile = quantile

            def call(self, y_true, y_pred):
                error = y_true - y_pred
                return keras.ops.maximum(self.quantile * error, (self.quantile - 1) * error)

        def quartic(y_true, y_pred):
            return keras.ops.mean((y_true - y_pred) ** 4, axis=-1)

        inputs = keras.Input((3,))
        model = keras.Model(inputs, [keras.layers.Dense(n)(inputs) for n in (3, 1, 3)])
        model.compile("sgd", [Pinball(0.8), quartic, "crossentropy"], loss_weights=[1, 0.1, 0.0])
        return model

    assert_trains_alike(build, LOGITS, [VALUES, LABELS, LABELS], predicts=False, batch_size=3)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: losses.get("mse")(LABELS, LOGITS), r"\(6, 3\), got \(6,\).*sparse_categorical"),
        (lambda: losses.get("mse")(LABELS[:3], LOGITS[:3]), r"\(3, 3\), got \(3,\)"),
        (lambda: losses.get("mae")(VALUES[:, :1], LOGITS), r"got \(6, 1\)"),
        (lambda: losses.categorical_crossentropy(LABELS, SHARES), "use sparse_categorical"),
        (lambda: losses.binary_crossentropy(ONE_HOT, SHARES[:, :1]), "End the model in 3 units"),
        (lambda: losses.sparse_categorical_crossentropy(ONE_HOT, SHARES), "use categorical_cross"),
        (lambda: losses.categorical_crossentropy(BITS[:, 0], SHARES[:, :1]), "use binary_cross"),
        (lambda: losses.sparse_categorical_crossentropy(LABELS + 1, SHARES).numpy(), "0 to 2"),
        (lambda: losses.get("mse")(VALUES, LOGITS, WEIGHTS[:4]), r"weights.*got shape \(4,\)"),
        (lambda: losses.get("mean_square_error"), "Did you mean 'mean_squared_error'"),
        (lambda: losses.get(3), "got 3"),
        (lambda: losses.get(lambda y_true, y_pred: None)(VALUES, LOGITS), "got None"),
        (lambda: losses.Huber(reduction="auto"), "reduction to be one of"),
        (lambda: losses.Huber(delta=0), "delta to be above 0"),
        (lambda: losses.Huber(dtype="int32"), "expected a float dtype"),
        (lambda: losses.Hinge(margin=2), "Hinge.*'margin'"),
        (lambda: losses.BinaryCrossentropy(label_smoothing=2)(BITS, SHARES), "from 0 to 1"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        mistake()
