"""Idioms from ordinary Keras scripts."""

import copy
import functools
import pickle
import warnings

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers, ops
from keras_api.small_models import assert_same_bits, classifier, labels, numbers
from keras_api.twins import real_keras


def times(factor):
    return lambda x: x * factor


def with_functions(keras=keras):
    layers = keras.layers
    chain = [layers.Lambda(times(2)), layers.Lambda(times(3)), layers.Lambda(lambda x: x + 1)]
    return keras.Sequential([keras.Input((1,)), *chain])


def test_a_clone_has_the_models_own_functions():
    assert keras.models.clone_model(with_functions())(np.ones((1, 1))).numpy() == 7


@pytest.mark.parametrize("name", ["native", "ours.keras", "theirs.keras"])
def test_functions_of_one_name_do_not_load_as_one(name, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Keras's, that the file holds code
        with_functions(real_keras() if name == "theirs.keras" else keras).save(tmp_path / name)
    functions = {"<lambda>": times(2)}
    with pytest.raises(ValueError, match="'<lambda>_1': function"):
        keras.models.load_model(tmp_path / name, functions)
    functions |= {"<lambda>_1": times(3), "<lambda>_2": lambda x: x + 1}
    assert keras.models.load_model(tmp_path / name, functions)(np.ones((1, 1))).numpy() == 7


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_deep_model_is_copied(copied):
    inputs = x = keras.Input((2,))
    for _ in range(150):
        x = layers.Rescaling(1, 1)(x)
    model = keras.Model(inputs, layers.Dense(1, activity_regularizer="l2")(x))
    expected = model.predict(numbers(3, 2), verbose=0)
    assert_same_bits([copied(model).predict(numbers(3, 2), verbose=0)], [expected])


def test_a_subclass_that_lists_its_own_metrics_still_has_its_loss_reset():
    class Tracking(keras.Model):
        def __init__(self):
            super().__init__()
            self.tracker = keras.metrics.Mean(name="mean")

        @property
        def metrics(self):
            return [self.tracker]

        def call(self, x, training):
            self.tracker.update_state(ops.mean(x))
            return x

    model = Tracking()
    model.compile(loss="mae")
    for value in (1, 5):
        logs = model.evaluate(np.full((2, 1), value), np.zeros(2), verbose=0, return_dict=True)
        assert logs == {"loss": value, "mean": value}


@pytest.mark.parametrize("name", ["_position", "_network", "_weights", "_source", "_apply"])
def test_a_private_name_of_the_base_class_is_refused(name):
    class Mine(keras.Model):
        def __init__(self):
            super().__init__()
            self._head = layers.Dense(1)
            setattr(self, name, layers.Dense(1))

    with pytest.raises(AttributeError, match=f"Mine: crosstrain uses the name '{name}'"):
        Mine()
    with pytest.raises(AttributeError, match=name):
        type("Other", (keras.Model,), {name: lambda self: None})


@pytest.mark.parametrize("method", ["make_train_function", "make_test_function"])
def test_a_method_that_would_never_be_called_is_refused(method):
    model = classifier()
    setattr(model, method, lambda *_: {})
    with pytest.raises(NotImplementedError, match=method):
        model.fit(numbers(2, 4), labels(2), validation_split=0.5, verbose=0)


def test_a_lone_array_is_the_targets_of_the_one_output_with_a_loss():
    inputs = keras.Input((1,))
    model = keras.Model(inputs, [layers.Rescaling(2)(inputs), layers.Rescaling(3)(inputs)])
    model.compile(loss=[None, "mae"], metrics=[None, "mse"])
    assert model.evaluate(np.ones((2, 1)), np.ones(2), verbose=0) == [2, 4]


def test_a_model_with_a_dict_of_inputs_does_not_guess_their_order():
    inputs = {"z": keras.Input((1,)), "a": keras.Input((1,))}
    with pytest.raises(ValueError, match=r"expected a dict with the inputs \['z', 'a'\]"):
        keras.Model(inputs, inputs["z"] - inputs["a"]).predict([np.ones((1, 1))] * 2, verbose=0)


def test_batch_size_may_repeat_that_of_the_batches():
    model, batch = classifier(), (numbers(4, 4), labels(4))
    model.fit(iter([batch] * 3), batch_size=4, verbose=0)
    assert int(model.optimizer.iterations) == 3
    with pytest.warns(UserWarning, match="batches of 4, so batch_size=8 has no effect"):
        model.fit(iter([batch] * 3), batch_size=8, verbose=0)


def test_a_sparse_matrix_is_refused_with_the_fix():
    matrix = pytest.importorskip("scipy.sparse").csr_matrix(numbers(4, 4))
    with pytest.raises(TypeError, match=r"fit: x: .*toarray"):
        classifier().fit(matrix, labels(4), verbose=0)


def test_an_epoch_without_validation_leaves_the_best_checkpoint(tmp_path):
    data = numbers(4, 4), labels(4)
    nested = [[keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}", save_best_only=True)]]
    with pytest.warns(UserWarning, match="val_loss"):
        classifier().fit(
            *data, epochs=2, validation_data=data, validation_freq=[1], callbacks=nested, verbose=0
        )
    assert [path.name for path in tmp_path.iterdir()] == ["1"]


class MakesLayers(keras.Layer):
    def call(self, x):
        return layers.Dense(3)(x)


class MakesWeights(keras.Layer):
    def call(self, x):
        return x * self.add_weight()


@pytest.mark.parametrize("kind", [MakesLayers, MakesWeights])
def test_weights_made_on_each_call_are_refused(kind):
    model = keras.Sequential([layers.Dense(1), kind()])
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match=r"a new weight on each call.*build\(\)"):
        model.fit(numbers(2, 4), numbers(2, 3), verbose=0)


def test_a_layer_used_only_in_training_is_built_then():
    class Later(keras.Model):
        def __init__(self):
            super().__init__()
            self.rest = {layers.MultiHeadAttention(1, 2)}

        def call(self, x, training=False):
            return next(iter(self.rest))(x, x) if training else x

    model, x = Later(), numbers(2, 3, 4)
    model.compile("sgd", "mse")
    model.fit(x, x, verbose=0)
    assert len(model.trainable_weights) == 8


def test_weights_that_the_model_does_not_hold_are_named():
    outside = layers.Dense(2, name="outside")
    model = keras.Sequential([layers.Lambda(lambda x: outside(x)), layers.Dense(1)])
    model.compile("sgd", "mse")
    with pytest.warns(UserWarning, match="outside/kernel.*neither trained nor saved"):
        model.fit(numbers(2, 4), numbers(2), verbose=0)


def test_validation_takes_a_generators_batches_without_gaps():
    model = keras.Sequential([layers.Dense(1, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.0), "mae")
    x = np.ones((1, 1))
    counting = ((x, x * n) for n in range(100))
    arguments = dict(validation_data=counting, validation_steps=2, validation_split=None)
    assert model.fit(x, x, epochs=3, verbose=0, **arguments).history["val_loss"] == [0.5, 2.5, 4.5]


@pytest.mark.parametrize("quietly", [False, True])
def test_ruined_weights_do_not_replace_a_checkpoint(quietly, tmp_path):
    model, kept = classifier(), []

    def ruin(*_):
        model.weights[-1].assign(np.full(3, np.inf if kept else 0))
        kept.append(model.get_weights())

    hooks = [keras.callbacks.TerminateOnNaN()] * quietly
    hooks += [keras.callbacks.LambdaCallback(on_epoch_end=ruin)]
    hooks += [keras.callbacks.ModelCheckpoint(tmp_path / "model")]
    with pytest.warns(UserWarning, match="is no longer finite"):
        model.fit(numbers(2, 4), labels(2), epochs=2 + quietly, callbacks=hooks, verbose=0)
    assert_same_bits(keras.models.load_model(tmp_path / "model").get_weights(), kept[0])


def test_a_model_without_a_config_is_refused_before_training(tmp_path):
    class Stack(keras.Layer):
        def __init__(self, *sizes):
            super().__init__()

        def call(self, x):
            return x

    model = keras.Sequential([layers.Dense(1), Stack(2, 3)])
    model.compile("sgd", "mse")
    checkpoint = keras.callbacks.ModelCheckpoint(tmp_path / "model")
    with pytest.raises(TypeError, match=r"cannot hold \*sizes.*save_weights_only"):
        model.fit(numbers(2, 4), numbers(2), callbacks=[checkpoint], verbose=0)
    assert int(model.optimizer.iterations) == 0


def test_a_loss_without_a_config_does_not_cost_the_weights(tmp_path):
    model = classifier()
    model.compile("sgd", functools.partial(keras.losses.huber, delta=2.0))
    with pytest.warns(UserWarning, match="compile it after loading"):
        model.save(tmp_path / "model")
    assert_same_bits(keras.models.load_model(tmp_path / "model").get_weights(), model.get_weights())


def test_layers_renamed_alike_are_refused_when_saving_not_when_loading(tmp_path):
    chain = classifier()
    functional = keras.Model(chain.inputs, chain.outputs)
    chain.layers[0].name = "head"
    for model in (chain, functional):
        with pytest.raises(ValueError, match="several layers are named 'head'"):
            model.save(tmp_path / "model")


def test_a_block_that_was_tried_on_some_data_takes_other_data_inside_a_model():
    block = keras.Sequential([layers.Rescaling(2)])
    block(np.ones((1, 4), int))
    assert keras.Sequential([block]).predict([[0.25]], verbose=0) == 0.5


@pytest.mark.parametrize("schedule", [lambda epoch, *, to=0.5: to, lambda *both: both[1] * 50])
def test_a_schedule_gets_the_arguments_that_it_takes(schedule):
    hook = keras.callbacks.LearningRateScheduler(schedule)
    history = classifier(optimizer="sgd").fit(numbers(2, 4), labels(2), callbacks=hook, verbose=0)
    assert history.history["learning_rate"] == pytest.approx([0.5])


def test_a_backup_says_that_it_resumes_and_leaves_the_working_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    best = keras.callbacks.ModelCheckpoint(
        "best", "loss", save_best_only=True, initial_value_threshold=np.float32(0)
    )
    for epochs in (1, 2):
        backup = keras.callbacks.BackupAndRestore(".", "epoch", True, epochs == 2)
        history = classifier().fit(
            numbers(2, 4), labels(2), epochs=epochs, callbacks=[best, backup]
        )
    assert history.epoch == [1] and "backup.safetensors in epoch 2" in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("method", ["evaluate", "test_on_batch"])
def test_evaluating_between_batches_leaves_the_epochs_figures(method):
    plain, watched, x, y = classifier(), classifier(), numbers(6, 4), labels(6)
    watched.set_weights(plain.get_weights())
    watch = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda *_: getattr(watched, method)(x * 9, y)
    )
    arguments = dict(batch_size=4, shuffle=False, verbose=0)
    expected = plain.fit(x, y, **arguments).history
    assert watched.fit(x, y, callbacks=[watch], **arguments).history == expected
