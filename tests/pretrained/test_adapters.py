"""LoRA for a whole model."""

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers, pretrained
from pretrained import tiny

LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


@pytest.mark.parametrize("policy", ["float32", "bfloat16"])
def test_adapters_train_save_alone_and_merge(policy, tmp_path):
    keras.utils.set_random_seed(0)
    folder, y = tiny.folder_of("LlamaForCausalLM", tmp_path), np.array([2, 0])
    model, again = (pretrained.load(folder, num_classes=3, dtype=policy) for _ in "ab")
    body = {w: w.numpy() for w in model.weights[:-1]}
    model.enable_lora(2, 4, targets=["q_proj", "layers.1.mlp.*"])
    assert len(model.trainable_weights) == 2 * 5 + 1
    model.compile(keras.optimizers.Adam(0.03), LOSS)
    history = model.fit(tiny.IDS, y, epochs=10, verbose=0).history["loss"]
    assert history[-1] < history[0] / 4
    assert all((weight.numpy() == value).all() for weight, value in body.items())
    trained = sum(weight.size for weight in model.trainable_weights)
    assert sum(x.size for x in model.optimizer.variables if x.ndim) == 2 * trained

    expected = model(tiny.IDS).numpy()
    model.save_lora(tmp_path / "lora.safetensors")
    assert (tmp_path / "lora.safetensors").stat().st_size < 4 * trained + 2000
    again.load_lora(tmp_path / "lora.safetensors")
    np.testing.assert_array_equal(again(tiny.IDS), expected)
    model.save_pretrained(tmp_path / "merged")
    again.merge_lora()
    assert len(again.trainable_weights) == len(body) + 1
    for merged in (again, pretrained.load(tmp_path / "merged")):
        np.testing.assert_allclose(
            merged(tiny.IDS), expected, 0, 1e-4 if policy == "float32" else 0.1
        )

    other = pretrained.load(folder, num_classes=4)
    with pytest.raises(ValueError, match="head included"):
        other.load_lora(tmp_path / "lora.safetensors")
    assert len(other.trainable_weights) == len(body) + 1


def test_any_model_takes_them():
    inner = keras.Sequential([layers.Conv1D(4, 2), layers.BatchNormalization()], name="inner")
    model = keras.Sequential([keras.Input((5, 3)), inner, layers.Dense(2, name="head")])
    with pytest.raises(ValueError, match="'query', which names no fitting layer"):
        pretrained.enable_lora(model, 2, targets="query")
    pretrained.enable_lora(model, 2, keep=["head"])
    names = [weight.name for weight in model.trainable_weights]
    assert names == ["lora_kernel_a", "lora_kernel_b", "kernel", "bias"]
    assert not inner.layers[1].trainable
