"""Each family computes what transformers or timm does, and is an ordinary model."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

import crosstrain as keras
from crosstrain import pretrained
from pretrained import tiny

LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def assert_as_recorded(outputs, name, tolerance=1e-4):
    expected = np.array(tiny.record(name)["outputs"])
    actual = tiny.real_parts(np.asarray(outputs))
    np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max())


@pytest.mark.parametrize("name", tiny.CASES)
def test_its_outputs_and_the_way_back(name, tmp_path):
    folder = tiny.folder_of(name, tmp_path)
    model = pretrained.load(folder)
    assert_as_recorded(model(tiny.inputs_for(name)), name)
    model.save_pretrained(tmp_path / "back")
    given, written = (load_file(x / "model.safetensors") for x in (folder, tmp_path / "back"))
    assert written.keys() == given.keys()
    for key, tensor in given.items():
        np.testing.assert_array_equal(written[key], tensor, strict=True)
    config = json.loads((tmp_path / "back" / "config.json").read_text())
    assert config.get("architectures", [name]) == [name]


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("BertForSequenceClassification", "model.keras"),
        ("LlamaForCausalLM", "model.safetensors"),
        ("ViTForImageClassification", "model.safetensors"),
    ],
)
def test_it_is_saved_and_exported(name, file, tmp_path):
    model, x = pretrained.load(tiny.folder_of(name, tmp_path)), tiny.inputs_for(name)
    model.save(tmp_path / file)
    again = keras.saving.load_model(tmp_path / file)
    assert_as_recorded(again(x), name)
    assert (again.task, again.preprocessor) == (model.task, model.preprocessor)
    assert again._card.files == model._card.files
    runtime = pytest.importorskip("onnxruntime")
    signature = [keras.Input(x.shape[1:], dtype=model.input.dtype, name="x")]
    model.export(tmp_path / "model.onnx", verbose=False, input_signature=signature)
    session = runtime.InferenceSession(tmp_path / "model.onnx")
    feed = {session.get_inputs()[0].name: x.astype(model.input.dtype)}
    assert_as_recorded(session.run(None, feed)[0], name)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "bfloat16", "float16"])
def test_a_policy_of_16_bits(policy, tmp_path):
    name = "Qwen2ForCausalLM"
    model = pretrained.load(tiny.folder_of(name, tmp_path), dtype=policy)
    assert {w.dtype for w in model.weights} == {keras.DTypePolicy(policy).variable_dtype}
    assert model.output.dtype == "float32"
    assert_as_recorded(model(tiny.IDS), name, tolerance=0.05)
    assert model.generate([3, 5], 1)[-1] == np.argmax(model(np.array([[3, 5]]))[0, -1])


def test_a_new_head_learns_and_the_body_can_be_cut_off(tmp_path):
    keras.utils.set_random_seed(0)
    folder = tiny.folder_of("DistilBertForMaskedLM", tmp_path)
    model = pretrained.load(folder, labels=["no", "yes"])
    body = keras.Model(model.input, model.get_layer("features").output)
    np.testing.assert_allclose(body(tiny.IDS), pretrained.load(folder, task="features")(tiny.IDS))
    x = model.tokenizer(["a b", "c", "A d e", "f f"])
    model.compile(keras.optimizers.Adam(0.01), LOSS)
    model.fit(x, np.array([1, 0, 1, 0]), epochs=30, verbose=0)
    model.save_pretrained(tmp_path / "tuned")
    tuned = pretrained.load(tmp_path / "tuned")
    assert [tuned.labels[n] for n in np.argmax(tuned(x), -1)] == ["yes", "no", "yes", "no"]


def test_remat_changes_no_step(tmp_path):
    folder, results = tiny.folder_of("GPT2LMHeadModel", tmp_path), []
    for mode in (None, "full"):
        keras.utils.set_random_seed(0)
        with keras.RematScope(mode):
            model = pretrained.load(folder)
        model.compile(keras.optimizers.SGD(0.1), LOSS)
        model.train_on_batch(tiny.IDS, tiny.IDS[::-1])
        needed = model.memory_needed(*np.ones((2, 1, 256), np.int32))
        results.append((np.concatenate(model.get_weights(), None), needed.temporaries))
    np.testing.assert_allclose(results[1][0], results[0][0], 1e-5, 1e-6)
    assert results[1][1] < 0.75 * results[0][1]
