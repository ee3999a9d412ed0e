"""Layers against real Keras, from the same weights. A model holds a family, to compile once."""

import inspect

import numpy as np
import pytest

import crosstrain
from graph.checking import assert_close
from keras_api.layer_cases import BATCH, FAMILIES, perturb
from keras_api.twins import real_keras, twins

# Keras warns where a mask ends, as it does here before each loss.
pytestmark = pytest.mark.filterwarnings("ignore:.*mask:UserWarning")


@pytest.mark.parametrize("family", FAMILIES)
def test_each_layer_predicts_and_trains_as_in_keras(family):
    cases = [case for case in FAMILIES[family] if not case.random]
    random = np.random.default_rng(0)
    owners = {}

    def build(keras):
        inputs, outputs = [], {}
        for case in cases:
            own_inputs, own_outputs = case.connect(keras)
            inputs += own_inputs
            for output in own_outputs:
                name = f"output_{len(outputs):02}"
                outputs[name] = keras.layers.Flatten(name=name)(output)
                owners[name] = owners[f"{name}_loss"] = str(case)
        model = keras.Model(inputs, outputs)
        model.compile(keras.optimizers.SGD(0.1), dict.fromkeys(outputs, "mse"))
        perturb(model, random)
        return model

    models = twins(build)
    for layer in models[1].layers:
        getattr(layer, "finalize_state", lambda: None)()  # or Normalization ignores set_weights
    x = [array for case in cases for array in case.data(random)]
    predictions = [model.predict(x, verbose=0) for model in models]
    y = {name: random.normal(size=value.shape) for name, value in predictions[0].items()}
    histories = [
        model.fit(x, y, batch_size=BATCH, epochs=3, shuffle=False, verbose=0).history
        for model in models
    ]
    weights = [
        {
            weight.path: np.asarray(value)
            for weight, value in zip(models[1].weights, model.weights, strict=True)
        }
        for model in models
    ]
    assert [w.name for w in models[0].weights] == [w.name for w in models[1].weights]
    wrong = []
    for ours, theirs in (predictions, histories, weights):
        assert sorted(ours) == sorted(theirs)
        for name in theirs:
            try:
                assert_close(np.asarray(ours[name]), np.asarray(theirs[name]))
            except AssertionError as error:
                wrong.append(f"{name} {owners.get(name, '')}: {error}")
    assert not wrong, "\n".join(wrong)


# Keras's arguments that the constructors leave out, and so refuse by name.
LEFT_OUT = {"lora_rank", "lora_alpha", "quantization_config"}
COMMON = {"activity_regularizer", "trainable", "dtype", "autocast", "name", "kwargs"}


@pytest.mark.parametrize(
    "name",
    sorted(
        set(crosstrain.layers.__all__)
        - {"Layer", "Input", "InputLayer", "serialize", "deserialize"}
    ),
)
def test_arguments_have_the_names_order_and_defaults_of_keras(name):
    def arguments(keras):
        thing = getattr(keras.layers, name)
        found = inspect.signature(thing.__init__ if isinstance(thing, type) else thing).parameters
        return {key: plain(p.default) for key, p in found.items() if key not in LEFT_OUT | COMMON}

    def plain(default):
        is_square = isinstance(default, tuple) and len(set(default)) == 1
        return (
            plain(default[0])
            if is_square
            else default.lower()
            if isinstance(default, str)
            else default
        )

    ours, theirs = arguments(crosstrain), arguments(real_keras())
    assert list(ours) == list(theirs)
    assert all(
        ours[key] == value for key, value in theirs.items() if value is not inspect.Parameter.empty
    )
