"""Awkward whole models train as they do in real Keras."""

import numpy as np
import pytest

from keras_api.layer_cases import perturb
from keras_api.twins import assert_trains_alike

pytestmark = pytest.mark.filterwarnings("ignore:.*mask:UserWarning")


@pytest.fixture
def random():
    return np.random.default_rng(0)


def compiled(keras, inputs, outputs, loss, **arguments):
    model = keras.Model(inputs, outputs)
    model.compile(keras.optimizers.SGD(0.05, momentum=0.9), loss, **arguments)
    perturb(model, np.random.default_rng(1))
    return model


def padded_tokens(random, steps):
    """Eight rows, each with its own length."""
    lengths = random.integers(1, steps + 1, (8, 1))
    return (random.integers(1, 11, (8, steps)) * (np.arange(steps) < lengths)).astype("int32")


def test_a_u_net_for_images_of_any_size(random):
    def build(keras):
        layers = keras.layers
        inputs = keras.Input((None, None, 2))
        top = layers.Conv2D(4, 3, padding="same", activation="relu")(inputs)
        middle = layers.SeparableConv2D(6, 3, padding="same")(layers.MaxPooling2D()(top))
        middle = layers.LeakyReLU()(layers.BatchNormalization()(middle))
        bottom = layers.Conv2D(6, 3, strides=2, padding="same", groups=2)(middle)
        x = layers.add([layers.UpSampling2D(interpolation="bilinear")(bottom), middle])
        x = layers.Conv2DTranspose(4, 3, strides=2, padding="same")(layers.GroupNormalization(2)(x))
        outputs = layers.Conv2D(3, 1, activation="softmax")(layers.concatenate([x, top]))
        return compiled(keras, inputs, outputs, "sparse_categorical_crossentropy")

    x, y = random.normal(size=(8, 8, 12, 2)), random.integers(0, 3, (8, 8, 12))
    ours, theirs = assert_trains_alike(build, x, y)
    assert ours.output_shape == theirs.output_shape == (None, None, None, 3)
    assert ours.predict(np.ones((1, 4, 20, 2)), verbose=0).shape == (1, 4, 20, 3)


def test_masked_bidirectional_layers(random):
    def build(keras):
        layers = keras.layers
        inputs = keras.Input((None,), dtype="int32")
        x = layers.Embedding(11, 4, mask_zero=True)(inputs)
        x = layers.Bidirectional(layers.LSTM(3, return_sequences=True))(x)
        # Keras drops the mask after a recurrent layer, so it is given by hand.
        mask = keras.ops.not_equal(inputs, 0)
        x = layers.Bidirectional(layers.GRU(2), merge_mode="mul")(x, mask=mask)
        outputs = layers.Dense(1, activation="sigmoid")(x)
        return compiled(keras, inputs, outputs, "binary_crossentropy", metrics=["accuracy"])

    assert_trains_alike(build, padded_tokens(random, 6), random.integers(0, 2, 8))


def test_a_masked_transformer_with_shared_and_nested_layers(random):
    def build(keras):
        layers = keras.layers

        class Block(layers.Layer):
            def __init__(self):
                super().__init__()
                self.supports_masking = True
                self.attention = layers.MultiHeadAttention(2, 3)
                self.feed_forward = keras.Sequential([layers.Dense(8, "gelu"), layers.Dense(6)])
                self.norms = [layers.LayerNormalization() for _ in range(2)]

            def call(self, x):
                x = self.norms[0](x + self.attention(x, x, use_causal_mask=True))
                return self.norms[1](x + self.feed_forward(x))

        inputs = [keras.Input((steps,), dtype="int32") for steps in (5, 4)]
        embedding, block = layers.Embedding(11, 6, mask_zero=True), Block()
        source, target = (block(embedding(tokens)) for tokens in inputs)
        x = layers.MultiHeadAttention(3, 2)(target, source)
        outputs = layers.Dense(11, activation="softmax")(x)
        return compiled(keras, inputs, outputs, "sparse_categorical_crossentropy")

    x = [padded_tokens(random, steps) for steps in (5, 4)]
    assert_trains_alike(build, x, random.integers(0, 11, (8, 4)))


def test_an_encoder_and_decoder_with_a_cell_of_its_own(random):
    def build(keras):
        layers = keras.layers

        class Leaky(layers.Layer):
            state_size = 3

            def build(self, shape):
                self.kernel = self.add_weight(shape=(shape[-1], 3))

            def call(self, inputs, states):
                state = 0.5 * states[0] + keras.ops.matmul(inputs, self.kernel)
                return keras.ops.tanh(state), [state]

        inputs = keras.Input((5, 2))
        x = layers.Conv1D(3, 2, padding="causal")(inputs)
        summary, *states = layers.LSTM(4, return_state=True)(x)
        x = layers.RepeatVector(3)(summary)
        x = layers.LSTM(4, return_sequences=True)(x, initial_state=states)
        x = layers.RNN(Leaky(), return_sequences=True)(x)
        return compiled(keras, inputs, layers.TimeDistributed(layers.Dense(2))(x), "mse")

    x, y = random.normal(size=(8, 5, 2)), random.normal(size=(8, 3, 2))
    assert_trains_alike(build, x, y)
