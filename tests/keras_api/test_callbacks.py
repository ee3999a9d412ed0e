import csv

import pytest

import crosstrain as keras
from crosstrain import callbacks
from keras_api.small_models import assert_same_bits, classifier, labels, numbers

X, Y = numbers(10, 4), labels(10)


def fit(*hooks, model=None, **arguments):
    model = model or classifier()
    model.fit(X, Y, batch_size=4, verbose=0, callbacks=list(hooks), **arguments)
    return model


def test_hooks_come_in_order():
    heard = []
    names = [name for name in vars(callbacks.Callback) if name.startswith("on_")]
    hooks = {
        name: lambda *given, name=name: heard.append(" ".join([name[3:], *map(str, given[:-1])]))
        for name in names
    }
    listener = callbacks.LambdaCallback(**hooks)
    fit(listener, validation_split=0.2).predict(X, verbose=0, callbacks=[listener])
    assert heard == [
        *("train_begin", "epoch_begin 0", "train_batch_begin 0", "train_batch_end 0"),
        *("train_batch_begin 1", "train_batch_end 1", "test_begin", "test_batch_begin 0"),
        *("test_batch_end 0", "test_end", "epoch_end 0", "train_end", "predict_begin"),
        *("predict_batch_begin 0", "predict_batch_end 0", "predict_end"),
    ]


def test_a_callback_may_use_the_model_and_stop_it():
    class Curious(callbacks.Callback):
        def on_batch_end(self, batch, logs=None):
            self.model.predict(numbers(500, 4), batch_size=500, verbose=0)
            self.model.stop_training = int(self.model.optimizer.iterations) == 6

    keras.utils.set_random_seed(0)
    watched = fit(Curious(), epochs=9)
    keras.utils.set_random_seed(0)
    assert_same_bits(watched.get_weights(), fit(epochs=2).get_weights())


def test_checkpoints_by_batch_and_by_improvement(tmp_path):
    often = callbacks.ModelCheckpoint(tmp_path / "often/{epoch}-{batch}", save_freq=4)
    worse = callbacks.ModelCheckpoint(
        tmp_path / "best/{epoch}", "loss", save_best_only=True, mode="max"
    )
    fit(often, worse, model=classifier(optimizer="sgd"), epochs=4, shuffle=False)
    assert sorted(path.name for path in (tmp_path / "often").iterdir()) == ["2-1", "3-2", "4-3"]
    assert int(keras.models.load_model(tmp_path / "often/3-2").optimizer.iterations) == 8
    assert [path.name for path in (tmp_path / "best").iterdir()] == ["1"]


def test_a_missing_figure_is_pointed_out():
    with pytest.warns(
        UserWarning, match=r"expected 'val_loss' in the logs, got \['accuracy', 'loss'\]"
    ):
        fit(callbacks.EarlyStopping())


def test_the_csv_log_gains_columns_and_holds_no_formula(tmp_path):
    path = tmp_path / "log.csv"
    path.write_bytes(b"\xef\xbb\xbfepoch,loss\r\n0,9.5\r\n\r\n")
    note = callbacks.LambdaCallback(on_epoch_end=lambda _, logs: logs.update({"=a": "@b", "c": -1}))
    logger = callbacks.CSVLogger(path, append=True)
    model = fit(note, logger, initial_epoch=1, epochs=3, validation_split=0.2, validation_freq=3)
    rows = list(csv.DictReader(path.read_text().splitlines()))
    assert [float(row["loss"]) for row in rows] == [9.5, *model.history.history["loss"]]
    assert [row["val_loss"] for row in rows[:2]] == ["NA", "NA"]
    assert (rows[2]["'=a"], rows[2]["c"]) == ("'@b", "-1")
