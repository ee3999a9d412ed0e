import numpy as np
import pytest

import crosstrain
from crosstrain import layers, metrics, ops
from crosstrain._keras.metrics import resolve
from graph.checking import assert_close
from keras_api.test_specialised import CASES as SPECIALISED
from keras_api.traced import in_real_keras
from keras_api.twins import assert_trains_alike, running_on

RANDOM = np.random.default_rng(0)
LOGITS, VALUES = RANDOM.standard_normal((2, 24, 4)).astype(np.float32)
LABELS, GUESSES = RANDOM.integers(0, 4, (2, 24)).astype(np.int32)
ONE_HOT, BITS = np.eye(4, dtype=np.float32)[LABELS], np.float32(VALUES + LOGITS > 0)
SHARES = 1 / (1 + np.exp(-LOGITS))
WEIGHTS = RANDOM.integers(0, 4, 24).astype(np.float32)  # whole, as Keras's IoU truncates them
STEPS, STEP_LABELS = LOGITS.reshape(12, 2, 4), LABELS.reshape(12, 2)

# A class, its arguments, and the arrays for update_state.
METRICS = [
    ("Mean", {}, VALUES),
    ("Sum", {}, STEPS),
    ("Accuracy", {}, LABELS, GUESSES),
    ("BinaryAccuracy", dict(threshold=0.6), BITS, SHARES),
    ("BinaryAccuracy", {}, LABELS % 2, SHARES[:, :1]),
    ("CategoricalAccuracy", {}, ONE_HOT, SHARES),
    ("SparseCategoricalAccuracy", {}, LABELS, SHARES),
    ("SparseCategoricalAccuracy", {}, STEP_LABELS[..., None] - 1, STEPS),
    ("TopKCategoricalAccuracy", dict(k=2), ONE_HOT, SHARES),
    ("SparseTopKCategoricalAccuracy", dict(k=3), LABELS, SHARES),
    ("CosineSimilarity", {}, BITS, SHARES),
    ("MeanSquaredError", {}, BITS, SHARES),
    ("RootMeanSquaredError", {}, BITS, SHARES),
    ("MeanAbsoluteError", {}, BITS, SHARES),
    ("MeanAbsolutePercentageError", {}, BITS, SHARES),
    ("MeanSquaredLogarithmicError", {}, BITS, SHARES),
    ("LogCoshError", {}, BITS, SHARES),
    ("Hinge", {}, BITS, SHARES),
    ("SquaredHinge", {}, BITS, SHARES),
    ("CategoricalHinge", {}, ONE_HOT, SHARES),
    ("KLDivergence", {}, ONE_HOT, SHARES),
    ("Poisson", {}, BITS, SHARES),
    ("BinaryCrossentropy", dict(label_smoothing=0.1), BITS, SHARES),
    ("CategoricalCrossentropy", {}, ONE_HOT, SHARES),
    ("SparseCategoricalCrossentropy", {}, LABELS, SHARES),
    ("SparseCategoricalCrossentropy", dict(from_logits=True), LABELS, LOGITS),
    ("R2Score", {}, BITS, SHARES),
    ("R2Score", dict(class_aggregation=None), VALUES, LOGITS),
    ("R2Score", dict(class_aggregation="variance_weighted_average"), VALUES, LOGITS),
    ("TruePositives", {}, BITS, SHARES),
    ("TrueNegatives", dict(thresholds=0.3), BITS, SHARES),
    ("FalsePositives", dict(thresholds=[0.7, 0.2]), BITS, SHARES),
    ("FalseNegatives", {}, BITS, SHARES),
    ("Precision", {}, BITS, SHARES),
    ("Precision", dict(top_k=2), BITS, LOGITS),
    ("Recall", dict(top_k=2, class_id=1, thresholds=0.6), BITS, SHARES),
    ("Recall", dict(thresholds=[0.3, 0.8]), LABELS % 2, SHARES[:, :1]),
    ("AUC", {}, BITS, SHARES),
    ("AUC", dict(curve="PR", from_logits=True, num_thresholds=20), BITS, LOGITS),
    ("AUC", dict(curve="PR", summation_method="minoring", thresholds=[0.6, 0.1]), BITS, SHARES),
    ("AUC", dict(summation_method="majoring", label_weights=[1, 2, 0, 3]), BITS, SHARES),
    ("AUC", dict(multi_label=True, label_weights=[1, 2, 0, 3]), BITS, SHARES),
    ("F1Score", dict(average="macro"), ONE_HOT, SHARES),
    ("F1Score", dict(threshold=0.5), BITS, SHARES),
    ("FBetaScore", dict(average="weighted", beta=2.0), ONE_HOT, SHARES),
    ("FBetaScore", dict(average="micro", beta=0.5, threshold=0.4), BITS, SHARES),
    ("IoU", dict(num_classes=4, target_class_ids=[1, 3], sparse_y_pred=False), LABELS, SHARES),
    ("MeanIoU", dict(num_classes=5, ignore_class=2), LABELS, GUESSES),
    ("BinaryIoU", dict(threshold=0.4), LABELS % 2, SHARES[:, :1]),
    ("OneHotIoU", dict(num_classes=4, target_class_ids=[0, 2]), ONE_HOT, SHARES),
    ("OneHotMeanIoU", dict(num_classes=4), ONE_HOT, SHARES),
]
CASES = {f"{number} {row[0]}": row for number, row in enumerate(METRICS)}


def measure(keras, name):
    """After a batch without weights, and one with them."""
    kind, arguments, *arrays = CASES[name]
    metric, half = getattr(keras.metrics, kind)(**arguments), len(arrays[0]) // 2
    metric.update_state(*(array[:half] for array in arrays))
    metric.update_state(*(array[half:] for array in arrays), sample_weight=WEIGHTS[:half])
    return metric


@pytest.fixture(scope="module")
def from_keras():
    def case(name):
        return lambda keras: measure(keras, name).result(), []

    return in_real_keras({name: case(name) for name in CASES}, values_only=CASES)


@pytest.mark.parametrize("name", CASES)
def test_result_matches_keras(name, from_keras):
    metric = measure(crosstrain, name)
    result = metric.result()
    metric.reset_state()
    assert_close(result.numpy(), from_keras[name][0])
    assert not any(variable.numpy().any() for variable in metric.variables)
    copy = metrics.deserialize(metrics.serialize(metric))
    assert (type(copy), copy.get_config()) == (type(metric), metric.get_config())


@pytest.mark.parametrize("name", list(CASES)[::3])
def test_backends_agree(name, device):
    expected = measure(crosstrain, name).result().numpy()
    with running_on(device):
        assert_close(measure(crosstrain, name).result().numpy(), expected)


def test_every_metric_has_a_case():
    classes = {name for name in metrics.__all__ if isinstance(getattr(metrics, name), type)}
    others = {path.removeprefix("metrics.") for path, *_ in SPECIALISED}
    assert classes - {row[0] for row in METRICS} - others == {"Metric", "MeanMetricWrapper"}


def test_fit_reports_every_metric_as_keras_does():
    rows = {row[0]: row for row in reversed(METRICS) if row[-1] is SHARES}.values()

    def build(keras):
        class Spread(keras.metrics.Metric):
            def __init__(self):
                super().__init__(name="spread")
                self.squares = self.add_weight(name="squares", initializer="zeros")
                self.mean = keras.metrics.Mean()

            def update_state(self, y_true, y_pred, sample_weight=None):
                self.squares.assign_add(keras.ops.sum(y_pred**2))
                self.mean.update_state(y_pred)

            def result(self):
                return keras.ops.sqrt(self.squares) / self.mean.result()

        def largest(y_true, y_pred):
            return keras.ops.max(y_pred, axis=-1)

        def taking(dense):
            chosen = (row for row in rows if (row[2].ndim == 2) == dense)
            return [getattr(keras.metrics, row[0])(**row[1], name=row[0]) for row in chosen]

        inputs = keras.Input((4,))
        shares = keras.layers.Dense(4, activation="softmax", name="dense")(inputs)
        model = keras.Model(inputs, [shares, keras.layers.Activation(None, name="sparse")(shares)])
        model.compile(
            "sgd",
            ["categorical_crossentropy", "sparse_categorical_crossentropy"],
            metrics=[[*taking(True), "acc", "mae", Spread(), largest], taking(False)],
            weighted_metrics=[["mse"], ["accuracy"]],
        )
        return model

    ours, _ = assert_trains_alike(
        build, LOGITS, [ONE_HOT, LABELS], False, batch_size=8, sample_weight=[WEIGHTS] * 2
    )
    assert len(ours.weights) == 2


@pytest.mark.parametrize(
    ("y_true", "y_pred", "kind"),
    [
        ((8,), (8, 1), "binary"),
        ((8, 5, 1), (8, 5, 1), "binary"),
        ((8,), (8, 3), "sparse_categorical"),
        ((8, 5, 1), (8, 5, 3), "sparse_categorical"),
        ((8, 3), (8, 3), "categorical"),
    ],
)
def test_accuracy_is_chosen_by_shapes(y_true, y_pred, kind):
    metric = resolve("acc", y_true, y_pred)
    assert (metric.name, metric._direction) == ("acc", "up")
    assert metric._fn is getattr(metrics, f"{kind}_accuracy")


def test_a_label_that_the_loss_ignores_is_left_out():
    model = crosstrain.Sequential([crosstrain.Input((4,)), layers.Activation("softmax")])
    loss = crosstrain.losses.SparseCategoricalCrossentropy(ignore_class=255)
    model.compile(loss=loss, metrics=["accuracy"])
    labels = np.where(np.arange(24) < 6, 255, LOGITS.argmax(1))
    assert model.evaluate(LOGITS, labels, verbose=0)[1] == 1


@pytest.mark.parametrize(
    "name", ["sparse_categorical_accuracy", "mse", "RootMeanSquaredError", "Precision", "AUC"]
)
def test_masked_steps_are_left_out(name):
    y_true = STEP_LABELS if "sparse" in name else BITS.reshape(STEPS.shape)
    y_pred, scores = (make(SHARES.reshape(STEPS.shape)) for make in (ops.array, np.array))
    y_pred._keras_mask = ops.array([[True, False]] * len(STEPS))
    expected = metrics.get(name)(y_true[:, :1], scores[:, :1])
    assert_close(metrics.get(name)(y_true, y_pred).numpy(), expected.numpy())


def test_the_counts_behind_a_curve_can_be_read():
    metric = metrics.AUC(num_thresholds=12)
    metric.update_state(BITS, SHARES)
    is_chosen = SHARES.ravel() > np.array(metric.thresholds)[:, None]
    is_true = BITS.ravel() == 1
    np.testing.assert_array_equal(metric.true_positives, (is_chosen & is_true).sum(1))
    np.testing.assert_array_equal(metric.true_negatives, (~is_chosen & ~is_true).sum(1))


def test_a_mean_counts_exactly_beyond_float32():
    mean = metrics.Mean()
    mean.update_state(0.0, sample_weight=2**25)
    mean.update_state([1.0])
    assert mean.count.numpy() == 2**25 + 1


def test_r2_keeps_its_digits_on_targets_far_from_zero():
    y_true, metric = VALUES[:, 0] + np.float32(1000), metrics.R2Score()
    y_pred = y_true + LOGITS[:, 0] / 2
    for rows in np.split(np.arange(24), 3):
        metric.update_state(y_true[rows], y_pred[rows, None])
    expected = 1 - np.mean((y_true - y_pred).astype(float) ** 2) / y_true.astype(float).var()
    assert_close(metric.result().numpy(), expected)


def test_r2_is_adjusted_for_regressors():
    plain, adjusted = (metrics.R2Score(num_regressors=n)(VALUES, LOGITS) for n in (0, 3))
    assert_close(adjusted.numpy(), 1 - (1 - float(plain)) * 23 / 20)


@pytest.mark.parametrize("row", METRICS, ids=lambda row: row[0])
def test_the_result_before_any_update_is_zero(row):
    assert not getattr(metrics, row[0])(**row[1]).result().numpy().any()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: metrics.get("precison"), "Did you mean 'precision'"),
        (lambda: metrics.Precision()(LABELS, SHARES), r"\(24, 4\), got \(24,\)"),
        (lambda: metrics.Accuracy()(LABELS, SHARES), "sparse metrics"),
        (lambda: metrics.SparseCategoricalAccuracy()(ONE_HOT, SHARES), "use categorical_accuracy"),
        (lambda: metrics.MeanIoU(4)(LABELS, SHARES), "sparse_y_pred=False"),
        (lambda: metrics.Recall(class_id=4)(BITS, SHARES), "a class 4"),
        (lambda: metrics.Recall(thresholds=1.5), "from 0 to 1"),
        (lambda: metrics.AUC(curve="DET"), "curve to be one of"),
        (lambda: metrics.AUC(multi_label=True, num_labels=3)(BITS, SHARES), r"\(batch, 3\)"),
        (lambda: metrics.F1Score(average="binary"), "average to be one of"),
        (lambda: metrics.IoU(3, [3]), "from 0 to 2"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
