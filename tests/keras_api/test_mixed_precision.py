"""Dtype policies and loss scaling, and the traps of 16-bit arithmetic."""

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers, mixed_precision, ops
from keras_api.twins import running_on

# With one unit in the last place of each.
ULPS = dict(mixed_bfloat16=2.0**-7, mixed_float16=2.0**-10)
RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.standard_normal((16, 6, 6, 3), np.float32)
LABELS = RANDOM.integers(0, 4, 16)


@pytest.fixture(autouse=True)
def float32_afterwards():
    yield
    mixed_precision.set_global_policy("float32")


@pytest.fixture(params=ULPS)
def policy(request):
    mixed_precision.set_global_policy(request.param)
    return mixed_precision.global_policy()


def wide(x):
    return np.asarray(ops.cast(x, "float32")).astype(float)


def assert_within(actual, expected, tolerance):
    assert np.isfinite(wide(actual)).all()
    assert np.abs(wide(actual) - expected).max() <= tolerance * np.abs(expected).max()


def classifier(optimizer="adam", **options):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input(IMAGES.shape[1:]),
            *(layers.Conv2D(8, 3), layers.BatchNormalization(), layers.ReLU()),
            *(layers.Reshape((16, 8)), layers.GRU(8), layers.Dropout(0.2)),
            layers.Dense(4, "softmax"),
        ]
    )
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"], **options)
    return model


def fit(model, epochs=1, x=IMAGES):
    return model.fit(x, LABELS, 8, epochs, verbose=0, shuffle=False).history["loss"]


def assert_same(first, second):
    for a, b in zip(first, second, strict=True):
        np.testing.assert_array_equal(np.asarray(a), np.asarray(b))


def test_a_layer_computes_in_16_bits_on_float32_weights(policy):
    layer, other = layers.Dense(3), layers.Dense(3, dtype="float32")
    assert layer(IMAGES).dtype == layer.compute_dtype == policy.name.removeprefix("mixed_")
    assert layer.kernel.dtype == layer.variable_dtype == "float32"
    assert other(layer(IMAGES)).dtype == "float32"
    mixed_precision.set_global_policy("float32")
    assert layers.Dense.from_config(layer.get_config()).dtype_policy == policy


def attend(x):
    return layers.MultiHeadAttention(2, 8, dtype=None)(x, x, use_causal_mask=True)


HEAVY = {
    "dense": ((5, 37), lambda x: layers.Dense(19, "gelu")(x)),
    "vocabulary": ((3, 16), lambda x: layers.Dense(1027)(x)),
    "stem": ((9, 9, 3), lambda x: layers.Conv2D(16, 7, 2, "same")(x)),
    "conv": ((6, 5, 16), lambda x: layers.Conv2D(12, 3, padding="same")(x)),
    "transposed": ((3, 3, 8), lambda x: layers.Conv2DTranspose(5, 3, 2)(x)),
    "depthwise": ((6, 5, 16), lambda x: layers.DepthwiseConv2D(3)(x)),
    "batch_norm": ((7, 16), lambda x: layers.BatchNormalization()(x, training=True) + x),
    "layer_norm": ((7, 24), lambda x: layers.LayerNormalization()(x)),
    "rms_norm": ((7, 24), lambda x: layers.RMSNormalization()(x)),
    "attention": ((9, 16), attend),
    "lstm": ((5, 6), lambda x: layers.LSTM(10, return_sequences=True)(x)),
    "gru": ((5, 6), lambda x: layers.GRU(8, go_backwards=True)(x)),
}


@pytest.mark.parametrize("name", HEAVY)
def test_a_heavy_layer_agrees_with_float32_on_the_same_rounded_inputs(name, policy, device):
    """Its kernels are each held to float64, and float32 layers to Keras."""
    (shape, build), random = HEAVY[name], np.random.default_rng(1)

    def rounded(array):
        return wide(ops.cast(array, policy.compute_dtype)).astype(np.float32)

    def step(model, x, seed):
        with keras.GradientTape() as tape:
            tape.watch(x)
            y = model(x, training=True)
            loss = ops.sum(ops.cast(y, "float32") * seed)
        return [y, *tape.gradient(loss, [x, *model.trainable_weights])]

    def made():
        keras.utils.set_random_seed(0)
        x = keras.Input(shape)
        return keras.Model(x, build(x))

    model = made()
    mixed_precision.set_global_policy("float32")
    twin = made()
    model.set_weights([rounded(w + random.uniform(0, 0.1, w.shape)) for w in twin.get_weights()])
    twin.set_weights(model.get_weights())
    x, seed = (
        ops.convert_to_tensor(rounded(random.standard_normal((2, *s))))
        for s in (shape, twin.output_shape[1:])
    )
    expected = [wide(each) for each in step(twin, x, seed)]
    with running_on(device):
        actual = keras.graph.compile(lambda x: step(model, x, seed))(wide(x))
    floor = max(np.abs(each).max() for each in expected[2:]) / 8  # some gradients are truly zero
    for ours, theirs in zip(actual, expected, strict=True):
        assert np.abs(wide(ours) - theirs).max() <= 2 * ULPS[policy.name] * max(
            np.abs(theirs).max(), floor
        )


def test_training_follows_float32(policy, device):
    with running_on(device):
        narrow = fit(classifier(), 3)
    mixed_precision.set_global_policy("float32")
    assert 0 < np.abs(np.subtract(narrow, fit(classifier(), 3))).max() < 2 * ULPS[policy.name]


@pytest.mark.parametrize("suffix", ["keras", "safetensors"])
def test_a_saved_model_resumes_bit_for_bit(policy, suffix, tmp_path):
    model = classifier()
    fit(model)
    model.save(tmp_path / f"model.{suffix}")
    expected = fit(model)
    mixed_precision.set_global_policy("float32")
    loaded = keras.models.load_model(tmp_path / f"model.{suffix}")
    assert loaded.layers[0].dtype_policy == policy
    assert fit(loaded) == expected
    assert_same(loaded.variables, model.variables)
    assert_same(loaded.optimizer.variables, model.optimizer.variables)


def test_the_16_bit_copy_follows_every_change_to_a_weight(policy):
    model = keras.Sequential([keras.Input((2,)), layers.Dense(1, use_bias=False)])
    model.compile(keras.optimizers.SGD(0.25), "mse", auto_scale_loss=False)
    x = np.eye(2, dtype=np.float32)
    for value in (2.0, -4.0):
        model.set_weights([np.full((2, 1), value)])
        assert wide(model.predict(x, verbose=0)).tolist() == [[value]] * 2
        model.train_on_batch(x, np.zeros((2, 1)))
        assert wide(model.predict(x, verbose=0)).tolist() == [[0.75 * value]] * 2


def test_a_change_through_dlpack_reaches_the_16_bit_copy(policy):
    model = keras.Sequential([keras.Input((2,)), layers.Dense(1, use_bias=False)])
    model.predict(np.ones((1, 2)), verbose=0)
    borrowed = np.from_dlpack(model.weights[0])
    for value in (2.0, -4.0):
        borrowed[...] = value
        assert wide(model.predict(np.ones((1, 2)), verbose=0)).item() == 2 * value


def test_an_exported_model_runs_in_float32(policy, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = classifier()
    model.export(tmp_path / "model.onnx", format="onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (exported,) = session.run(None, {session.get_inputs()[0].name: IMAGES})
    assert_within(model.predict(IMAGES, verbose=0), exported, 2 * ULPS[policy.name])


def test_a_frozen_weight_can_be_16_bits_alone():
    frozen = layers.Dense(8, dtype="bfloat16", trainable=False)
    model = keras.Sequential(
        [keras.Input(IMAGES.shape[1:]), layers.Flatten(), frozen, layers.Dense(4, "softmax")]
    )
    model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
    losses = fit(model, 5)
    assert frozen.kernel.numpy().nbytes == 2 * frozen.kernel.size
    assert losses[-1] < losses[0]


def test_only_float16_scales_the_loss(policy):
    is_scaled = isinstance(classifier().optimizer, mixed_precision.LossScaleOptimizer)
    assert is_scaled == (policy.name == "mixed_float16")
    assert type(classifier(auto_scale_loss=False).optimizer) is keras.optimizers.Adam


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda: keras.optimizers.Adam(weight_decay=0.1),
        lambda: keras.optimizers.RMSprop(use_ema=True),
        lambda: keras.optimizers.SGD(momentum=0.9, global_clipnorm=1.0),
        lambda: keras.optimizers.Adam(gradient_accumulation_steps=2),
    ],
)
def test_a_step_that_overflows_changes_only_the_scale(optimizer, device):
    mixed_precision.set_global_policy("mixed_float16")
    with running_on(device):
        model = classifier(optimizer())
        fit(model)
        inner, scale = model.optimizer.inner_optimizer, model.optimizer.dynamic_scale.numpy()
        before = [x.numpy() for x in (*model.weights, *inner.variables)]
        model.train_on_batch(IMAGES[:8] * 1e6, LABELS[:8])
    assert_same([x.numpy() for x in (*model.weights, *inner.variables)], before)
    assert model.optimizer.dynamic_scale.numpy() == scale / 2


def test_the_scale_doubles_after_enough_finite_steps():
    optimizer = mixed_precision.LossScaleOptimizer(keras.optimizers.SGD(0.5), 8.0, 2)
    weight, scales = keras.Variable([1.0]), []
    for _ in range(4):
        optimizer.apply([optimizer.scale_loss(ops.ones(1))], [weight])
        scales.append(optimizer.dynamic_scale.numpy())
    assert (scales, weight.numpy().tolist()) == ([8, 16, 16, 32], [-1])


@pytest.mark.parametrize("scales", [False, True])
def test_an_own_step_is_right_whether_or_not_it_scales_its_loss(scales):
    class Plain(keras.Sequential):
        def train_step(self, data):
            with keras.GradientTape() as tape:
                loss = ops.mean(ops.cast(self(data[0]), "float32"))
                loss = self.optimizer.scale_loss(loss) if scales else loss
            self.optimizer.apply(tape.gradient(loss, self.weights), self.weights)
            return {}

    model = Plain([keras.Input((1,)), layers.Dense(1, None, False, "zeros", dtype="mixed_float16")])
    model.compile(keras.optimizers.SGD(0.25))
    model.fit(np.ones((4, 1)), np.ones((4, 1)), verbose=0)
    assert model.get_weights()[0].item() == -0.25


def softmax(x):
    x = np.exp(x - x.max(-1, keepdims=True))
    return x / x.sum(-1, keepdims=True)


@pytest.mark.parametrize("flash", [None, False])
def test_scores_beyond_float16_and_rows_with_no_key(policy, flash, device):
    q, k, v = (
        ops.cast(RANDOM.standard_normal((1, 6, 1, 8)) * n, policy.compute_dtype)
        for n in (400, 400, 1)
    )
    mask = np.arange(6) >= 2
    scores = np.einsum("qd,kd->qk", wide(q)[0, :, 0], wide(k)[0, :, 0]) / 8**0.5
    assert np.abs(scores).max() > 65504
    expected = softmax(np.where(mask & np.tri(6, dtype=bool), scores, -1e30)) @ wide(v)[0, :, 0]

    def attended(q):
        with keras.GradientTape() as tape:
            tape.watch(q)
            y = ops.dot_product_attention(q, k, v, mask=mask, is_causal=True, flash_attention=flash)
        return y, tape.gradient(y, q)

    with running_on(device):
        y, gradient = keras.graph.compile(attended)(q)
    assert_within(y[0, :, 0], expected, ULPS[policy.name])
    assert np.isfinite(wide(gradient)).all()


def test_a_mask_constant_beyond_float16(policy):
    class Masked(keras.Layer):
        def call(self, x, hidden):
            return ops.softmax(x + hidden * -1e9)

    x, hidden = np.float32([[1, 2, 3], [1, 2, 3]]), np.float32([[0, 0, 1], [1, 1, 1]])
    expected = [[*softmax(x[0, :2]), 0], [1 / 3] * 3]
    assert_within(Masked()(x, hidden), np.array(expected), ULPS[policy.name])
    assert_within(
        layers.Softmax()(x, mask=hidden == 0)[0], np.array(expected[0]), ULPS[policy.name]
    )


@pytest.mark.parametrize("size", [0.0, 1e-4, 3e4])
@pytest.mark.parametrize(
    ("make", "centres", "axis"),
    [
        (layers.LayerNormalization, True, 1),
        (layers.RMSNormalization, False, 1),
        (layers.BatchNormalization, True, 0),
        (lambda epsilon: layers.GroupNormalization(1, epsilon=epsilon), True, 1),
    ],
)
def test_a_tiny_epsilon_and_the_squares_of_large_values(policy, make, centres, axis, size):
    x = wide(ops.cast(np.random.default_rng(2).uniform(-2, 2, (8, 8)) * size, policy.compute_dtype))
    centred = x - x.mean(axis, keepdims=True) * centres
    expected = centred / np.sqrt((centred**2).mean(axis, keepdims=True) + 1e-12)
    assert_within(make(epsilon=1e-12)(x, training=True), expected, ULPS[policy.name])


def test_squares_in_a_layer_of_ones_own_and_in_a_loss(policy):
    class Norm(keras.Layer):
        def call(self, x):
            return x * ops.rsqrt(ops.mean(ops.square(x), -1, keepdims=True) + 1e-12)

    y = ops.cast(np.float32([[512, -512], [0, 0]]), policy.compute_dtype)
    assert wide(Norm()(y)).tolist() == [[1, -1], [0, 0]]
    assert float(keras.losses.MeanSquaredError()(np.zeros((2, 2)), y)) == 512**2 / 2


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_token_numbers_are_not_rounded(policy, dtype):
    class Inside(keras.Layer):
        def __init__(self):
            super().__init__()
            self.embedding = layers.Embedding(5003, 1)

        def call(self, tokens):
            return self.embedding(tokens)

    tokens = np.array([[257, 2049, 4097, 5001]])
    for layer in (layers.Embedding(5003, 1), Inside()):
        model = keras.Sequential([keras.Input((4,), dtype=dtype), layers.Reshape((2, 2)), layer])
        model.set_weights([np.arange(5003.0)[:, None] % 7])
        assert (
            wide(model.predict(tokens, verbose=0)).ravel().tolist() == (tokens % 7).ravel().tolist()
        )


def test_positions_and_rotary_angles_are_not_rounded(policy):
    class Rotary(keras.Layer):
        def call(self, x):
            positions = ops.cast(ops.arange(x.shape[1]), self.compute_dtype)
            return x * ops.cos(positions * 0.37)

    assert_within(
        Rotary()(np.ones((1, 5000), np.float32))[0],
        np.cos(np.arange(5000) * 0.37),
        ULPS[policy.name],
    )


def test_a_wrong_policy_is_refused_by_name():
    with pytest.raises(ValueError, match="mixed_bfloat16 or mixed_float16, got 'mixed_bf16'"):
        mixed_precision.set_global_policy("mixed_bf16")
