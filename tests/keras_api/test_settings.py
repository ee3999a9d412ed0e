"""Attributes of built-in layers that are set after the layer is made."""

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers
from graph.checking import assert_close

X = np.random.default_rng(0).standard_normal((2, 4, 4, 3)).astype(np.float32)
MAKERS = {
    "Activation": lambda **k: layers.Activation(**k),
    "Dense": lambda **k: layers.Dense(2, **k),
    "EinsumDense": lambda **k: layers.EinsumDense("...a,ab->...b", 2, **k),
    "Conv1D": lambda **k: layers.Conv1D(2, 2, **k),
    "Conv2D": lambda **k: layers.Conv2D(2, 2, **k),
    "Conv2DTranspose": lambda **k: layers.Conv2DTranspose(2, 2, **k),
    "DepthwiseConv2D": lambda **k: layers.DepthwiseConv2D(2, **k),
    "SeparableConv2D": lambda **k: layers.SeparableConv2D(2, 2, **k),
    "SimpleRNN": lambda **k: layers.SimpleRNN(2, **k),
    "LSTM": lambda **k: layers.LSTM(2, **k),
    "GRU": lambda **k: layers.GRU(2, **k),
}


def model_of(layer):
    x = X if "2D" in type(layer).__name__ else X[:, 0]
    inputs = keras.Input(x.shape[1:])
    is_attention = isinstance(layer, layers.MultiHeadAttention)
    model = keras.Model(inputs, layer(inputs, inputs) if is_attention else layer(inputs))
    model.compile(keras.optimizers.SGD(0.1), "mse")
    return model, x


def assert_alike(model, expected, x, tmp_path):
    """Also once it is saved or cloned."""
    weights, outputs = expected.get_weights(), expected.predict(x, verbose=0)
    loss = expected.train_on_batch(x, outputs + 1)
    model.save(tmp_path / "model.safetensors")
    loaded = keras.models.load_model(tmp_path / "model.safetensors")
    for each in (model, loaded, keras.models.clone_model(model)):
        each.compile(keras.optimizers.SGD(0.1), "mse")
        each.set_weights(weights)
        assert_close(each.predict(x, verbose=0), outputs)
        assert each.train_on_batch(x, outputs + 1) == pytest.approx(loss, 1e-5)
        for ours, theirs in zip(each.get_weights(), expected.get_weights(), strict=True):
            assert_close(ours, theirs)


@pytest.mark.filterwarnings("ignore:.*no trainable weights")
@pytest.mark.parametrize(
    ("kind", "name", "old", "new"),
    [
        *((kind, "activation", "sigmoid", None) for kind in MAKERS),
        ("Dense", "activation", None, "tanh"),
        ("LSTM", "recurrent_activation", "sigmoid", "hard_sigmoid"),
        ("GRU", "recurrent_activation", "sigmoid", None),
        ("Dense", "kernel_regularizer", None, "l2"),
        ("Dense", "activity_regularizer", None, "l1"),
        ("Conv2D", "kernel_regularizer", "l2", None),
        ("Conv1D", "bias_constraint", None, "unit_norm"),
        ("DepthwiseConv2D", "depthwise_regularizer", None, "l1"),
        ("SeparableConv2D", "pointwise_constraint", None, "non_neg"),
        ("LSTM", "recurrent_regularizer", None, "l2"),
    ],
)
def test_setting_an_attribute_is_like_passing_the_argument(kind, name, old, new, tmp_path):
    model, x = model_of(MAKERS[kind](**{name: old}))
    model.predict(x, verbose=0)
    setattr(model.layers[-1], name, new)
    assert_alike(model, model_of(MAKERS[kind](**{name: new}))[0], x, tmp_path)


def test_attention_passes_a_setting_to_its_projections(tmp_path):
    model, x = model_of(layers.MultiHeadAttention(2, 2))
    model.layers[-1].kernel_regularizer = "l2"
    expected, _ = model_of(layers.MultiHeadAttention(2, 2, kernel_regularizer="l2"))
    assert_alike(model, expected, x, tmp_path)


def test_the_halves_of_a_bidirectional_layer_keep_their_changes(tmp_path):
    model, x = model_of(layers.Bidirectional(layers.GRU(2)))
    model.layers[-1].forward_layer.activation = None
    model.layers[-1].backward_layer.cell.activation = "relu"
    backward = layers.GRU(2, "relu", go_backwards=True)
    expected, _ = model_of(layers.Bidirectional(layers.GRU(2, None), backward_layer=backward))
    assert_alike(model, expected, x, tmp_path)


def test_a_misspelt_name_is_refused_and_changes_nothing():
    layer = layers.Dense(2, "tanh", name="head")
    with pytest.raises(ValueError, match=r"Dense 'head'.*Did you mean 'relu'"):
        layer.activation = "rellu"
    assert layer.activation is keras.activations.tanh


def test_a_users_own_attribute_stays_as_it_is():
    layer = keras.Layer()
    layer.activation = "mine"
    assert layer.activation == "mine"
