"""Metrics that are given the wrong kind of output, and the state of a user's own."""

import copy

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import graph, layers, losses, metrics, ops
from keras_api.twins import running_on

RANDOM = np.random.default_rng(0)
LOGITS = RANDOM.normal(0, 2, (40, 1)).astype(np.float32)
BITS = (LOGITS + RANDOM.normal(0, 1, (40, 1)) > 0).astype(np.int32)
SHARES = 1 / (1 + np.exp(-LOGITS))

OF_PROBABILITIES = [
    *(metrics.BinaryAccuracy, metrics.Precision, metrics.Recall, metrics.AUC, metrics.BinaryIoU),
    *(metrics.TruePositives, metrics.FalseNegatives, metrics.F1Score, metrics.BinaryCrossentropy),
]


def evaluated(metric, loss, x, y=BITS, activation=None):
    model = keras.Sequential([keras.Input(x.shape[1:]), layers.Activation(activation)])
    model.compile(loss=loss, metrics=[metric])
    return model.evaluate(x, y, verbose=0)[1]


def own_loss(y_true, y_pred):
    return ops.mean(y_pred, -1)


@pytest.mark.parametrize("kind", OF_PROBABILITIES)
def test_logits_are_converted_if_the_loss_says_so(kind):
    found = evaluated(kind(), losses.BinaryCrossentropy(from_logits=True), LOGITS)
    np.testing.assert_allclose(found, kind()(BITS, SHARES).numpy(), rtol=1e-5)


@pytest.mark.parametrize("kind", OF_PROBABILITIES)
def test_other_logits_are_refused_and_leave_no_trace(kind):
    metric = kind()
    before = metric(BITS, SHARES).numpy()
    message = f"{metric.name}.*expected probabilities.*for logits"
    with pytest.raises((ValueError, IndexError), match=message):
        metric(BITS, LOGITS)
    np.testing.assert_array_equal(metric.result(), before)
    with pytest.raises((ValueError, IndexError), match=message):
        evaluated(metric, own_loss, LOGITS)


def test_each_backend_refuses(device):
    with running_on(device), pytest.raises((ValueError, IndexError), match="thresholds=0"):
        metrics.Precision()(BITS, LOGITS)


def test_accuracy_follows_what_the_loss_makes_of_the_outputs():
    expected = pytest.approx(np.mean((LOGITS > 0) == BITS))
    from_logits = losses.BinaryCrossentropy(from_logits=True)
    assert evaluated("accuracy", from_logits, LOGITS) == expected
    assert evaluated(metrics.BinaryAccuracy(threshold=0), from_logits, LOGITS) == expected
    assert evaluated("accuracy", "hinge", LOGITS, 2 * BITS - 1) == expected
    assert evaluated("accuracy", "mse", LOGITS + 0.5) == expected


def test_a_cross_entropy_metric_takes_the_logits_of_the_loss():
    logits = np.hstack([0 * LOGITS, LOGITS])
    loss = losses.SparseCategoricalCrossentropy(from_logits=True)
    expected = -np.log(np.where(BITS, SHARES, 1 - SHARES)).mean()
    assert evaluated("sparse_categorical_crossentropy", loss, logits) == pytest.approx(
        expected, 1e-5
    )


def test_the_f_score_of_one_unit_splits_at_a_half():
    chosen = SHARES > 0.5
    expected = 2 * (chosen & BITS).sum() / (chosen.sum() + BITS.sum())
    np.testing.assert_allclose(metrics.F1Score()(BITS, SHARES), [expected], rtol=1e-5)


@pytest.mark.parametrize(
    ("make", "y_true", "message"),
    [
        (lambda: metrics.MeanIoU(2), BITS, "mean_io_u.*use BinaryIoU"),
        (lambda: metrics.IoU(2, [1]), BITS, "io_u.*use BinaryIoU"),
        (lambda: metrics.MeanIoU(2, sparse_y_pred=False), BITS, "use BinaryIoU"),
        (lambda: metrics.OneHotMeanIoU(2), BITS, "use BinaryIoU"),
        (metrics.BinaryIoU, 255 * BITS, "binary_io_u.*labels from 0 to 1"),
        (metrics.Accuracy, BITS, "accuracy.*use BinaryAccuracy"),
        (metrics.CategoricalAccuracy, BITS, "categorical_accuracy.*use binary_accuracy"),
        (metrics.SparseCategoricalAccuracy, BITS, "use binary_accuracy"),
        (metrics.SparseTopKCategoricalAccuracy, BITS, "use binary_accuracy"),
    ],
)
def test_probabilities_are_not_taken_for_classes(make, y_true, message):
    with pytest.raises((ValueError, IndexError), match=message):
        make()(y_true, SHARES)
    with pytest.raises((ValueError, IndexError), match=message):
        evaluated(make(), "bce", LOGITS, y_true, "sigmoid")


def test_fractions_are_not_taken_for_labels():
    with pytest.raises((ValueError, IndexError), match="class numbers as targets"):
        metrics.SparseCategoricalAccuracy()(SHARES, np.hstack([SHARES, 1 - SHARES]))


def test_iou_takes_whole_floats_and_leaves_out_what_the_loss_ignores():
    assert float(metrics.MeanIoU(2)(BITS, BITS.astype(float))) == 1
    labels = np.where(np.arange(40)[:, None] < 9, 255, LOGITS > 0)
    loss = losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=255)
    metric = metrics.MeanIoU(2, sparse_y_pred=False)
    assert evaluated(metric, loss, np.hstack([0 * LOGITS, LOGITS]), labels) == 1


class Counts(metrics.Metric):
    def __init__(self, given, factor, inner=None):
        super().__init__(name="counts")
        self.plain, self.given, self.factor = keras.Variable(10.0), given, factor
        self.listed = []
        self.listed.append({"deep": graph.Variable(100.0)})
        self.added = self.add_variable((), "ones")
        self.inner = {"one": [inner]}

    def update_state(self, y_true, y_pred, sample_weight=None):
        for variable in (self.plain, self.given, self.listed[0]["deep"], self.added):
            variable.assign_add(len(y_pred) * self.factor)
        if inner := self.inner["one"][0]:
            inner.update_state(y_true, y_pred)

    def result(self):
        own = self.plain + self.given + self.listed[0]["deep"] + self.added
        return own + inner.result() if (inner := self.inner["one"][0]) else own


def counts(factor):
    return Counts(keras.Variable(1000.0), factor, Counts(keras.Variable(0.0), factor))


def test_a_metrics_variables_start_each_epoch_afresh():
    factor = keras.Variable(5.0)
    model = keras.Sequential([keras.Input((1,)), layers.Dense(1)])
    model.compile("sgd", "mse", metrics=[metric := counts(factor)])
    factor.assign(1.0)  # it is only read, so it is not the metric's
    history = model.fit(LOGITS, BITS, epochs=2, validation_data=(LOGITS, BITS), verbose=0).history
    assert history["counts"] == history["val_counts"] == [1222 + 8 * 40] * 2
    assert len(metric.variables) == 8


def test_a_metrics_variables_are_reset_outside_a_model_and_in_a_copy():
    metric = counts(1.0)
    assert float(metric(BITS, LOGITS)) == 1222 + 8 * 40
    for each in (copy.deepcopy(metric), metric):
        each.reset_state()
        assert float(each.result()) == 1222


def test_a_layers_weight_is_not_a_metrics_state():
    layer, metric = layers.Dense(1), counts(1.0)
    layer.build((None, 1))
    metric.watched = layer.bias
    layer.bias.assign([3.0])
    metric.reset_state()
    assert layer.bias.numpy() == 3


def test_a_backup_holds_a_metrics_variables(tmp_path):
    class Interrupt(keras.callbacks.Callback):
        def on_train_batch_begin(self, batch, logs=None):
            if batch == 3:
                raise KeyboardInterrupt

    def fit(*more):
        model = keras.Sequential([keras.Input((1,)), layers.Dense(1)])
        model.compile("sgd", "mse", metrics=[counts(1.0)])
        backup = keras.callbacks.BackupAndRestore(tmp_path, save_freq=1)
        return model.fit(LOGITS, BITS, batch_size=8, callbacks=[backup, *more], verbose=0)

    with pytest.raises(KeyboardInterrupt):
        fit(Interrupt())
    assert fit().history["counts"] == [1222 + 8 * 40]
