"""Weights, masks and fillers. A step that does not count must be as good as one that is absent."""

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import graph, layers, losses, metrics, ops
from graph.checking import assert_close
from keras_api.test_losses import LOSSES
from keras_api.test_metrics import METRICS
from keras_api.twins import running_on

RANDOM = np.random.default_rng(0)
# As many steps as samples, so that weights along the wrong axis would still broadcast.
X = RANDOM.standard_normal((4, 4, 4)).astype(np.float32)
TAGS = RANDOM.integers(0, 4, (4, 4))
BITS = (TAGS > 1).astype(np.float32)
REAL = np.array([[1, 1, 1, 0], [1, 0, 0, 0], [1, 1, 1, 1], [1, 1, 0, 0]], bool)
SIGMOID = 1 / (1 + np.exp(-X.astype(float)))
SOFTMAX = np.exp(X.astype(float)) / np.exp(X.astype(float)).sum(-1, keepdims=True)
ENTROPIES = -np.log(np.take_along_axis(SOFTMAX, TAGS[..., None], -1)[..., 0])
BIT_ENTROPIES = -np.log(np.where(BITS, SIGMOID[..., 0], 1 - SIGMOID[..., 0]))


def masked(array, mask=REAL):
    tensor = ops.convert_to_tensor(array)
    tensor._keras_mask = ops.convert_to_tensor(mask)
    return tensor


def fixed_model(loss, activation="softmax", units=4, then=(), masks=False, **arguments):
    """Its logits are its first inputs."""
    dense = layers.Dense(units, activation, kernel_initializer="identity")
    first = [layers.Masking()] if masks else []
    model = keras.Sequential([keras.Input((4, 4)), *first, dense, *then])
    model.compile(keras.optimizers.SGD(0.0), loss, **arguments)
    return model


def filled(y, filler):
    return np.where(REAL.reshape(REAL.shape + (1,) * (y.ndim - 2)), y, filler)


class Batches(keras.utils.PyDataset):
    def __init__(self, *arrays):
        self.arrays = arrays

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return tuple(array[2 * index : 2 * index + 2] for array in self.arrays)


@pytest.mark.parametrize(
    ("loss", "activation", "units", "then", "y"),
    [
        ("sparse_categorical_crossentropy", "softmax", 4, [], TAGS),
        ("sparse_categorical_crossentropy", "softmax", 4, [], TAGS[..., None]),
        ("categorical_crossentropy", "softmax", 4, [], np.eye(4)[TAGS]),
        ("crossentropy", "softmax", 4, [], TAGS),
        ("crossentropy", "softmax", 4, [], np.eye(4)[TAGS]),
        (lambda y, p: losses.sparse_categorical_crossentropy(y, p), "softmax", 4, [], TAGS),
        ("binary_crossentropy", "sigmoid", 1, [], BITS),
        ("binary_crossentropy", "sigmoid", 1, [], BITS[..., None] > 0),
        ("binary_crossentropy", "sigmoid", 1, [layers.Flatten()], BITS),
    ],
)
def test_class_weight_weights_each_step(loss, activation, units, then, y):
    model, weights = fixed_model(loss, activation, units, then), {0: 0.5, 1: 7.0}
    labels, values = (TAGS, ENTROPIES) if units > 1 else (BITS.astype(int), BIT_ENTROPIES)
    options = dict(class_weight=weights, verbose=0)
    found = [
        *model.fit(X, y, batch_size=3, **options).history["loss"],
        *model.fit(Batches(X, y), **options).history["loss"],
        *model.fit(iter(Batches(X, y)), **options).history["loss"],
        model.train_on_batch(X, y, class_weight=weights),
    ]
    np.testing.assert_allclose(found, np.mean(values * np.array([0.5, 7, 1, 1])[labels]), rtol=1e-5)


def test_class_weight_with_fillers():
    weights, expected = {1: 7.0}, (ENTROPIES * np.where(TAGS == 1, 7, 1))[REAL]
    ignoring = fixed_model(losses.SparseCategoricalCrossentropy(ignore_class=255))
    masking = fixed_model("sparse_categorical_crossentropy", masks=True)
    found = [
        ignoring.train_on_batch(X, filled(TAGS, 255), class_weight=weights),
        masking.train_on_batch(filled(X, 0), filled(TAGS, -1), class_weight=weights),
        masking.train_on_batch(X, filled(TAGS, -1), class_weight=weights | {-1: 0}) / REAL.mean(),
    ]
    np.testing.assert_allclose(found, expected.mean(), rtol=1e-5)


def test_class_weight_in_a_subclass_with_channels_first():
    class Pixels(keras.Model):
        def call(self, x):
            return ops.swapaxes(ops.softmax(self.dense(x)), 1, 2)

    model = Pixels()
    model.dense = layers.Dense(4, kernel_initializer="identity")
    model.compile(keras.optimizers.SGD(0.0), losses.CategoricalCrossentropy(axis=1))
    y = np.moveaxis(np.eye(4)[TAGS], -1, 1)
    expected = np.mean(ENTROPIES * np.where(TAGS == 1, 7, 1))
    assert model.train_on_batch(X, y, class_weight={1: 7}) == pytest.approx(expected, 1e-5)


def as_steps(array):
    return np.resize(array, (4, 4, *array.shape[1:]))


def fillers_for(y):
    return (-1, 255, -100) if y.dtype.kind == "i" else (255.0, -100.0, np.nan)


@pytest.mark.parametrize("row", LOSSES, ids=lambda row: row[0])
def test_a_loss_leaves_out_masked_steps_and_their_fillers(row):
    name, arguments, y_true, y_pred = *row[:2], as_steps(row[2]), as_steps(row[3])
    loss = getattr(losses, name)(**arguments | ({"axis": -1} if "axis" in arguments else {}))
    logits, alone = graph.Variable(y_pred), graph.Variable(y_pred[REAL])
    expected = ops.sum(loss(y_true[REAL], alone))
    gradient = np.zeros(y_pred.shape)
    gradient[REAL] = graph.gradients(expected, alone).numpy()
    for filler in fillers_for(y_true):
        value = ops.sum(loss(filled(y_true, filler), masked(ops.negative(-logits))))
        assert_close(value.numpy(), expected.numpy())
        assert_close(graph.gradients(value, logits).numpy(), gradient)
    weighted = loss(filled(y_true, filler), y_pred, REAL)
    assert_close(weighted.numpy(), loss(y_true, y_pred, REAL).numpy())


@pytest.mark.parametrize("row", [r for r in METRICS if len(r) == 4], ids=lambda row: row[0])
def test_a_metric_leaves_out_masked_steps_and_their_fillers(row):
    name, arguments, y_true, y_pred = row
    takes_rows = name in ("R2Score", "F1Score", "FBetaScore") or arguments.get("multi_label")
    real = REAL.ravel() if takes_rows else REAL
    y_true, y_pred = (np.resize(y, real.shape + y.shape[1:]) for y in (y_true, y_pred))

    def measure(*arrays):
        return getattr(metrics, name)(**arguments)(*arrays).numpy()

    expected, spoilt = measure(y_true[real], y_pred[real]), y_true.copy()
    for filler in fillers_for(y_true)[1:]:
        spoilt[~real] = filler
        assert_close(measure(spoilt, masked(y_pred, real)), expected)
        assert_close(measure(spoilt, y_pred, real), expected)


def absolute_error(y_true, y_pred):
    return ops.mean(ops.abs(y_true - y_pred), axis=-1)


@pytest.mark.parametrize("loss", ["mae", absolute_error])
@pytest.mark.parametrize("shape", [(4, 4), (4, 4, 1)])
def test_steps_of_one_unit_are_weighted_one_by_one(loss, shape):
    errors, weights = np.abs(X[..., 0] - BITS), RANDOM.uniform(0, 2, (4, 4))
    model = fixed_model(loss, None, 1, masks=True, metrics=["mae"], weighted_metrics=["mae"])
    y = filled(BITS, np.nan).reshape(shape)
    history = model.fit(filled(X, 0), y, sample_weight=weights, verbose=0).history
    expected = [(errors * weights)[REAL].mean(), errors[REAL].mean()]
    expected.append(np.average(errors[REAL], weights=weights[REAL]))
    assert_close(
        np.ravel([history[name] for name in ("loss", "mae", "weighted_mae")]), np.array(expected)
    )
    assert np.isfinite(model.get_weights()[0]).all()


def test_a_weight_for_each_sequence_is_counted_for_each_step():
    weights, loss = np.array([1.0, 2, 0, 5]), losses.MeanSquaredError("mean_with_sample_weight")
    assert_close(loss(0 * X, X, weights).numpy(), np.average((X**2).mean((1, 2)), weights=weights))


@pytest.mark.parametrize("axis", [None, (1, 2)])
def test_dice_has_the_weights_inside_its_sums(axis):
    y, weights = np.eye(4)[TAGS], RANDOM.uniform(0, 2, (4, 4, 1))
    overlap, both = ((weights * x).sum(axis) for x in (y * SOFTMAX, y + SOFTMAX))
    expected = np.mean((1 - 2 * overlap / both) * weights.mean(axis))
    assert_close(losses.Dice(axis=axis)(y, SOFTMAX, weights[..., 0]).numpy(), expected)


def test_a_loss_as_a_weighted_metric_feels_the_weights():
    weights = np.array([1.0, 2, 0, 5])
    found = metrics.get(losses.MeanSquaredError())(0 * X, X, weights)
    assert_close(found.numpy(), np.average((X**2).mean((1, 2)), weights=weights))


def test_a_loss_that_finds_the_fillers_itself_still_sees_them():
    def count(y_true, y_pred):
        return ops.sum(ops.cast(y_true == -100, "float32"))

    assert float(losses.get(count)(filled(TAGS, -100), masked(SOFTMAX))) == (~REAL).sum()


@pytest.mark.parametrize("filler", [-1, 255, -100.0, np.nan])
@pytest.mark.parametrize("masks", [False, True])
def test_fillers_are_left_out_of_fit(filler, masks, device):
    with running_on(device):
        model = fixed_model(
            "sparse_categorical_crossentropy",
            masks=masks,
            metrics=["accuracy", "sparse_categorical_crossentropy"],
            weighted_metrics=[metrics.SparseTopKCategoricalAccuracy(1)],
        )
        data = filled(X, 0), filled(TAGS, filler), None if masks else REAL
        logs = model.fit(*data[:2], sample_weight=data[2], validation_data=data, verbose=0).history
    accuracy, entropy = (X.argmax(-1) == TAGS)[REAL].mean(), ENTROPIES[REAL].mean()
    for name, values in logs.items():
        share = REAL.mean() if name.endswith("loss") and not masks else 1
        assert values == pytest.approx([accuracy if "accuracy" in name else entropy * share], 1e-5)


def test_a_real_label_of_weight_zero_counts_in_a_plain_metric():
    model = fixed_model("sparse_categorical_crossentropy", metrics=["accuracy"])
    assert model.test_on_batch(X, TAGS, REAL)[1] == (X.argmax(-1) == TAGS).mean()


def test_accuracy_shares_the_kernel_of_a_masked_loss():
    model = fixed_model("sparse_categorical_crossentropy", masks=True, metrics=["accuracy"])
    with model._first_batch("test", X, TAGS, 4) as (runner, block):
        steps = runner.compiled(block.fields, 4).plan.schedule.calls
    assert [step.kernel for step in steps].count("cross_entropy") == 1
    assert not any(step.kernel == "reduce" and step.args.op == "argmax" for step in steps)


@pytest.mark.parametrize("way", ["mask", "weights", "ignore_class", "all"])
@pytest.mark.parametrize("label", [4, -2, 0.5])
def test_a_bad_label_that_counts_is_named_before_training(way, label):
    ignored = -1 if way in ("ignore_class", "all") else None
    if ignored and label == 0.5:
        label = 7.0
    loss = losses.SparseCategoricalCrossentropy(ignore_class=ignored)
    model, y = fixed_model(loss, masks=way in ("mask", "all")), filled(TAGS, -1).astype(type(label))
    y[3, 1] = label
    weights = REAL if way in ("weights", "all") else None
    with pytest.raises(ValueError, match=f"got {label} in sample 3.*ignore_class"):
        model.fit(filled(X, 0), y, sample_weight=weights, batch_size=3, verbose=0)
    assert int(model.optimizer.iterations) == 0


def nested_model(**arguments):
    inputs = keras.Input((4, 4))
    a, b, c = (layers.Rescaling(scale, name=f"times_{scale}")(inputs) for scale in (1, 2, 3))
    model = keras.Model(inputs, {"pair": [a, b], "last": c})
    model.compile(**arguments)
    return model


def test_nested_outputs_take_nested_losses_and_weights():
    model = nested_model(
        loss={"pair": (["mse"], "mae"), "last": [["mse"]]},
        loss_weights={"pair": [[0.5], 2]},
        weighted_metrics={"pair": [None, ["mse"]]},
    )
    y, weights = {"pair": (0 * X, 0 * X), "last": [0 * X]}, np.array([1.0, 2, 0, 5])
    found = model.evaluate(X, y, sample_weight={"pair": weights}, verbose=0, return_dict=True)
    squares, sizes = (X**2).mean((1, 2)), np.abs(X).mean((1, 2))
    expected = np.mean(weights * (0.5 * squares + 4 * sizes) + 9 * squares)
    assert found["loss"] == pytest.approx(expected, 1e-5)
    assert found["times_2_mse"] == pytest.approx(np.average(4 * squares, weights=weights), 1e-5)


@pytest.mark.parametrize("loss", [["mse"], [["mse"]], {"only": ["mse"]}])
def test_a_list_of_one_loss_survives_saving(loss, tmp_path):
    model = keras.Sequential([keras.Input((4, 4)), layers.Identity(name="only")])
    model.compile(loss=loss, loss_weights={"only": [2.0]})
    model.save(tmp_path / "model.safetensors")
    found = keras.models.load_model(tmp_path / "model.safetensors").evaluate(X, 0 * X, verbose=0)
    assert found == pytest.approx(2 * np.mean(X**2), 1e-5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: losses.get(lambda y, p: ops.mean(p))(X, X, [1, 2, 3, 4]), "no effect"),
        (lambda: losses.CategoricalCrossentropy()(X[0], SOFTMAX[0], REAL), "no effect"),
        (lambda: metrics.Precision()(BITS[0], SIGMOID[0, 0], REAL), "expected sample weights"),
        (lambda: fixed_model(["mse", "mae"]).evaluate(X, X), "one entry for each"),
        (
            lambda: fixed_model("bce", "sigmoid").fit(X, X > 0, class_weight={2: 3}),
            "class_weight needs one class in each row",
        ),
    ],
)
def test_weights_that_cannot_apply_are_refused(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


@pytest.mark.parametrize("row", LOSSES, ids=lambda row: row[0])
def test_the_loss_of_no_samples_is_finite(row):
    name, arguments, y_true, y_pred = row
    for weights in (None, np.ones(0)):
        value = getattr(losses, name)(**arguments)(y_true[:0], y_pred[:0], weights).numpy()
        assert value.sum() == 0 or (name in ("Dice", "Tversky") and value == 1)  # no overlap


@pytest.mark.parametrize("row", METRICS, ids=lambda row: row[0])
def test_no_samples_change_no_metric(row):
    metric = getattr(metrics, row[0])(**row[1])
    expected = metric(*row[2:]).numpy()
    np.testing.assert_array_equal(metric(*(y[:0] for y in row[2:])).numpy(), expected)


def test_the_activity_loss_of_no_samples_is_zero():
    layer = layers.Dense(2, activity_regularizer="l1")
    layer(X[:0])
    assert float(layer.losses[0]) == 0


def test_an_output_takes_several_losses_and_a_loss_several_outputs():
    def gap(_, y_pred):
        return ops.mean(y_pred["b"] - y_pred["a"], (1, 2))

    inputs = keras.Input((4, 4))
    model = keras.Model(inputs, {"a": layers.Identity()(inputs), "b": layers.Rescaling(3)(inputs)})
    model.compile(loss=[gap, {"a": ["mse", "mae"]}], loss_weights=[1, {"a": [2, 4]}])
    found = model.evaluate(X, {"a": 0 * X, "b": X}, verbose=0, return_dict=True)
    both, squared, absolute = 2 * X.mean(), np.mean(X**2), np.abs(X).mean()
    total = both + 2 * squared + 4 * absolute
    assert found == pytest.approx(dict(loss=total, a_b_loss=both, a_loss=squared + absolute), 1e-5)
