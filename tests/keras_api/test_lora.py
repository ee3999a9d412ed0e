import numpy as np
import pytest

import crosstrain as ct
from crosstrain import layers

CASES = {
    "dense": (lambda: layers.Dense(5), (3, 4)),
    "einsum": (lambda: layers.EinsumDense("abc,cde->abde", (3, 2, 5), bias_axes="e"), (3, 4)),
    "einsum_reordered": (lambda: layers.EinsumDense("abc,dc->abd", (3, 5)), (3, 4)),
    "conv": (lambda: layers.Conv2D(4, 3, strides=2), (5, 5, 2)),
    "grouped": (lambda: layers.Conv1D(4, 3, groups=2), (5, 4)),
    "embedding": (lambda: layers.Embedding(7, 5), (3,)),
}


@pytest.mark.parametrize("name", CASES)
def test_an_adapter_trains_saves_and_merges(name, tmp_path):
    make, shape = CASES[name]
    rng = np.random.default_rng(0)
    x = rng.integers(0, 7, (6, *shape)).astype("int32" if name == "embedding" else "float32")
    layer, plain = make(), make()
    model = ct.Sequential([ct.Input(shape, dtype=x.dtype), layer])
    before, kernel = model.predict(x, verbose=0), layer.get_weights()[0]
    layer.enable_lora(2, lora_alpha=3)
    model.trainable = True
    np.testing.assert_allclose(model.predict(x, verbose=0), before, atol=1e-6)

    model.compile(ct.optimizers.Adam(0.1), "mse")
    model.fit(x, before + 1, epochs=2, verbose=0)
    frozen, *bias, a, b = layer.get_weights()
    assert (frozen == kernel).all() and b.any()
    plain(x)
    plain.set_weights([kernel + 1.5 * a.astype("float64") @ b, *bias])
    expected = plain(x).numpy()
    model.save(tmp_path / "model.crosstrain")
    loaded = ct.saving.load_model(tmp_path / "model.crosstrain")
    assert len(loaded.weights) == len(model.weights)
    for each in (model, loaded):
        np.testing.assert_allclose(each.predict(x, verbose=0), expected, atol=1e-4)

    layer.merge_lora()
    assert len(layer.trainable_weights) == len(layer.weights) == len(plain.weights)
    assert "lora_rank" not in layer.get_config()
    np.testing.assert_allclose(model.predict(x, verbose=0), expected, atol=1e-4)


def test_what_cannot_be_adapted_says_why():
    layer = layers.Dense(2)
    with pytest.raises(ValueError, match="built"):
        layer.enable_lora(1)
    layer.build((None, 2))
    with pytest.raises(ValueError, match="no adapter"):
        layer.merge_lora()
    layer.enable_lora(1)
    with pytest.raises(ValueError, match="already"):
        layer.enable_lora(1)
    with pytest.raises(ValueError, match="constraint"):
        layers.Dense(2, kernel_constraint="non_neg", lora_rank=1).build((None, 2))


@pytest.mark.parametrize("suffix", ["safetensors", "keras"])
def test_an_adapter_inside_another_layer_is_saved_and_goes_on_training(suffix, tmp_path):
    inputs, attention = ct.Input((3, 4)), layers.MultiHeadAttention(2, 4)
    model = ct.Model(inputs, attention(inputs, inputs))
    attention.value_dense.enable_lora(2, 8)
    model.compile("adam", "mse")
    x = np.random.default_rng(0).normal(size=(2, 3, 4))
    model.train_on_batch(x, x)
    model.save(tmp_path / f"model.{suffix}")
    loaded = ct.saving.load_model(tmp_path / f"model.{suffix}")
    for each in (model, loaded):
        each.train_on_batch(x, x)
    np.testing.assert_equal(loaded.get_weights(), model.get_weights())
