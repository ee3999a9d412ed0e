"""Exported models pass ONNX's checker, and ONNX Runtime computes what we do."""

import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import onnx
import onnxruntime
import pytest

import crosstrain
from caffe.running import GOLDENS, cases
from crosstrain import caffe, layers, ops
from crosstrain._cli import main
from crosstrain._keras import tree
from crosstrain.datasets import _digits
from keras_api.layer_cases import CASES, perturb
from keras_api.small_models import classifier, numbers

LENET = Path(__file__).parents[2] / "examples" / "caffe_lenet"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def checked_session(path="m.onnx"):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def run(session, arrays):
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, arrays, strict=True)))


def assert_same(actual, expected):
    for ours, theirs in zip(actual, map(np.asarray, expected), strict=True):
        np.testing.assert_allclose(ours, theirs, 0, 1e-4, strict=True)


def assert_exports(model, arrays, **arguments):
    model.export("m.onnx", format="onnx", verbose=False, **arguments)
    session = checked_session()
    for size in (1, len(arrays[0])):
        batch = [x[:size] for x in arrays]
        expected = model(batch if len(batch) > 1 else batch[0], training=False)
        assert_same(run(session, batch), tree.flatten(expected))
    return session


@pytest.mark.parametrize("case", CASES, ids=str)
def test_layer(case):
    random, model = np.random.default_rng(0), crosstrain.Model(*case.connect(crosstrain))
    perturb(model, random)
    assert_exports(model, case.data(random))


def computing(function):
    class Custom(crosstrain.Model):
        def call(self, x):
            return function(x)

    model = Custom(name="mine")
    model.build((None, 4, 6))
    return model


FUNCTIONS = {
    "angles": lambda x: ops.arctan2(x * 0.0, x) + ops.arcsinh(x),
    "across the batch": lambda x: x - ops.mean(x, axis=0) + ops.sum(x) / ops.shape(x)[0],
    "batch folded": lambda x: ops.reshape(ops.reshape(x, (-1, 6))[::-1], x.shape),
    "batch twice": lambda x: ops.matmul(x[:, 0], ops.transpose(x[:, 1])),
    "batch doubled": lambda x: ops.concatenate([x, x, x[-1:]], axis=0)[1:],
    "batch counted": lambda x: x[:, 0, 0] + ops.arange(x.shape[0]),
    "array of the batch's size": lambda x: x[:, 0] + np.tile(np.arange(6.0), (len(x), 1)),
    "truth and integers": lambda x: [x > 0, ops.argmax(x, 1) // 2, ops.where(x > 1, x < 2, x < 0)],
    "extremes": lambda x: [ops.argmin(x), ops.prod(x, 2), ops.min(x, (1, 2)), ops.sort(x)],
    "picks": lambda x: ops.take_along_axis(x, ops.argmax(x, 2, keepdims=True), 2),
    "segments": lambda x: ops.segment_sum(ops.transpose(x), np.array([0, 1, 0, 2, 2, 1]), 3),
    "moves": lambda x: ops.cumsum(ops.pad(x, ((0, 0), (1, 2), (2, 0)), "reflect"), 1)[:, ::-2],
    "functions": lambda x: ops.softplus(x) + ops.expm1(x) * ops.sin(x) + ops.round(x) % 3,
    "its input and a constant": lambda x: [x, ops.ones((len(x), 2))],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_custom_model(name):
    assert_exports(computing(FUNCTIONS[name]), [numbers(3, 4, 6)])


def test_the_file_has_the_models_names_and_a_free_batch():
    start = crosstrain.Input((None, 3), name="steps")
    model = crosstrain.Model(start, layers.GRU(2, name="code")(start))
    with pytest.raises(ValueError, match=r"'steps' has the shape \(None, None, 3\).*signature"):
        model.export("m.onnx")
    session = assert_exports(model, [numbers(2, 5, 3)], input_signature=[crosstrain.Input((5, 3))])
    ends = [(x.name, x.shape) for x in (*session.get_inputs(), *session.get_outputs())]
    assert ends == [("steps", ["batch", 5, 3]), ("code", ["batch", 2])]


def applying(layer, batch_size=None, **call):
    start = crosstrain.Input((4, 6), batch_size)
    return crosstrain.Model(start, layer(start, **call))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: applying(layers.Dropout(0.5, name="odd"), training=True), "random numbers"),
        (lambda: applying(layers.GRU(2, stateful=True, name="odd"), 2), "state that lasts"),
        (lambda: applying(layers.Lambda(lambda x: x[::2], name="odd")), "from the batch size"),
        (lambda: applying(layers.Lambda(lambda x: x * len(x) ** 0.5, name="odd")), "batch size"),
        (
            lambda: applying(
                layers.Lambda(lambda x: ops.categorical_crossentropy(x, x, True), name="odd")
            ),
            "the op CrossEntropy",
        ),
    ],
)
def test_what_onnx_cannot_express_is_named_with_its_layer(build, message):
    Path("m.onnx").write_text("old")
    with pytest.raises(ValueError, match=f"layer 'odd' uses .*{message}"):
        build().export("m.onnx")
    assert Path("m.onnx").read_text() == "old"


def test_another_format_and_a_missing_extra_are_refused(monkeypatch):
    with pytest.raises(ValueError, match=r"format='onnx'.*'tf_saved_model'"):
        classifier().export("m", format="tf_saved_model")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"pip install onnx$"):
        classifier().export("m.onnx")


@pytest.mark.parametrize("name", ["m.keras", "m.safetensors"])
def test_the_command_exports_a_saved_model(name):
    model, x = classifier(), numbers(5, 4)
    model.save(name)
    assert main(["export", name, "m.onnx"]) == 0
    assert_same(run(checked_session(), [x]), [model(x)])


# Those of the phase TRAIN, and the losses, are no part of a deployed net.
_UNDEPLOYED = "loss", "accuracy", "train", "backward"


@pytest.mark.parametrize(
    "name", [x for x in cases("layer") if not any(w in x for w in _UNDEPLOYED)]
)
def test_caffe_layer(name):
    net = caffe.Net(GOLDENS / name / "net.prototxt", caffe.TEST)
    random = np.random.default_rng(0)
    for blob in (blob for blobs in net.params.values() for blob in blobs):
        blob.data[...] = random.uniform(0.1, 0.5, blob.shape)
    net.save("m.caffemodel")
    assert (
        main(["export", f"{GOLDENS / name}/net.prototxt", "m.onnx", "--weights=m.caffemodel"]) == 0
    )
    arrays = [random.uniform(0.1, 1, net.blobs[x].shape).astype("float32") for x in net.inputs]
    arrays = [np.round(x) for x in arrays] if "embed" in name else arrays
    expected = net.forward(**dict(zip(net.inputs, arrays, strict=True)))
    assert_same(run(checked_session(), arrays), [expected[x] for x in net.outputs])


def test_trained_caffe_lenet(capsys):
    (images, digits), (held_out, answers) = _digits.load_data()
    order = np.random.default_rng(0).permutation(len(digits))
    prepared = lambda x: (x[:, None].astype("float32") - 33) * np.float32(0.008)  # noqa: E731
    shutil.copy(LENET / "deploy.prototxt", ".")
    with h5py.File("digits.h5", "w") as file:
        file.update(images=prepared(images[order]), labels=digits[order].astype("float32"))
    Path("list.txt").write_text("digits.h5")
    body = (LENET / "net.prototxt").read_text().partition('layer {\n  name: "conv1"')
    Path("net.prototxt").write_text(
        'layer { name: "digits" type: "HDF5Data" top: "images" top: "labels" '
        f'hdf5_data_param {{ source: "list.txt" batch_size: 50 }} }} {body[1]}{body[2]}'
    )
    Path("solver.prototxt").write_text(
        'net: "net.prototxt" solver_mode: CPU max_iter: 100 base_lr: 0.02 momentum: 0.9 '
        'lr_policy: "fixed" random_seed: 1 snapshot_prefix: "lenet"'
    )
    assert main(["train", "--solver=solver.prototxt"]) == 0
    weights = "lenet_iter_100.caffemodel"
    assert main(["export", "deploy.prototxt", "m.onnx", "--weights", weights]) == 0

    session, net = checked_session(), caffe.Net("deploy.prototxt", weights, caffe.TEST)
    for x in (prepared(held_out[:1]), prepared(held_out[::10])):
        net.blobs["images"].reshape(*x.shape)
        (found,) = run(session, [x])
        assert_same([found], [net.forward(images=x)["probabilities"]])
    assert (found.argmax(1) == answers[::10]).mean() > 0.85

    capsys.readouterr()
    assert main(["export", "net.prototxt", "m.onnx", "--weights", weights]) == 1
    assert main(["export", "deploy.prototxt", "m.onnx"]) == 1
    Path("more.prototxt").write_text(Path("deploy.prototxt").read_text().replace("conv2", "new"))
    assert main(["export", "more.prototxt", "m.onnx", "--weights", weights]) == 1
    errors = capsys.readouterr().err
    assert all(words in errors for words in ("deploy net", "--weights", "for layer 'new'"))
