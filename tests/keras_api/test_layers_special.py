"""What the table of layer cases cannot show: layers that change weights, and the default format."""

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import graph, layers, ops
from graph.checking import assert_close

RANDOM = np.random.default_rng(0)


def test_spectral_normalization_divides_the_kernel_before_the_step():
    dense = layers.Dense(3, use_bias=False)
    model = keras.Sequential([keras.Input((4,)), layers.SpectralNormalization(dense, 60)])
    model.compile(keras.optimizers.SGD(0.1), "mse")
    kernel, x, y = (RANDOM.normal(size=shape) for shape in [(4, 3), (5, 4), (5, 3)])
    dense.kernel.assign(kernel)
    assert_close(model.predict(x, verbose=0), x @ kernel)
    model.train_on_batch(x, y)
    unit = kernel / np.linalg.norm(kernel, 2)
    assert_close(dense.kernel.numpy(), unit - 0.1 * 2 * x.T @ (x @ unit - y) / y.size)


def test_a_reversible_embedding_masks_only_on_the_way_in():
    layer = layers.ReversibleEmbedding(5, 3, tie_weights=False, mask_zero=True)
    rows = layer(np.array([[4, 0]]))
    table, reverse = layer.get_weights()
    assert rows._keras_mask.numpy().tolist() == [[True, False]]
    assert_close(layer(rows, reverse=True).numpy(), table[None, [4, 0]] @ reverse)


def test_a_convolutional_lstm_skips_masked_steps_and_carries_its_states():
    layer = layers.ConvLSTM1D(2, 2, stateful=True)
    x = RANDOM.normal(size=(1, 4, 3, 2))
    whole = layer(x[:, [0, 2, 3]]).numpy()
    layer.reset_state()
    layer(x[:, :2], mask=np.array([[True, False]]))
    assert_close(layer(x[:, 2:]).numpy(), whole)


@pytest.mark.parametrize("data_format", ["channels_first", "channels_last"])
def test_a_saved_model_keeps_the_default_format_that_it_was_made_with(data_format, tmp_path):
    keras.config.set_image_data_format("channels_first")
    try:
        parts = layers.Conv2D(2, 3), layers.MaxPooling2D(), layers.UpSampling2D(), layers.Flatten()
        model = keras.Sequential([keras.Input((3, 6, 8)), *parts])
        x = RANDOM.normal(size=(1, 3, 6, 8))
        assert ops.max_pool(x, 2).shape == (1, 3, 3, 4)
        model.save(tmp_path / "model.safetensors")
        keras.config.set_image_data_format(data_format)
        loaded = keras.saving.load_model(tmp_path / "model.safetensors")
        assert loaded.layers[0].output.shape == (None, 2, 4, 6)
        assert_close(loaded(x).numpy(), model(x).numpy())
    finally:
        keras.config.set_image_data_format("channels_last")


@pytest.mark.parametrize("kind", [layers.LSTM, layers.GRU])
def test_use_cudnn_chooses_between_the_fused_kernels_and_the_loop(kind):
    x, results = RANDOM.normal(size=(2, 3, 4)), []
    for choice in (True, False):
        keras.utils.set_random_seed(0)
        layer, inputs = kind(8, use_cudnn=choice), graph.placeholder(x.shape)
        results.append(layer(x).numpy())
        assert ("recurrent" in str(graph.function([inputs], layer(inputs)))) == choice
    assert_close(*results)
    with pytest.raises(ValueError, match="use_cudnn=True needs the default activations"):
        kind(8, "relu", use_cudnn=True)(x)


def test_flash_attention_can_be_switched_off_for_the_process():
    def is_fused(**options):
        x = graph.placeholder((1, 64, 2, 8))
        y = ops.dot_product_attention(x, x, x, **options)
        return "softmax" not in str(graph.function([x], y))

    keras.config.disable_flash_attention()
    try:
        assert is_fused(flash_attention=True) and not is_fused()
    finally:
        keras.config.enable_flash_attention()
    assert is_fused()


def test_time_distributed_gives_its_mask_to_the_layer():
    norm, x = layers.BatchNormalization(momentum=0), RANDOM.normal(size=(2, 3, 4))
    mask = np.array([[True, True, False], [True, False, False]])
    layers.TimeDistributed(norm)(x, mask=mask, training=True)
    assert_close(norm.moving_mean.numpy(), x[mask].mean(0))


def test_large_inputs_do_not_overflow_inside_float16_layers():
    x = RANDOM.normal(size=(1, 8, 2)).astype("float16") * 300
    for kind, options, inputs in [
        (layers.Attention, {}, [x, x]),
        (layers.STFTSpectrogram, dict(frame_length=4, window=None), x),
    ]:
        narrow, wide = (kind(dtype=name, **options)(inputs) for name in ("mixed_float16", None))
        assert_close(narrow.numpy().astype(float), wide.numpy(), 2e-3)


def test_attention_tells_its_output_shape_from_those_of_its_inputs():
    layer = layers.MultiHeadAttention(2, 4, output_shape=(3, 2))
    assert layer.compute_output_shape((None, 5, 8), (None, 7, 6)) == (None, 5, 3, 2)
    with pytest.raises(ValueError, match="a value for each key"):
        layer.compute_output_shape((None, 5, 8), (None, 7, 6), (None, 6, 6))
