"""crosstrain.caffe.Net, and the layers and fillers that the reference cases lack."""

import subprocess
import sys

import numpy as np
import pytest

from caffe.running import assert_close, layer, write_net
from crosstrain import caffe

X = np.random.default_rng(0).normal(size=(2, 3, 4, 6)).astype(np.float32)
G = np.random.default_rng(1).normal(size=X.shape).astype(np.float32)
GAUSSIAN = 'weight_filler { type: "gaussian" std: 0.3 }'
CONV = layer(
    "Convolution", "x", "c", f"convolution_param {{ num_output: 2 kernel_size: 3 {GAUSSIAN} }}"
)
RELU = layer("ReLU", "c", "c", name="relu")
DENSE = layer("InnerProduct", "c", "y", f"inner_product_param {{ num_output: 5 {GAUSSIAN} }}")


def net_of(*layers, phase=caffe.TRAIN, shape=X.shape):
    return caffe.Net(write_net(*layers, x=shape), phase)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize(
    ("layers", "function"),
    [
        (layer("Swish", body="swish_param { beta: 1.5 }"), lambda x: x * sigmoid(1.5 * x)),
        (layer("Clip", body="clip_param { min: -0.5 max: 1 }"), lambda x: x.clip(-0.5, 1)),
        (layer("Threshold", body="threshold_param { threshold: 0.3 }"), lambda x: 1.0 * (x > 0.3)),
        (layer("Sigmoid") + layer("TanH", "y", "y"), lambda x: np.tanh(sigmoid(x))),
        (
            layer("Split", "x", "a b c")
            + layer("Silence", "c", "")
            + layer("Eltwise", "a b", body="eltwise_param { operation: PROD }"),
            np.square,
        ),
    ],
    ids=["swish", "clip", "threshold", "tanh_in_place", "split_silence"],
)
def test_elementwise_layers(layers, function, on_device):
    net, x = net_of(layers), X.astype(np.float64)
    assert net.outputs == ["y"]
    assert_close(net.forward(x=X)["y"], function(x))
    assert_close(net.backward(y=G)["x"], G * (function(x + 1e-6) - function(x - 1e-6)) / 2e-6)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("kernel_size: 1 stride: 2", X[:, :, ::2, ::2]),
        ("kernel_size: 1 stride: 2 pool: AVE", X[:, :, ::2, ::2]),
        ("kernel_size: 4 stride: 3 round_mode: FLOOR", X[..., :4].max((2, 3), keepdims=True)),
    ],
)
def test_pooling_at_the_edge(options, expected):
    net = net_of(layer("Pooling", body=f"pooling_param {{ {options} }}"))
    assert_close(net.forward(x=X)["y"], expected)


def test_crop():
    crop = layer("Crop", "x like", body="crop_param { axis: 1 offset: [1, 0, 2] }")
    net = caffe.Net(write_net(crop, x=X.shape, like=(1, 2, 3, 3)), caffe.TEST)
    net.blobs["x"].data[...] = X
    assert_close(net.forward()["y"], X[:, 1:, :3, 2:5])


def test_dropout_draws_afresh_and_backward_uses_its_mask(on_device):
    net = net_of(
        layer("Dropout", "x", "x", "dropout_param { dropout_ratio: 0.75 }"), shape=(40, 50)
    )
    ones = np.ones((40, 50))
    first, second = (net.forward(x=ones)["x"].copy() for _ in range(2))
    assert set(first.flat) == {0, 4}
    assert first.mean() == pytest.approx(1, abs=0.15)
    assert (first * second).mean() == pytest.approx(1, abs=0.35)
    assert_close(net.backward(x=ones)["x"], second)


def test_propagate_down_and_accumulating_diffs():
    net = net_of(CONV.replace("convolution_param", "propagate_down: false convolution_param"))
    seed = np.ones_like(net.forward(x=X)["c"])
    for count in (1, 2):
        assert not net.backward(c=seed)["x"].any()
        assert_close(net.params["c"][1].diff, [16 * count] * 2)
    net.clear_param_diffs()
    net.backward()
    assert_close(net.params["c"][1].diff, [16] * 2)


@pytest.mark.parametrize(
    ("filler", "mean", "deviation"),
    [
        ('type: "constant" value: 3', 3, 0),
        ('type: "uniform" min: 1 max: 4', 2.5, 0.75**0.5),
        ('type: "gaussian" mean: 2 std: 3', 2, 3),
        ('type: "gaussian" sparse: 10', 0, 0.5),
        ('type: "xavier"', 0, 500**-0.5),
        ('type: "xavier" variance_norm: FAN_OUT', 0, 1000**-0.5),
        ('type: "msra" variance_norm: AVERAGE', 0, 375**-0.5),
        ('type: "positive_unitball"', 1 / 500, 3**-0.5 / 500),
    ],
)
def test_fillers(filler, mean, deviation):
    caffe.set_random_seed(0)
    options = f"convolution_param {{ num_output: 40 kernel_size: 5 weight_filler {{ {filler} }} }}"
    dummy = f"dummy_data_param {{ shape {{ dim: [40, 20, 5, 5] }} data_filler {{ {filler} }} }}"
    net = net_of(layer("DummyData", "", "d", dummy), layer("Convolution", "d", "y", options))
    drawn = [net.forward(["d"])["d"].copy() for _ in range(2)]
    assert np.array_equal(*drawn) == (deviation == 0)
    for values in (net.params["y"][0].data, *drawn):
        assert values.mean() == pytest.approx(mean, abs=deviation / 30)
        assert values.std() == pytest.approx(deviation, rel=0.04)


def test_bilinear_filler():
    options = 'num_output: 3 group: 3 kernel_size: 4 weight_filler { type: "bilinear" }'
    net = net_of(layer("Deconvolution", body=f"convolution_param {{ {options} }}"))
    assert_close(net.params["y"][0].data[2, 0], np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 16)


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        (dict(phase=caffe.TRAIN), "ac"),
        (dict(phase=caffe.TEST, level=2), "bcd"),
        (dict(phase=caffe.TEST, level=4, stages=["x"]), "bce"),
        (dict(phase=caffe.TRAIN, stages=["x", "y"]), "a"),
    ],
)
def test_phases_levels_and_stages(state, expected):
    rules = dict(
        a="include { phase: TRAIN }",
        b="exclude { phase: TRAIN }",
        c='exclude { stage: "x" stage: "y" }',
        d="include { min_level: 1 max_level: 3 }",
        e='include { stage: "x" not_stage: "y" } include { stage: "z" }',
    )
    path = write_net(*(layer("ReLU", "x", top, rule) for top, rule in rules.items()), x=(1,))
    assert caffe.Net(path, **state).outputs == list(expected)


def test_arrays_are_live_even_through_views():
    net = net_of(DENSE.replace('"c"', '"x"'))
    image, row = net.blobs["x"].data[1], net.params["y"][0].data[3]
    output = net.forward()["y"]
    image[...], row[...] = X[1], 2
    del row
    net.forward()
    assert output[1, 3] == pytest.approx(2 * X[1].sum(), rel=1e-4)
    net.params["y"][1].data[3] = 1
    assert net.forward()["y"][0, 3] == 1
    assert (net.params["y"][0].data[3] == 2).all()


def test_reshape_keeps_the_weights():
    net = net_of(CONV, RELU, DENSE)
    expected = net.forward(x=X)["y"].copy()
    net.blobs["x"].reshape(1, 3, 4, 6)
    assert_close(net.forward(x=X[1:])["y"], expected[1:])
    assert (net.blobs["c"].shape, net.blobs["c"].num, net.blobs["c"].count) == ((1, 2, 2, 4), 1, 16)
    net.blobs["x"].reshape(1, 3, 6, 4)  # the same number of values, in another layout
    y = net.forward(x=X[1:].reshape(1, 3, 6, 4))["y"]
    assert_close(y, net.blobs["c"].data.reshape(1, -1) @ net.params["y"][0].data.T)
    net.blobs["x"].reshape(1, 3, 9, 9)
    with pytest.raises(ValueError, match=r"net.prototxt:4: layer 'y'.*\(5, 98\)"):
        net.forward()
    net.blobs["x"].reshape(*X.shape)
    assert_close(net.forward(x=X)["y"], expected)


def test_parts_of_a_net():
    net = net_of(CONV, RELU, DENSE)
    assert net.forward(x=X, end="c")["c"].min() < 0
    hidden = net.forward(end="relu")["c"]
    net.blobs["c"].diff[...] = 1
    net.backward(start="relu")
    assert_close(net.blobs["c"].diff, 1.0 * (hidden > 0))
    assert_close(net.params["c"][1].diff, (hidden > 0).sum((0, 2, 3)))
    hidden[...] = 1
    weights = net.params["y"][0].data
    assert_close(net.forward(start="y")["y"][0], weights.sum(1))
    assert_close(net.backward(y=np.ones((2, 5)), end="y")["c"][0].ravel(), weights.sum(0))
    with pytest.raises(ValueError, match="latest forward"):
        net.backward()


@pytest.mark.parametrize("save", ["save", "save_hdf5"])
def test_saved_weights_load(save):
    layers = CONV.replace('name: "c"', 'name: "block/c"'), RELU, DENSE
    net = net_of(*layers)
    net.params["y"][1].data[...] = 7
    getattr(net, save)("modèle 1")
    expected = net.forward(x=X)["y"]
    for copy in (
        caffe.Net("net.prototxt", "modèle 1", caffe.TEST),
        caffe.Net("net.prototxt", 1, weights="modèle 1"),
    ):
        np.testing.assert_array_equal(copy.forward(x=X)["y"], expected)

    other = net_of(layers[0], RELU, DENSE.replace("5", "6"))
    before = other.params["block/c"][0].data.copy()
    with pytest.raises(ValueError, match=r"'y' needs the shape \(6, 16\)"):
        other.copy_from("modèle 1")
    np.testing.assert_array_equal(other.params["block/c"][0].data, before)


def test_mistakes_in_calls():
    net = net_of(CONV, RELU, DENSE)
    with pytest.raises(ValueError, match=r"reshape\(...\) first"):
        net.forward(x=X[:1])
    with pytest.raises(ValueError, match="Did you mean 'relu'"):
        net.forward(end="rleu")
    with pytest.raises(ValueError, match="only an input"):
        net.blobs["c"].reshape(3)
    with pytest.raises(TypeError, match="TRAIN or TEST"):
        caffe.Net("net.prototxt", "weights")


def test_the_extra_is_imported_late_and_named_if_missing():
    script = (
        "import sys; sys.modules['lmdb'] = None; import crosstrain; print('ok'); crosstrain.caffe"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "ok\n"
    assert done.stderr.endswith("pip install lmdb\n")
