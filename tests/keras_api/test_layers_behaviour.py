"""What a comparison with Keras cannot show: noise, first weights, masks that last, and state."""

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers
from graph.checking import assert_close
from keras_api.layer_cases import CASES


@pytest.fixture
def random():
    keras.utils.set_random_seed(0)
    return np.random.default_rng(0)


def in_training(layer, x):
    return np.asarray(layer(x, training=True))


@pytest.mark.parametrize("case", [case for case in CASES if case.random], ids=str)
def test_noise_is_fresh_in_training_absent_otherwise_and_follows_the_seed(case):
    def results():
        keras.utils.set_random_seed(3)
        model, x = keras.Model(*case.connect(keras)), case.data(np.random.default_rng(0))
        return [np.asarray(model(x, training=mode)) for mode in (True, True, False, False)]

    first, second, quiet, again = found = results()
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(quiet, again)
    np.testing.assert_array_equal(found, results())


@pytest.mark.parametrize(
    ("make", "mean", "variance"),
    [
        (lambda: layers.Dropout(0.2), 1, 0.25),
        (lambda: layers.GaussianDropout(0.2), 1, 0.25),
        (lambda: layers.GaussianNoise(0.5), 1, 0.25),
    ],
)
def test_noise_has_the_stated_mean_and_variance(make, mean, variance, random):
    ones, layer = np.ones((200, 500)), make()
    noisy = in_training(layer, ones)
    assert (noisy.mean(), noisy.var()) == pytest.approx((mean, variance), abs=0.006)
    np.testing.assert_array_equal(layer(ones), ones)


def test_alpha_dropout_keeps_a_standard_normal_standard(random):
    noisy = in_training(layers.AlphaDropout(0.3), random.normal(size=(400, 500)))
    assert (noisy.mean(), noisy.var()) == pytest.approx((0, 1), abs=0.01)
    assert np.unique(noisy, return_counts=True)[1].max() / noisy.size == pytest.approx(
        0.3, abs=0.01
    )


def test_spatial_dropout_drops_whole_channels(random):
    kept = in_training(layers.SpatialDropout2D(0.5), np.ones((8, 3, 4, 16)))
    np.testing.assert_array_equal(kept, np.broadcast_to(kept[:, :1, :1], kept.shape))
    assert set(kept.ravel()) == {0, 2}


def test_a_recurrent_layer_drops_the_same_elements_at_each_step(random):
    identity = dict(kernel_initializer="identity", recurrent_initializer="identity")
    for rates, totals in [
        (dict(dropout=0.5), {(0, 0, 0), (2, 4, 6)}),
        (dict(recurrent_dropout=0.5), {(1, 1, 1), (1, 3, 7)}),
    ]:
        layer = layers.SimpleRNN(8, None, return_sequences=True, **identity, **rates)
        steps = in_training(layer, np.ones((4, 3, 8))).swapaxes(1, 2).reshape(-1, 3)
        assert set(map(tuple, steps)) == totals


def test_random_flips_are_drawn_for_each_image_and_axis(random):
    corners = in_training(layers.RandomFlip(), np.tile([[[0], [1]], [[2], [3]]], (400, 1, 1, 1)))
    flips, counts = np.unique(corners.reshape(-1, 4), axis=0, return_counts=True)
    assert flips.tolist() == [[0, 1, 2, 3], [1, 0, 3, 2], [2, 3, 0, 1], [3, 2, 1, 0]]
    assert counts.min() > 70


def test_random_crops_reach_every_window(random):
    image, layer = np.arange(12.0).reshape(3, 4, 1), layers.RandomCrop(2, 2)
    crops = {tuple(in_training(layer, image).ravel()) for _ in range(60)}
    assert crops == {(a, a + 1, a + 4, a + 5) for a in (0, 1, 2, 4, 5, 6)}
    expected = layers.Resizing(2, 2, crop_to_aspect_ratio=True)(image)
    np.testing.assert_array_equal(layer(image, training=False), expected)


@pytest.mark.parametrize(
    ("make", "low", "high"),
    [
        (lambda: layers.RandomTranslation(0, 0.1), 5 - 0.9, 5 + 0.9),
        (lambda: layers.RandomZoom((0.5, -0.2)), 4 + 0.8, 4 + 1.5),
        (lambda: layers.RandomRotation(0.25), 4, 5),
        (lambda: layers.RandomBrightness(0.1, (0, 10)), 4, 6),
        (lambda: layers.RandomContrast(0.5), 4.5, 5.5),
        (lambda: layers.RandomContrast((0.1, 0.3)), 4.9, 5.3),
    ],
)
def test_random_factors_fill_their_range(make, low, high, random):
    ramps = np.broadcast_to(np.arange(9.0)[:, None], (500, 9, 9, 1))
    beside_centre = in_training(make(), ramps)[:, 4, 5]
    assert (beside_centre.min(), beside_centre.max()) == pytest.approx((low, high), abs=0.03)


def test_first_weights(random):
    lstm, attention = layers.LSTM(3), layers.MultiHeadAttention(8, 16)
    lstm.build((None, None, 2))
    _, recurrent_kernel, bias = lstm.get_weights()
    assert bias.tolist() == [0] * 3 + [1] * 3 + [0] * 6
    assert_close(recurrent_kernel @ recurrent_kernel.T, np.eye(3))

    attention.build((None, None, 32), (None, None, 32))
    kernels = attention.get_weights()[::2]
    for kernel in kernels:
        assert np.abs(kernel).max() == pytest.approx(np.sqrt(6 / (32 + 8 * 16)), rel=0.01)
    assert not np.array_equal(kernels[0], kernels[1])

    both = layers.Bidirectional(layers.GRU(3, kernel_initializer=keras.initializers.HeNormal()))
    both.build((None, None, 2))
    assert not np.array_equal(both.get_weights()[0], both.get_weights()[3])


def test_padding_changes_nothing_however_deep_the_mask_has_to_go(random):
    tokens = keras.Input((None,), dtype="int32")
    x = layers.Embedding(9, 4, mask_zero=True)(tokens)
    x, state = layers.GRU(4, return_sequences=True, return_state=True)(x)
    x = layers.SimpleRNN(4, return_sequences=True, go_backwards=True)(x, initial_state=state)
    x = layers.TimeDistributed(layers.Dense(4))(x)
    x = layers.concatenate([x, layers.MultiHeadAttention(2, 2)(x, x)])
    x = layers.Bidirectional(layers.LSTM(2, return_sequences=True))(layers.Dropout(0.5)(x))
    x = layers.RNN([layers.GRUCell(3), layers.LSTMCell(2)], return_sequences=True)(x)
    model = keras.Model(tokens, [layers.GlobalAveragePooling1D()(x), layers.LSTM(2)(x)])
    expected = model.predict(np.array([[3, 1, 8]]), verbose=0)
    padded = model.predict(np.array([[3, 1, 8, 0, 0], [0, 3, 0, 1, 8]]), verbose=0)
    for rows, row in zip(padded, expected, strict=True):
        assert_close(rows, np.repeat(row, 2, axis=0))


def test_a_sample_that_is_all_padding_trains_without_nan(random):
    tokens = keras.Input((3,), dtype="int32")
    x = layers.BatchNormalization()(layers.Embedding(4, 4, mask_zero=True)(tokens))
    x = layers.Attention()([x, layers.MultiHeadAttention(2, 2)(x, x)])
    model = keras.Model(tokens, layers.GlobalAveragePooling1D()(x))
    model.compile("sgd", "mse")
    model.fit(np.zeros((2, 3)), np.ones((2, 4)), verbose=0)
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


@pytest.mark.parametrize("shape", [(3, 4), (2, 3, 4), (2, 1, 4), (2, 5, 3, 4)])
def test_an_attention_mask_has_the_axes_of_the_scores(shape, random):
    mask = random.random(shape) < 0.5
    query, value = random.normal(size=(2, 3, 6)), random.normal(size=(2, 4, 6))
    layer = layers.MultiHeadAttention(5, 2)
    _, free = map(np.asarray, layer(query, value, return_attention_scores=True))
    _, scores = layer(query, value, attention_mask=mask, return_attention_scores=True)
    kept = free * (mask[:, None] if mask.ndim == 3 else mask)
    assert_close(np.asarray(scores), kept / np.maximum(kept.sum(-1, keepdims=True), 1e-9))


def test_a_stateful_layer_goes_on_where_it_stopped_until_it_is_reset(random):
    x = random.normal(size=(2, 6, 3))
    stateful, plain = layers.LSTM(4, stateful=True), layers.LSTM(4)
    start = np.asarray(stateful(x[:, :2]))
    plain.build(x.shape)
    plain.set_weights(stateful.get_weights())
    assert_close(np.asarray(stateful(x[:, 2:])), plain(x))
    stateful.reset_state()
    np.testing.assert_array_equal(stateful(x[:, :2]), start)


def test_states_last_from_batch_to_batch_in_predict_and_fit():
    ones = dict(kernel_initializer="ones", recurrent_initializer="ones")
    counter = layers.SimpleRNN(1, None, stateful=True, **ones)
    model = keras.Sequential([keras.Input((3, 1), batch_size=1), counter])
    x, each = np.ones((2, 3, 1)), dict(batch_size=1, verbose=0)
    assert [model.predict(x, **each).ravel().tolist() for _ in range(2)] == [[3, 6], [9, 12]]
    counter.reset_state()
    model.compile(keras.optimizers.SGD(0.0), "mae")
    history = model.fit(x, np.zeros(2), epochs=2, shuffle=False, **each).history
    assert history["loss"] == [4.5, 10.5]


class PenalisedCell(layers.Layer):
    state_size = 2

    def __init__(self, penalty=0.0, **kwargs):
        super().__init__(**kwargs)
        self.penalty, self.dense = penalty, layers.Dense(2)

    def call(self, inputs, states):
        state = self.dense(inputs) + states[0]
        if self.penalty:
            self.add_loss(self.penalty * keras.ops.sum(state**2))
        return state, [state]


def test_a_loss_from_inside_a_cell_needs_the_loop_unrolled(random):
    x = random.normal(size=(4, 3, 5))
    looped, unrolled = (
        keras.Sequential([layers.RNN(PenalisedCell(0.5), return_sequences=True, unroll=unroll)])
        for unroll in (False, True)
    )
    for model in (looped, unrolled):
        model.compile("sgd", "mse")
    with pytest.raises(ValueError, match="unroll=True"):
        looped.fit(x, np.zeros((4, 3, 2)), verbose=0)
    states = unrolled.predict(x, verbose=0)
    assert unrolled.evaluate(x, states, verbose=0) == pytest.approx(0.5 * np.sum(states**2), 1e-5)


def test_each_direction_keeps_its_own_cell_through_saving(random, tmp_path):
    x = random.normal(size=(4, 3, 5))
    model = keras.Sequential(
        [keras.Input((3, 5)), layers.Bidirectional(layers.RNN(PenalisedCell()))]
    )
    model.save(tmp_path / "model")
    loaded = keras.models.load_model(tmp_path / "model", {"PenalisedCell": PenalisedCell})
    assert len(loaded.weights) == 4
    np.testing.assert_array_equal(loaded(x), model(x))


def test_an_attribute_that_is_changed_later_is_saved(random, tmp_path):
    model = keras.Sequential([keras.Input((3,)), layers.Dense(2, "softmax")])
    model.layers[0].activation = keras.activations.linear
    model.save(tmp_path / "model")
    x = random.normal(size=(4, 3))
    logits = keras.models.load_model(tmp_path / "model")(x)
    assert_close(np.asarray(logits), x @ model.get_weights()[0])


def test_a_cell_called_by_hand_agrees_with_its_layer(random):
    x, layer = random.normal(size=(2, 3, 5)), layers.GRU(4)
    expected, state = layer(x), np.zeros((2, 4))
    for step in range(3):
        _, state = layer.cell(x[:, step], state)
    assert_close(np.asarray(state), expected)
    assert layer.units == 4


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.LSTM(2, trainable=False),
        lambda: layers.Bidirectional(layers.GRU(2), trainable=False),
        lambda: layers.TimeDistributed(layers.Dense(2), trainable=False),
        lambda: layers.MultiHeadAttention(2, 2, trainable=False),
    ],
)
def test_a_layer_that_is_made_frozen_freezes_its_parts(make):
    layer, x = make(), keras.Input((3, 4))
    model = keras.Model(x, layer(x, x) if hasattr(layer, "num_heads") else layer(x))
    assert model.weights
    assert not model.trainable_weights
    model.trainable = True
    assert len(model.trainable_weights) == len(model.weights)


def test_an_embedding_takes_a_table_and_keeps_it_out_of_its_config():
    table = np.arange(6.0).reshape(3, 2)
    layer = layers.Embedding(3, 2, weights=[table], trainable=False)
    np.testing.assert_array_equal(layer(np.array([[2, 0]])), [table[[2, 0]]])
    assert "weights" not in layer.get_config()
    with pytest.warns(UserWarning, match="input_length"):
        layers.Embedding(3, 2, input_length=5)


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x,
        lambda x: x.tolist(),
        lambda x: [x[:1], x[1:40], x[40:]],
        lambda x: ((part, None) for part in np.split(x, 10)),
    ],
)
@pytest.mark.parametrize(("axis", "others"), [(-1, (0, 1)), (None, (0, 1, 2)), ((1, 2), (0,))])
def test_adapt_finds_the_statistics_of_all_the_data(form, axis, others, random, monkeypatch):
    monkeypatch.setattr("crosstrain._keras.layers.preprocessing.numbers._PART_SIZE", 50)
    x = 1e6 + random.normal(size=(100, 2, 3)) * [1, 2, 3] + np.arange(100)[:, None, None]
    layer = layers.Normalization(axis)
    layer.adapt(form(x))
    assert_close(np.asarray(layer.mean), x.mean(others, keepdims=True), 1e-7)
    assert_close(np.asarray(layer.variance), x.var(others, keepdims=True))


def test_a_model_follows_a_later_adapt_and_saves_it(random, tmp_path):
    x = random.normal(5, 3, (50, 2))
    model = keras.Sequential([keras.Input((2,)), layers.Normalization()])
    model.predict(x, verbose=0)
    model.layers[0].adapt(x)
    model.save(tmp_path / "model")
    for each in (model, keras.models.load_model(tmp_path / "model")):
        assert_close(each.predict(x, verbose=0), (x - x.mean(0)) / x.std(0))
