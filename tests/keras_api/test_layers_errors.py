"""A layer refuses what it cannot do, and says which layer it is and what is wrong."""

import inspect

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers
from keras_api.layer_cases import CASES
from keras_api.twins import running_on

ERRORS = (ValueError, TypeError)


def refusal(name, action):
    with pytest.raises(ERRORS) as caught:
        action()
    assert str(caught.value).startswith(name)
    return str(caught.value)


@pytest.mark.parametrize("case", {case.layer: case for case in CASES}.values(), ids=str)
def test_unknown_arguments_and_formats_are_refused_by_name(case):
    def making(**extra):
        return lambda: type(case)(case.layer, case.arguments | extra, [], []).make(keras)

    assert "'colour'" in refusal(case.layer, making(colour=2))
    if "data_format" in inspect.signature(getattr(layers, case.layer)).parameters:
        making(data_format="channels_last")()
        assert "NCHW" in refusal(case.layer.rstrip("123D"), making(data_format="NCHW"))


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("Dense", dict(units=0), "at least 1 for units, got 0"),
        ("Dense", dict(units=2.5), "whole number"),
        ("Dense", dict(units=2, activation="rleu"), "Did you mean 'relu'?"),
        ("EinsumDense", dict(equation="ab,bc", output_shape=2), "an equation like"),
        ("Conv2D", dict(filters=2, kernel_size=(3, 3, 3)), "kernel_size"),
        ("Conv2D", dict(filters=2, kernel_size=3, strides=0), "strides"),
        ("Conv2D", dict(filters=2, kernel_size=3, padding="causal"), "'valid', 'same'"),
        ("Conv2D", dict(filters=3, kernel_size=3, groups=2), "multiple of 2 groups"),
        ("Conv2DTranspose", dict(filters=1, kernel_size=3, output_padding=1), "below the strides"),
        ("MaxPooling2D", dict(pool_size=1.5), "pool_size"),
        ("Dropout", dict(rate=1), "below 1"),
        ("Dropout", dict(rate=float("nan")), "finite"),
        ("BatchNormalization", dict(momentum=2), "from 0 to 1"),
        ("Reshape", dict(target_shape=(-1, -1)), "at most one -1"),
        ("Reshape", dict(target_shape=4), "a tuple"),
        ("Permute", dict(dims=(1, 3)), "axes 1 to 2"),
        ("ZeroPadding2D", dict(padding=(1, 2, 3)), "for each of 2 axes"),
        ("LSTM", dict(units=0), "units"),
        ("LSTM", dict(units=2, use_cudnn="yes"), "use_cudnn to be one of"),
        ("RNN", dict(cell=layers.Dense(2)), "state_size"),
        ("Bidirectional", dict(layer=layers.Dense(2)), "a recurrent layer"),
        ("Bidirectional", dict(layer=layers.GRU(2), backward_layer=layers.GRU(2)), "go_backwards"),
        ("MultiHeadAttention", dict(num_heads=2, key_dim=2, value_dim=0), "value_dim"),
        ("Lambda", dict(function="x + 1"), "a function"),
        ("Normalization", dict(mean=1), "both mean and variance"),
        ("Normalization", dict(mean=1, variance=-1), "not negative"),
        ("Rescaling", dict(scale="1/255"), "numbers for scale"),
        ("Resizing", dict(height=2, width=2, interpolation="area"), "'bilinear'"),
        ("RandomFlip", dict(mode="both"), "'horizontal_and_vertical'"),
        ("RandomRotation", dict(factor=30), "from -1.0 to 1"),
    ],
)
def test_bad_arguments(name, arguments, words):
    assert words in refusal(name, lambda: getattr(layers, name)(**arguments))


@pytest.mark.parametrize(
    ("layer", "shapes", "words"),
    [
        (layers.Dense(2), [(3,), (3,)], "one tensor, got 2"),
        (layers.Dense(2), (None,), "known extents"),
        (layers.EinsumDense("ab,bc->ac", (None,)), (3,), "the extent of 'c'"),
        (layers.Conv2D(2, 3), (8, 8), "x[..., None]"),
        (layers.Conv2D(2, 3), (2, 8, 1), "padding='same'"),
        (layers.Conv2D(2, 3, groups=2), (8, 8, 3), "multiple of 2 groups"),
        (layers.MaxPooling1D(), (8, 8, 1), "(batch, steps, channels), got (None, 8, 8, 1)"),
        (layers.GroupNormalization(2), (4, 3), "multiple of 2 groups"),
        (layers.BatchNormalization(axis=4), (4, 3), "axis"),
        (layers.Dropout(0.5, noise_shape=(None, 2)), (3,), "noise_shape"),
        (layers.Reshape((5, -1)), (3, 4), "12 elements"),
        (layers.Cropping2D(2), (4, 9, 1), "something left"),
        (layers.Add(), (3,), "a list of"),
        (layers.Add(), [(3,), (4,)], "(None, 3) and (None, 4)"),
        (layers.Subtract(), [(3,)] * 3, "a list of 2"),
        (layers.Dot(1), [(3,), (4,)], "one extent"),
        (layers.LSTM(2), (3,), "steps"),
        (layers.LSTM(2), (3, 4, 5), "(batch, steps, features), got (None, 3, 4, 5)"),
        (layers.LSTM(2, stateful=True), (3, 4), "batch_size"),
        (layers.MultiHeadAttention(2, 2), (3, 4), "layer(x, x)"),
        (layers.Attention(), (3, 4), "[query, value]"),
        (layers.Lambda(lambda x: x, output_shape=(4,)), (3,), "output_shape"),
        (layers.Normalization(), (None,), "axis=None"),
        (layers.Resizing(2, 2), (3,), "images"),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, layers.Layer) else "",
)
def test_bad_inputs(layer, shapes, words):
    inputs = list(map(keras.Input, shapes)) if isinstance(shapes, list) else keras.Input(shapes)
    assert words in refusal(f"{type(layer).__name__} '{layer.name}'", lambda: layer(inputs))


@pytest.mark.parametrize(
    ("layer", "first", "second", "words"),
    [
        (layers.Dense(2), (1, 6), (1, 2, 3), "got (1, 2, 3). Add Flatten() before it."),
        (layers.Conv2D(2, 1), (1, 2, 2, 2), (1, 2, 2, 4), "(batch, height, width, 2)"),
        (layers.LayerNormalization(), (1, 3), (1, 1), "(..., 3)"),
        (layers.PReLU(), (1, 1), (1, 3), "(batch, 1)"),
        (layers.GRU(2), (1, 2, 3), (1, 2, 4), "(batch, steps, 3)"),
        (layers.GRU(2, stateful=True), (2, 2, 3), (1, 2, 3), "batches of 2"),
    ],
)
def test_inputs_that_do_not_fit_the_weights(layer, first, second, words):
    layer(np.ones(first))
    assert words in refusal(type(layer).__name__, lambda: layer(np.ones(second)))


def test_states_and_masks_of_the_wrong_shape():
    x, lstm, attention = np.ones((2, 3, 4)), layers.LSTM(5), layers.MultiHeadAttention(2, 2)
    assert "[(2, 5), (2, 5)]" in refusal("LSTM", lambda: lstm(x, initial_state=np.ones((2, 5))))
    assert "mask of shape (2, 3)" in refusal("LSTM", lambda: lstm(x, mask=np.ones((2, 4))))
    message = refusal("MultiHead", lambda: attention(x, x, attention_mask=np.ones((2, 4))))
    assert "(2, 3, 3)" in message


@pytest.mark.parametrize("index", [5, -1, 2**31 - 1, 1e12])
def test_an_index_outside_an_embedding_is_an_error(index, device):
    with running_on(device), pytest.raises(IndexError, match=r"words: .* from 0 to 4"):
        layers.Embedding(5, 2, name="words")(np.array([[1, index]]))


@pytest.mark.parametrize("index", [5, 0.5, float("nan")])
def test_a_model_names_the_sample_with_a_bad_index(index):
    model = keras.Sequential([keras.Input((2,)), layers.Embedding(5, 2)])
    with pytest.raises(IndexError, match="in sample 1"):
        model.predict(np.array([[0, 1], [1, index]]), verbose=0)


@pytest.mark.parametrize(
    ("data", "words"), [([], "got none"), (np.ones((0, 2)), "got none"), ([[1, np.nan]], "NaN")]
)
def test_adapt_keeps_its_statistics_when_the_data_is_bad(data, words):
    layer = layers.Normalization()
    layer.adapt([[1, 2], [3, 6]])
    assert words in refusal("Normalization", lambda: layer.adapt(data))
    np.testing.assert_array_equal(layer.get_weights()[:2], [[2, 4], [1, 4]])
