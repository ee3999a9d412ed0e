"""The preprocessing layers against Keras's recorded results, and strings inside models."""

import copy
import json

import numpy as np
import pytest

import crosstrain as keras
from crosstrain import layers, ops
from keras_api import preprocessing_reference as reference
from keras_api.preprocessing_reference import CASES, NEW_TEXTS, TABLE, TEXTS
from keras_api.twins import assert_all_close

EXPECTED = dict(np.load(reference.RESULTS))
QUIET = dict(batch_size=2, shuffle=False, verbose=0)
LABELS = np.arange(len(TEXTS), dtype="float32")


def adapted(kind=layers.TextVectorization, data=TEXTS, **arguments):
    layer = kind(**arguments)
    layer.adapt(data)
    return layer


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case[0] for case in CASES])
def test_a_layer_and_its_copy_match_keras_on_tensorflow(number):
    layer, found = reference.result_of(keras, CASES[number])
    text = json.dumps(keras.saving.serialize_keras_object(layer))
    again = keras.saving.deserialize_keras_object(json.loads(text))(CASES[number][3])
    for result in (found, again.numpy()):
        np.testing.assert_allclose(result, EXPECTED[f"arr_{number}"], 1e-5, 2e-4, strict=False)
        assert result.shape == EXPECTED[f"arr_{number}"].shape


def test_a_model_that_keras_saved_brings_its_vocabularies():
    _, data = reference.text_and_table(keras)
    model = keras.models.load_model(reference.MODEL)
    assert_all_close([model.predict(data, verbose=0), model(data)], [EXPECTED["model"]] * 2)
    assert_all_close(keras.models.load_model(reference.SPACE)(TABLE), EXPECTED["table"])


@pytest.mark.parametrize("mode", ["int", "tf_idf"])
@pytest.mark.parametrize("is_stream", [False, True])
def test_text_inside_a_model_trains_as_its_numbers_do(mode, is_stream):
    vectorize = adapted(output_mode=mode, output_sequence_length=4 if mode == "int" else None)
    head = keras.Sequential([layers.Dense(1, kernel_initializer="ones")])
    inside = keras.Sequential([keras.Input((1,), dtype="string"), vectorize, copy.deepcopy(head)])
    data = (
        [keras.data.Dataset.from_tensor_slices((TEXTS, LABELS)).batch(2)]
        if is_stream
        else [TEXTS, LABELS]
    )
    for model, given in ((inside, data), (head, [vectorize(TEXTS).numpy(), LABELS])):
        model.compile("adam", "mse")
        model.fit(*given, epochs=2, **QUIET)
    assert_all_close(inside.get_weights(), head.get_weights())


class Reader(keras.Model):
    def __init__(self):
        super().__init__()
        self.vectorize, self.score = layers.TextVectorization(output_mode="count"), layers.Dense(1)

    def call(self, text):
        return self.score(self.vectorize(text))


@pytest.mark.parametrize("name", ["model.safetensors", "model.keras"])
def test_vocabularies_are_saved(name, tmp_path):
    model = Reader()
    model.vectorize.adapt([*TEXTS, "line\x1cbreaks\u2028too"])
    expected = model.predict(NEW_TEXTS, verbose=0)
    model.save(tmp_path / name)
    loaded = keras.models.load_model(tmp_path / name, {"Reader": Reader})
    assert_all_close(loaded.predict(NEW_TEXTS, verbose=0), expected)
    loaded.vectorize.set_vocabulary(model.vectorize.get_vocabulary(False)[::-1])
    assert not np.allclose(loaded.predict(NEW_TEXTS, verbose=0), expected)
    loaded.load_weights(tmp_path / name)
    assert_all_close(loaded(NEW_TEXTS), expected)


def test_a_feature_space_by_itself_in_a_model_and_from_a_file(tmp_path):
    space, table = reference.feature_space(keras), pytest.importorskip("pandas").DataFrame(TABLE)
    space.save(tmp_path / "space.keras")
    loaded = keras.models.load_model(tmp_path / "space.keras")
    model = keras.Sequential([loaded, layers.Identity()])
    found = [space(table), loaded(TABLE), model.predict(table, batch_size=4, verbose=0)]
    assert_all_close(found, [EXPECTED["table"]] * 3)
    assert_all_close(
        space({name: column[1] for name, column in TABLE.items()}), EXPECTED["table"][1]
    )
    loaded.adapt(keras.data.Dataset.from_tensor_slices((TABLE, np.zeros(6))), verbose=0)
    assert_all_close(loaded(TABLE), EXPECTED["table"])


@pytest.mark.parametrize("arguments", [dict(num_oov_indices=3, mask_token=0), dict(invert=True)])
def test_computed_integers_are_looked_up_on_the_device(arguments):
    lookup, x = layers.IntegerLookup(vocabulary=[7, -2, 4], **arguments), np.arange(-4, 8)[:, None]
    inputs = keras.Input((1,), dtype="int32")
    found = keras.Model(inputs, lookup(inputs + 1)).predict(x, verbose=0)
    assert found.tolist() == lookup(x + 1).numpy().tolist()


def test_ids_of_64_bits_stay_exact():
    ids = np.array([[2**53 + 1], [2**53], [5]])
    inputs = keras.Input((1,), dtype="int64")
    model = keras.Model(inputs, layers.IntegerLookup(vocabulary=[2**53, 2**53 + 1])(inputs))
    assert model.predict(ids, verbose=0).tolist() == [[2], [1], [0]]


def test_your_own_layer_and_functions_take_strings():
    class Words(layers.Layer):
        def __init__(self):
            super().__init__()
            self.vectorize = adapted(
                data=["A-b-a"], standardize=np.char.upper, split=lambda x: np.char.split(x, "-")
            )

        def call(self, text):
            return self.vectorize(text)

    assert Words()(np.array(["b-a-c", "a"])).numpy().tolist() == [[3, 2, 1], [2, 0, 0]]


def test_indices_turn_back_into_strings():
    lookup = layers.StringLookup(vocabulary=["a", "b"], invert=True)
    assert lookup(ops.argmax(np.eye(4), 1)).numpy().tolist() == ["[UNK]", "a", "b", "[UNK]"]


@pytest.mark.parametrize(
    "content", [b"a\nb c", b"\xef\xbb\xbfa\r\n\r\nb c\r\n", b"\n[UNK]\na\nb c\n"]
)
def test_a_vocabulary_file_as_people_save_it(content, tmp_path):
    (tmp_path / "words.txt").write_bytes(content)
    layer = layers.TextVectorization(vocabulary=tmp_path / "words.txt")
    assert layer.get_config()["vocabulary"] == ["a", "b c"]


def test_many_values_give_nearly_exact_quantiles(monkeypatch):
    monkeypatch.setattr("crosstrain._keras.layers.preprocessing.categories._MOST_VALUES", 100)
    values = np.random.default_rng(0).exponential(size=(200, 100))
    edges = adapted(layers.Discretization, iter(values), num_bins=4).bin_boundaries
    np.testing.assert_allclose([(values < x).mean() for x in edges], [0.25, 0.5, 0.75], atol=1e-3)


def _hashes_what_it_computes():
    inputs = keras.Input((1,), dtype="int32")
    keras.Model(inputs, layers.Hashing(3)(inputs + 1)).predict(np.ones((2, 1), int), verbose=0)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: layers.TextVectorization()(["a"]), "no vocabulary yet. Call adapt"),
        (lambda: adapted()(np.ones(2)), "expected strings, got float64"),
        (lambda: adapted()([["a", "b"]]), "split=None"),
        (lambda: adapted(data=["a", None]), "fillna"),
        (lambda: adapted(data=[""]), "got none"),
        (lambda: adapted(vocabulary=["a"]), "got both"),
        (lambda: adapted(data=keras.data.Dataset.from_tensors("a").repeat()), "expected steps"),
        (lambda: layers.StringLookup(vocabulary=["a", "a"]), "each token once"),
        (lambda: layers.StringLookup(vocabulary=["a"], num_oov_indices=0)(["b"]), "token 'b'"),
        (lambda: layers.StringLookup.from_config({"vocabulary": "words.txt"}), "no other files"),
        (lambda: layers.IntegerLookup(vocabulary=[1])([1.5]), "whole numbers, got 1.5"),
        (lambda: layers.CategoryEncoding(3)([3]), "below num_tokens"),
        (lambda: layers.Discretization([1, 0]), "ascending"),
        (lambda: reference.feature_space(keras)({"age": [1.0]}), "the column 'size'"),
        (lambda: reference.text_and_table(keras)[0].export("never.onnx"), "starts after it"),
        (_hashes_what_it_computes, "straight from the data"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        np.asarray(mistake())
