"""Keras's files: between crosstrain and real Keras, and from crosstrain to itself."""

import contextlib
import importlib
import inspect
import json
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import crosstrain
from crosstrain._keras.config import built_ins
from crosstrain._keras.saving.keras_files.operations import as_operation
from keras_api.layer_cases import FAMILIES, perturb, scaled_square
from keras_api.small_models import assert_same_bits, classifier, labels, noisy_convnet, numbers
from keras_api.twins import assert_all_close, real_keras

FIXTURES = Path(__file__).with_name("fixtures")
CUSTOM = {"scaled_square": scaled_square}
load_model = crosstrain.saving.load_model


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def keras(monkeypatch):
    """Its weights start as zeros, which spares JAX a compilation for each shape."""
    keras = real_keras()
    for name in ("VarianceScaling", "Orthogonal", "RandomUniform", "Zeros", "Ones"):
        monkeypatch.setattr(
            getattr(keras.initializers, name),
            "__call__",
            lambda self, shape, dtype=None: np.zeros(shape, dtype or "float32"),
        )
    return keras


def by_layer(model):
    return {layer.name: layer.get_weights() for layer in model.layers if layer.weights}


def assert_same_layers(actual, expected):
    assert by_layer(actual).keys() == by_layer(expected).keys()
    for name, arrays in by_layer(expected).items():
        assert_same_bits(actual.get_layer(name).get_weights(), arrays)


def there_and_back(keras, model, custom=CUSTOM):
    model.save("ours.keras")
    theirs = keras.saving.load_model("ours.keras", custom)
    assert_same_layers(theirs, model)
    theirs.save("theirs.keras")
    return theirs, load_model("theirs.keras", custom)


@pytest.mark.filterwarnings("ignore:.*mask")
@pytest.mark.parametrize("family", FAMILIES)
def test_every_layer_goes_to_keras_and_back(keras, family):
    random = np.random.default_rng(0)
    ends = [case.connect(crosstrain) for case in FAMILIES[family]]
    model = crosstrain.Model(*([x for pair in ends for x in pair[side]] for side in (0, 1)))
    perturb(model, random)
    x = [array for case in FAMILIES[family] for array in case.data(random)]
    theirs, back = there_and_back(keras, model)
    expected = model(x, training=False)
    assert_all_close(back(x, training=False), expected, 1e-6)
    kinds = [case.layer for case in FAMILIES[family] for _ in case.outputs]
    for kind, ours, in_keras in zip(kinds, expected, theirs.predict_on_batch(x), strict=True):
        if kind != "RandomCrop":  # which Keras 3.16 skips in prediction, against its own shape rule
            assert_all_close(ours, in_keras)


def tangled(keras):
    """Shared and nested layers, ops, masks, and dicts at both ends."""
    layers, ops = keras.layers, keras.ops
    words, extra = keras.Input((5,), dtype="int32", name="words"), keras.Input((4,), name="extra")
    start = keras.Input((4,))
    inner = keras.Model(start, [layers.Dense(4)(start), layers.Dense(2)(start)], name="inner")
    shared = keras.Sequential([layers.Dense(4, "sigmoid"), layers.Dropout(0.5)], name="shared")
    text = layers.GRU(4)(layers.Embedding(7, 3, mask_zero=True)(words))
    x = ops.concatenate([shared(text), shared(extra) * 2.0], axis=1)
    x = ops.clip(ops.einsum("bi,bi->bi", x[:, 1:5], ops.gelu(x[..., :4])), -1.0, 3.0)
    x = ops.pad(keras.activations.tanh(x), ((0, 0), (1, 0)), constant_values=2.0)[:, :4]
    first, second = inner(x - np.arange(4, dtype="float32"))
    outputs = dict(first=ops.mean(first, axis=1, keepdims=True), second=second)
    return keras.Model(dict(words=words, extra=extra), outputs)


@pytest.mark.filterwarnings("ignore:.*mask")
def test_a_tangled_model_predicts_the_same_in_keras(keras):
    model = tangled(crosstrain)
    perturb(model, np.random.default_rng(0))
    x = dict(words=np.array([[1, 2, 3, 0, 0], [6, 5, 4, 3, 2]], "int32"), extra=numbers(2, 4))
    theirs, back = there_and_back(keras, model)
    assert_all_close(model(x), theirs.predict(x, verbose=0))
    assert_all_close(back(x), model(x), 1e-6)
    assert not np.allclose(back(x, training=True)["second"], back(x)["second"])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Adam", dict(amsgrad=True, use_ema=True, gradient_accumulation_steps=2)),
        ("RMSprop", dict(momentum=0.5, centered=True)),
        ("SGD", dict(momentum=0.9)),
        *(
            (name, {})
            for name in ("AdamW", "Nadam", "Adamax", "Adadelta", "Adagrad", "Lamb", "Lion")
        ),
    ],
)
def test_each_of_an_optimizers_variables_keeps_its_meaning(keras, name, arguments):
    model = classifier(optimizer=getattr(crosstrain.optimizers, name)(0.01, **arguments))
    model.fit(numbers(12, 4), labels(12), batch_size=4, verbose=0)
    theirs, back = there_and_back(keras, model)
    assert_same_bits(back.optimizer.variables, model.optimizer.variables)

    def meanings(optimizer):
        """Slots of one weight have one shape, so only their names tell them apart."""
        named = {x.name: np.asarray(x) for x in optimizer.variables}
        return {key.removeprefix(f"{model.name}_"): x for key, x in named.items() if x.ndim}

    ours, expected = meanings(model.optimizer), meanings(theirs.optimizer)
    if name in ("Adam", "RMSprop"):
        assert ours.keys() == expected.keys()
        assert_same_bits([ours[key] for key in expected], expected.values())
    else:
        assert_same_bits(ours.values(), expected.values())
    assert int(theirs.optimizer.variables[0]) == 3


def test_what_compile_was_given_goes_to_keras_and_back(keras):
    def objects(module):
        """One of each class whose defaults will do."""
        for name in sorted(set(module.__all__) - {"Loss", "Metric"}):
            with contextlib.suppress(TypeError):
                if isinstance(kind := getattr(module, name), type):
                    yield kind()

    rate = crosstrain.optimizers.schedules.CosineDecay(0.1, 10, warmup_target=0.2, warmup_steps=2)
    losses, metrics = list(objects(crosstrain.losses)), list(objects(crosstrain.metrics))
    assert min(len(losses), len(metrics)) > 10
    start = crosstrain.Input((2,))
    model = crosstrain.Model(start, [crosstrain.layers.Dense(1)(start) for _ in losses])
    weights = list(range(len(losses)))
    model.compile(crosstrain.optimizers.SGD(rate), losses, weights, [metrics, *[[]] * weights[-1]])
    model.optimizer.build(model.trainable_weights)
    theirs, back = there_and_back(keras, model)
    given = back._objectives.arguments
    assert [type(x).__name__ for x in theirs.loss] == [type(x).__name__ for x in losses]
    assert list(map(type, [*given["loss"], *given["metrics"][0]])) == [*map(type, losses + metrics)]
    assert given["loss_weights"] == weights
    assert back.optimizer.get_config()["learning_rate"]["config"] == rate.get_config()


NO_CLASS = {
    *("eye", "identity", "ones", "tri", "zeros", "empty", "extract_patches_3d"),
    *("bartlett", "blackman", "hamming", "hanning", "kaiser"),
    *("custom_gradient", "grad", "jvp", "vectorize", "carried_mask"),
    *("cond", "switch", "scan", "associative_scan", "fori_loop", "while_loop", "map"),
    "vectorized_map",
}


def test_keras_has_a_class_for_each_op_that_takes_tensors(keras):
    for kind in ("ops", "ops.image"):
        for name in sorted(built_ins(kind).keys() - NO_CLASS):
            parameters = inspect.signature(built_ins(kind)[name]).parameters.values()
            args = [each.name for each in parameters if each.kind < each.KEYWORD_ONLY]
            kwargs = {each.name: 0 for each in parameters if each.kind == each.KEYWORD_ONLY}
            function = dict(module=f"keras.{kind}", config=name)
            entry, _, named = as_operation(function, args, kwargs)
            operation = getattr(importlib.import_module(entry["module"]), entry["class_name"])
            for given, method in ((entry["config"], operation.__init__), (named, operation.call)):
                assert given.keys() <= inspect.signature(method).parameters.keys(), name


def test_lora_is_merged_for_keras_and_kept_apart_for_us(keras):
    def made(k, rank=None):
        return k.Sequential([k.Input((4,)), k.layers.Dense(3, lora_rank=rank)])

    ours, x = made(crosstrain, 2), numbers(2, 4)
    ours.set_weights([numbers(*weight.shape) for weight in ours.weights])
    ours.save_weights("m.weights.h5")
    for other in (
        made(keras, 2),
        made(crosstrain),
        made(crosstrain, 1),
        same := made(crosstrain, 2),
    ):
        other.load_weights("m.weights.h5")
        np.testing.assert_allclose(other(x), ours(x), atol=1e-5)
    np.testing.assert_equal(same.get_weights(), ours.get_weights())


def block_model(keras):
    class Block(keras.layers.Layer):
        def __init__(self, width, **kwargs):
            super().__init__(**kwargs)
            self.width = width
            self.parts = [keras.layers.Dense(width), keras.layers.Dense(width)]

        def build(self, shape):
            self.count = self.add_weight((), "ones", trainable=False)
            self.gain = self.add_weight((shape[-1],), "ones")

        def call(self, x):
            return self.parts[1](self.parts[0](x * self.gain)) + self.count

    class Net(keras.Model):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            # Keras finds those that sort after "layers" through that list.
            self.stem, self.block = keras.layers.Dense(5, name="stem"), Block(2, name="block")
            self.top = keras.layers.Dense(3, name="top")

        def call(self, x):
            return self.top(self.block(self.stem(x)))

    return {"Block": Block, "Net": Net}


@pytest.mark.filterwarnings("ignore:.*build")
def test_a_subclassed_model_goes_to_keras_and_back(keras):
    classes, x = block_model(crosstrain), numbers(2, 4)
    model = classes["Net"]()
    model(x)
    perturb(model, np.random.default_rng(0))
    model.save("ours.keras")
    theirs = keras.saving.load_model("ours.keras", block_model(keras))
    assert_same_layers(theirs, model)
    theirs.save("theirs.keras")
    assert_same_bits([load_model("theirs.keras", classes)(x)], [model(x)])
    assert_same_bits([load_model("ours.keras", classes)(x)], [model(x)])
    with pytest.raises(ValueError, match=r"Unknown class or function 'Net'.*custom_objects"):
        load_model("theirs.keras")


def test_keras_loads_our_file_of_weights(keras):
    model, theirs = classifier(), classifier(keras)
    model.fit(numbers(8, 4), labels(8), verbose=0)
    model.save_weights("m.weights.h5")
    theirs.optimizer.build(theirs.trainable_variables)
    theirs.load_weights("m.weights.h5")
    assert_same_bits(theirs.weights, model.weights)
    assert_same_bits(theirs.optimizer.variables, model.optimizer.variables)


@pytest.mark.parametrize("name", ["keras_3.keras", "keras_3.weights.h5"])
def test_training_goes_on_from_a_file_of_keras_as_it_did_in_keras(name):
    """The fixtures come from make_keras_fixtures.py."""
    if name.endswith(".keras"):
        model = load_model(FIXTURES / name)
    else:
        model = classifier(optimizer=crosstrain.optimizers.Adam(0.05, amsgrad=True))
        model.load_weights(FIXTURES / name)
    model.fit(numbers(12, 4), labels(12), batch_size=4, shuffle=False, verbose=0)
    assert_all_close(model.get_weights(), list(np.load(FIXTURES / "keras_3.npz").values()))


@pytest.mark.parametrize("name", ["torch_3.3.3", "torch_3.16.0", "tensorflow_3.1.1"])
def test_files_of_other_backends_and_releases_train_on(name):
    arguments = dict(x=numbers(12, 4), y=labels(12), batch_size=4, shuffle=False, verbose=0)
    model = load_model(FIXTURES / f"{name}.keras")
    blank = crosstrain.models.model_from_json((FIXTURES / f"{name}.json").read_text())
    blank.set_weights(model.get_weights())
    assert_same_bits([blank(arguments["x"])], [model(arguments["x"])])
    model.fit(**arguments)
    assert_all_close(model.get_weights(), list(np.load(FIXTURES / f"{name}.npz").values()))


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "expected the JSON of a model"), ('{"keras_version": "2.15.0"}', "expected a model")],
)
def test_json_that_is_not_a_model_is_refused(text, message):
    with pytest.raises(ValueError, match=f"model_from_json: .*{message}"):
        crosstrain.models.model_from_json(text)


@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5"])
def test_our_own_run_resumes_bit_for_bit_from_a_checkpoint(name):
    x, y, is_whole = numbers(12, 8, 8, 2), labels(12), name.endswith(".keras")
    model, other = noisy_convnet(), noisy_convnet(seed=4)
    for each in (model, other):
        each.layers[4].bias.trainable = False
    checkpoint = crosstrain.callbacks.ModelCheckpoint(name, save_weights_only=not is_whole)
    model.fit(x, y, batch_size=4, verbose=0, callbacks=[checkpoint])
    if is_whole:
        other = load_model(name)
    else:
        other.load_weights(name)
    first, second = (each.fit(x, y, batch_size=4, verbose=0).history for each in (model, other))
    assert first == second
    assert_same_bits(other.variables, model.variables)


def rewritten(source, **changes):
    """A copy of an archive, with functions applied to members named by their first word."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile("new.keras", "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, changes.get(name.split(".")[0], bytes)(old.read(name)))
    return "new.keras"


def test_an_edited_config_is_obeyed():
    classifier().save("m.keras")
    model = load_model(rewritten("m.keras", config=lambda x: x.replace(b'"tanh"', b'"relu"')))
    assert model.get_layer("hidden").activation is crosstrain.activations.relu


@pytest.mark.parametrize(("version", "drops"), [("3.3.3", True), ("3.16.0", False)])
def test_training_false_counts_only_where_the_user_wrote_it(version, drops):
    start, x = crosstrain.Input((40,)), np.ones((1, 40), "float32")
    crosstrain.Model(start, crosstrain.layers.Dropout(0.5)(start, training=False)).save("m.keras")
    metadata = json.dumps(dict(keras_version=version))
    model = load_model(rewritten("m.keras", config=lambda x: x + b" ", metadata=lambda _: metadata))
    assert (model(x, training=True).numpy() == 0).any() == drops


def with_layer(**entry):
    def change(text):
        config = json.loads(text)
        config["config"]["layers"].append(entry)
        return json.dumps(config)

    return dict(config=change)


LAMBDA = dict(class_name="__lambda__", config=dict(code="AAAA"))
BAD_ARCHIVES = [
    (with_layer(module="keras.layers", class_name="JaxLayer", config={}), "Unknown.*'JaxLayer'"),
    (with_layer(module="os", class_name="function", config="getcwd"), "Unknown.*'getcwd'"),
    (with_layer(module="keras.layers", class_name="Lambda", config=dict(function=LAMBDA)), "code"),
    (dict(config=lambda x: x.replace(b'"units": 5', b'"units": 5, "sparse": true')), "sparse"),
    (dict(config=lambda x: x.replace(b'"units": 5', b'"units": 50000000')), "than the file holds"),
    (dict(config=lambda x: x[:40]), "does not describe a model"),
    (dict(config=lambda x: b"[" * 100_000), "does not describe a model"),
    (dict(metadata=lambda x: b'{"keras_version": "2.15.0"}'), "one of Keras 2.15"),
    (dict(model=lambda x: x[:3000]), "damaged or truncated"),
    (dict(model=lambda x: bytes(20 << 20)), "oversized"),
]


@pytest.mark.parametrize(("changes", "message"), BAD_ARCHIVES)
def test_a_bad_archive_is_refused(changes, message):
    with pytest.raises(ValueError, match=f"new.keras: .*{message}"):
        load_model(rewritten(FIXTURES / "keras_3.keras", **changes))


@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5"])
def test_a_damaged_file_is_refused_and_changes_nothing(name):
    model, other = classifier(), classifier()
    (model.save if name.endswith(".keras") else model.save_weights)(name)
    content, before = Path(name).read_bytes(), other.get_weights()
    at = content.index(model.get_weights()[2].tobytes())
    for damaged in (content[: len(content) // 2], content[:at] + b"oops" + content[at + 4 :]):
        Path(name).write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged or truncated"):
            other.load_weights(name)
    assert_same_bits(other.get_weights(), before)


def test_a_broken_heap_is_refused_before_hdf5_hangs_on_it():
    content = bytearray((FIXTURES / "keras_3.weights.h5").read_bytes())
    first_entry = content.index(b"GCOL") + 16
    content[first_entry : first_entry + 16] = bytes(16)
    Path("m.weights.h5").write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        classifier().load_weights("m.weights.h5")


def virtual(file, place):
    layout = h5py.VirtualLayout((3,), "f4")
    layout[:] = h5py.VirtualSource("other.h5", "x", (3,))
    file.create_virtual_dataset(place, layout)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f, at: f.update({at: h5py.ExternalLink("other.h5", "x")}), "never followed"),
        (lambda f, at: f.update({at: f["layers"]}), "never followed"),
        (lambda f, at: f.create_dataset(at, (3,), "f4", external=[("x", 0, 12)]), "other files"),
        (virtual, "other files"),
        (lambda f, at: f.create_dataset(at, (1 << 40,), "f4", chunks=(4,)), "oversized"),
        (lambda f, at: f.update({at: "text"}), "expected numbers"),
        (lambda f, at: f.update({at: np.zeros(4, "f4")}), r"\(3,\) for 'head/bias', got.*\(4,\)"),
        (lambda f, at: f.move("optimizer/vars/0", at), "damaged: it lacks 'optimizer/vars/0'"),
        (lambda f, at: None, "nothing for 'head/bias'"),
        (lambda f, at: f.attrs.update(model_config="{}"), "damaged: it lacks.*layer_names"),
    ],
)
def test_bad_weights_are_refused_and_change_nothing(change, message):
    classifier().save_weights("m.weights.h5")
    with h5py.File("m.weights.h5", "r+") as file:
        del file["layers/dense_1/vars/1"]
        change(file, "layers/dense_1/vars/1")
    model = classifier()
    before = model.get_weights()
    with pytest.raises(ValueError, match=message):
        model.load_weights("m.weights.h5")
    assert_same_bits(model.get_weights(), before)


def test_skip_mismatch_loads_the_layers_that_fit():
    source = classifier()
    source.save_weights("m.weights.h5")
    model = crosstrain.Sequential([crosstrain.Input((4,)), crosstrain.layers.Dense(5)])
    with pytest.raises(ValueError, match=r"no place for 'layers/dense_1/vars/0'.*skip_mismatch"):
        model.load_weights("m.weights.h5")
    with pytest.warns(UserWarning, match="Left them out"):
        model.load_weights("m.weights.h5", skip_mismatch=True)
    assert_same_bits(model.weights, source.weights[:2])


def test_another_optimizers_state_is_left_out():
    model = classifier(optimizer=crosstrain.optimizers.AdamW(amsgrad=True))
    with pytest.warns(UserWarning, match="left out the optimizer's state"):
        model.load_weights(FIXTURES / "keras_3.weights.h5")
    assert int(model.optimizer.iterations) == 0


def test_a_wrong_name_is_refused_before_training():
    model, checkpoint = classifier(), crosstrain.callbacks.ModelCheckpoint("best.h5")
    with pytest.raises(ValueError, match=r"legacy format.*\.keras"):
        model.fit(numbers(4, 4), labels(4), verbose=0, callbacks=[checkpoint])
    assert int(model.optimizer.iterations) == 0
    with pytest.raises(ValueError, match=r"ends in \.weights\.h5"):
        model.save_weights("m.h5")
    with pytest.raises(ValueError, match="weights only"):
        load_model(FIXTURES / "keras_3.weights.h5")


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match=r"pip install h5py$"):
        classifier().save("m.keras")
