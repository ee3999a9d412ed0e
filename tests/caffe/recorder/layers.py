"""Cases of one forward and backward pass."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recorder.common import (
    Draw,
    blobs_of,
    block,
    caffe,
    conv,
    dense,
    layer,
    pb,
    pool,
    save_expected,
)

if TYPE_CHECKING:
    from collections.abc import Iterator

    from recorder.common import Arrays


class LayerCase(NamedTuple):
    """One forward and backward pass. Inputs named label* get no gradient."""

    name: str
    layers: str
    inputs: "Arrays"
    phase: str = "TRAIN"
    backward: bool = True
    stat_count: float = 0.0  # BatchNorm's third blob, the stored scale factor
    legacy: bool = False  # V1 `layers` syntax and V1 weights


def convolution_cases(d: Draw) -> "Iterator[LayerCase]":
    """Yield Convolution, Deconvolution and InnerProduct cases."""
    groups = d.size(2, 3)
    variants = {
        "plain": f"kernel_size: {d.size(2, 3)}",
        "pad_stride": f"kernel_size: 3 pad: {d.size(1, 2)} stride: 2",
        "group": f"kernel_size: {d.size(2, 3)} group: {groups}",
        "dilation": f"kernel_size: 2 dilation: {d.size(2, 3)} pad: 1",
        "rect": f"kernel_h: 2 kernel_w: {d.size(3, 4)} stride_h: 1 stride_w: 2 pad_h: 0 pad_w: 1",
        "repeated": "kernel_size: [3, 2] stride: [2, 1] pad: [1, 0] dilation: [1, 2]",
        "1x1_no_bias": "kernel_size: 1 bias_term: false",
    }
    for name, fields in variants.items():
        grouped = name == "group"
        outputs = 2 * groups if grouped else d.size(2, 4)
        x = d.image(2 * groups if grouped else 0)
        spec = f"num_output: {outputs} {fields}"
        yield LayerCase(f"conv_{name}", conv(spec), {"x": x})
        if name in {"pad_stride", "group", "dilation", "rect"}:
            text = layer("Deconvolution", body=block("convolution", spec))
            yield LayerCase(f"deconv_{name}", text, {"x": x[:, :, :3, :4]})
    for name, fields in {
        "chw": "",
        "axis": "axis: 2",
        "transpose": "transpose: true",
        "last_axis_no_bias": "axis: -1 bias_term: false",
    }.items():
        text = dense(f"num_output: {d.size(3, 4)} {fields}")
        yield LayerCase(f"inner_product_{name}", text, {"x": d.image()})


def pooling_cases(d: Draw) -> "Iterator[LayerCase]":
    """Yield pooling cases whose sizes force a partial or a dropped last window."""
    even, odd = 2 * d.size(3, 4), 2 * d.size(2, 3) + 1
    variants = {
        "ceil": "kernel_size: 3 stride: 2",
        "pad": "kernel_size: 3 stride: 2 pad: 1",
        "pad_drops_window": "kernel_size: 2 stride: 2 pad: 1",
        "rect": "kernel_h: 2 kernel_w: 3 stride_h: 1 stride_w: 2 pad_h: 1 pad_w: 0",
        "global": "global_pooling: true",
    }
    for mode in ("MAX", "AVE"):
        for name, fields in variants.items():
            x = d.normal(2, d.size(2, 3), odd, even) - 1  # so zero padding shows
            text = pool(f"pool: {mode} {fields}")
            yield LayerCase(f"pool_{mode.lower()}_{name}", text, {"x": x})
    ties = {"x": d.whole(2, 2, 2, odd, even)}
    yield LayerCase("pool_max_ties", pool("kernel_size: 3 stride: 2"), ties)


def normalization_cases(d: Draw) -> "Iterator[LayerCase]":
    """Yield LRN, BatchNorm, Scale and Bias cases."""
    within = "norm_region: WITHIN_CHANNEL"
    for name, fields in {
        "across": "",
        "across_k": f"k: {d.real(1.5, 3)}",
        "within": within,
        "within_ignores_k": f"{within} k: {d.real(1.5, 3)}",
    }.items():
        spec = (
            f"local_size: {2 * d.size(1, 2) + 1} alpha: {d.real(0.5, 2)} "
            f"beta: {d.real(0.5, 0.9)} {fields}"
        )
        x = d.normal(2, d.size(6, 7), 4, d.size(5, 6))
        yield LayerCase(f"lrn_{name}", layer("LRN", body=block("lrn", spec)), {"x": x})
    tuned = f"moving_average_fraction: {d.real(0.5, 0.9)} eps: {d.real(0.01, 0.1)}"
    scale = layer("Scale", "y", "y", block("scale", "bias_term: true"))
    for name, phase, fields, count, tail in (
        ("train", "TRAIN", tuned, d.real(1.5, 4), ""),
        ("train_scale", "TRAIN", "", d.real(1.5, 4), scale),
        ("test_scale", "TEST", "", d.real(1.5, 4), scale),
        ("global_in_train", "TRAIN", "use_global_stats: true", d.real(1.5, 4), ""),
        ("test_zero_factor", "TEST", tuned, 0.0, ""),
    ):
        text = layer("BatchNorm", body=block("batch_norm", fields)) + tail
        inputs = {"x": 2 * d.image() + 1}
        yield LayerCase(f"batchnorm_{name}", text, inputs, phase, stat_count=count)
    text = layer("Scale", body=block("scale", "axis: 2 num_axes: -1 bias_term: true"))
    yield LayerCase("scale_axes", text, {"x": d.image()})
    x = d.image()
    text = layer("Scale", "x s", body=block("scale", "axis: 0"))
    yield LayerCase("scale_two_bottoms", text, {"x": x, "s": d.normal(*x.shape[:2])})
    yield LayerCase("bias", layer("Bias"), {"x": d.image()})


def activation_cases(d: Draw) -> "Iterator[LayerCase]":
    """Yield element-wise cases; every input holds an exact zero."""
    affine = f"scale: {d.real(0.1, 0.2)} shift: {d.real(2, 3)}"
    for name, kind, body in (
        ("relu", "ReLU", ""),
        ("relu_leaky", "ReLU", block("relu", f"negative_slope: {d.real(0.05, 0.3)}")),
        ("prelu", "PReLU", ""),
        ("prelu_shared", "PReLU", block("prelu", "channel_shared: true")),
        ("elu", "ELU", block("elu", f"alpha: {d.real(0.3, 0.8)}")),
        ("sigmoid", "Sigmoid", ""),
        ("tanh", "TanH", ""),
        ("absval", "AbsVal", ""),
        ("bnll", "BNLL", ""),
        ("power", "Power", block("power", f"power: {d.real(0.3, 1.8)} {affine}")),
        ("power_square", "Power", block("power", "power: 2")),
        ("exp", "Exp", block("exp", f"base: {d.real(1.5, 2.5)} {affine}")),
        ("log", "Log", block("log", f"base: {d.real(1.5, 2.5)} {affine}")),
    ):
        x = d.normal(2, d.size(2, 4), 2, d.size(3, 5), std=2)
        x.flat[0] = 0
        yield LayerCase(name, layer(kind, body=body), {"x": x})
    text = layer("Dropout", body=block("dropout", f"dropout_ratio: {d.real(0.2, 0.7)}"))
    yield LayerCase("dropout_test", text, {"x": d.normal(2, d.size(4, 9))}, "TEST")


def structure_cases(d: Draw) -> "Iterator[LayerCase]":
    """Yield cases that combine, cut, reshape or index blobs."""
    n, c, h, w = 2, 2 * d.size(2, 3), d.size(2, 3), d.size(4, 5)
    coeffs = f"coeff: {d.real(0.2, 2)} coeff: -1 coeff: {d.real(-2, -0.2)}"
    for name, fields in {
        "sum_coeff": coeffs,
        "prod": "operation: PROD",
        "max": "operation: MAX",
        "max_ties": "operation: MAX",
    }.items():
        ties = name == "max_ties"
        inputs = {k: d.whole(2, n, c, w) if ties else d.normal(n, c, w) for k in "abc"}
        text = layer("Eltwise", "a b c", body=block("eltwise", fields))
        yield LayerCase(f"eltwise_{name}", text, inputs)
    for name, fields, other in (
        ("channels", "", (n, 1, h, w)),
        ("last_axis", "axis: -1", (n, c, h, 2)),
    ):
        inputs = {"a": d.normal(n, c, h, w), "b": d.normal(*other)}
        text = layer("Concat", "a b", body=block("concat", fields))
        yield LayerCase(f"concat_{name}", text, inputs)
    points = f"axis: 3 slice_point: 1 slice_point: {w - 1}"
    for name, kind, tops, fields in (
        ("slice_even", "Slice", "p q", ""),
        ("slice_points", "Slice", "p q r", points),
        ("flatten", "Flatten", "y", ""),
        ("flatten_axes", "Flatten", "y", "axis: 1 end_axis: 2"),
        ("reshape", "Reshape", "y", "shape { dim: 0 dim: -1 dim: 2 }"),
        ("reshape_axes", "Reshape", "y", "shape { dim: [2, -1] } axis: 1 num_axes: 1"),
        ("softmax", "Softmax", "y", ""),
        ("softmax_axis", "Softmax", "y", f"axis: {d.size(2, 3)}"),
        ("reduction", "Reduction", "y", "operation: SUMSQ axis: 2 coeff: 0.5"),
        ("tile", "Tile", "y", f"axis: 2 tiles: {d.size(2, 3)}"),
    ):
        text = layer(kind, tops=tops, body=block(kind.lower(), fields))
        yield LayerCase(name, text, {"x": d.normal(n, c, h, w)})
    words, width = d.size(4, 6), d.size(2, 4)
    spec = f"input_dim: {words} num_output: {width}"
    text = layer("Embed", "label", body=block("embed", spec))
    yield LayerCase("embed", text, {"label": d.whole(words, 3, w)}, backward=False)
    # Embed cannot take force_backward, so a loss has to drive its backward pass.
    inputs = {"label": d.whole(words, 3, w), "label_goal": d.normal(3, w, width)}
    text += layer("EuclideanLoss", "y label_goal", "z")
    yield LayerCase("embed_backward", text, inputs)


def loss_cases(d: Draw) -> "Iterator[LayerCase]":
    """Yield loss and Accuracy cases."""
    n, c, w = d.size(4, 6), d.size(4, 6), d.size(3, 4)
    ignored = d.size(0, c - 1)
    ignore = f"ignore_label: {ignored}"

    def flat() -> "Arrays":
        return {"x": d.normal(n, c, std=2), "label": d.whole(c, n)}

    def spatial() -> "Arrays":
        label = d.whole(c, n, 2, w)
        label.flat[0] = ignored
        return {"x": d.normal(n, c, 2, w, std=2), "label": label}

    def case(name: str, kind: str, body: str, inputs: "Arrays") -> LayerCase:
        text = layer(kind, " ".join(inputs), "y", body)
        return LayerCase(name, text, inputs, backward=kind != "Accuracy")

    kind = "SoftmaxWithLoss"
    yield case("softmax_loss", kind, "", flat())
    yield case("softmax_loss_weight", kind, f"loss_weight: {d.real(0.2, 0.8)}", flat())
    for name, fields in {
        "valid": "",
        "full": "normalization: FULL",
        "batch_size": "normalization: BATCH_SIZE",
        "none": "normalization: NONE",
        "normalize_false": "normalize: false",
    }.items():
        body = block("loss", f"{ignore} {fields}")
        yield case(f"softmax_loss_ignore_{name}", kind, body, spatial())
    inputs = {"x": d.normal(n, c), "label": np.full(n, ignored, np.float32)}
    yield case("softmax_loss_all_ignored", kind, block("loss", ignore), inputs)
    inputs = flat()
    inputs["x"][0, int(inputs["label"][0])] = -200
    yield case("softmax_loss_clamped", kind, "", inputs)
    inputs = {"a": d.normal(n, c, w), "b": d.normal(n, c, w)}
    yield case("euclidean_loss", "EuclideanLoss", "", inputs)
    kind = "SigmoidCrossEntropyLoss"
    inputs = {"x": d.normal(n, c, std=4), "label": d.whole(5, n, c) / 4}
    yield case("sigmoid_loss", kind, "", inputs)
    inputs = {"x": d.normal(n, c, std=4), "label": d.whole(3, n, c) - 1}
    body = block("loss", "ignore_label: -1 normalization: VALID")
    yield case("sigmoid_loss_ignore", kind, body, inputs)
    for norm in ("L1", "L2"):
        body = block("hinge_loss", f"norm: {norm}")
        yield case(f"hinge_loss_{norm.lower()}", "HingeLoss", body, flat())
    for name, fields in {"": "", "_legacy": "legacy_version: true"}.items():
        a, offset = d.normal(2 * n, c), d.normal(2 * n, c, std=0.3)
        offset[0] = 2  # a dissimilar pair beyond the margin
        similar = np.arange(2 * n, dtype=np.float32) % 2
        inputs = {"a": a, "b": a + offset, "label": similar}
        body = block("contrastive_loss", f"margin: {d.real(1.2, 1.8)} {fields}")
        yield case(f"contrastive_loss{name}", "ContrastiveLoss", body, inputs)
    for name, fields in {
        "": "",
        "_top_k": f"top_k: {d.size(2, 3)}",
        "_ignore": f"top_k: 2 {ignore}",
    }.items():
        yield case(f"accuracy{name}", "Accuracy", block("accuracy", fields), spatial())


def graph_cases(d: Draw) -> "Iterator[LayerCase]":
    """Yield multi-layer cases: sharing, in-place, fan-out and old syntax."""
    c = d.size(2, 4)
    shared = 'param { name: "w" }\nparam { name: "b" }'
    text = dense(f"num_output: {c}", "a", "p", shared)
    text += dense(f"num_output: {c}", "b", "q", shared)
    yield LayerCase("shared_params", text, {k: d.normal(3, c + 2) for k in "ab"})
    same = f"num_output: {c} kernel_size: 3 pad: 1"
    text = conv(f"{same} bias_term: false") + layer("BatchNorm", "y", "y")
    text += layer("Scale", "y", "y", block("scale", "bias_term: true"))
    text += layer("ReLU", "y", "y")
    yield LayerCase("in_place_conv_bn_scale_relu", text, {"x": d.image()})
    text = conv(same) + layer("PReLU", "y", "y")
    yield LayerCase("in_place_prelu", text, {"x": d.image()})
    text = conv(same, "x", "h") + layer("TanH", "h", "h") + layer("Eltwise", "x h")
    yield LayerCase("fan_out_residual", text, {"x": d.image(c)})
    text = dense(f"num_output: {c}", "x", "h", f"loss_weight: {d.real(0.2, 0.8)}")
    text += layer("SoftmaxWithLoss", "h label")
    inputs = {"x": d.normal(3, c + 1), "label": d.whole(c, 3)}
    yield LayerCase("loss_weight_on_hidden_blob", text, inputs)
    text = (
        'layers { name: "conv" type: CONVOLUTION bottom: "x" top: "h" blobs_lr: 1\n'
        f"  blobs_lr: 2 convolution_param {{ num_output: {c} kernel_size: 3 }} }}\n"
        'layers { name: "relu" type: RELU bottom: "h" top: "h" }\n'
        'layers { name: "ip" type: INNER_PRODUCT bottom: "h" top: "y"\n'
        f"  inner_product_param {{ num_output: {c + 1} }} }}\n"
    )
    yield LayerCase("legacy_v1", text, {"x": d.image()}, legacy=True)


def layer_prototxt(case: LayerCase) -> str:
    """Return the whole net.prototxt of a layer case."""
    text = f'name: "{case.name}"\nstate {{ phase: {case.phase} }}\n'
    # Caffe aborts if a gradient is forced into Accuracy or into Embed's indices.
    if case.backward and not all(name.startswith("label") for name in case.inputs):
        text += "force_backward: true\n"
    for name, value in case.inputs.items():
        if case.legacy:
            text += f'input: "{name}"\n'
            text += "".join(f"input_dim: {size}\n" for size in value.shape)
        else:
            dims = " ".join(f"dim: {size}" for size in value.shape)
            text += layer("Input", "", name, block("input", f"shape {{ {dims} }}"))
    return text + case.layers


def save_v1_weights(net: Any, path: Path) -> None:
    """Write weights as old model-zoo files hold them: V1 layers, 4-D blobs."""
    kinds = {"Convolution": "CONVOLUTION", "InnerProduct": "INNER_PRODUCT"}
    model = pb.NetParameter()
    for name, blobs in net.params.items():
        old = model.layers.add(name=name, type=kinds[net.layer_dict[name].type])
        for blob in blobs:
            n, c, h, w = (1, 1, 1, *blob.data.shape)[-4:]
            values = blob.data.ravel().tolist()
            old.blobs.add(num=n, channels=c, height=h, width=w, data=values)
    path.write_bytes(model.SerializeToString())


def write_layer_weights(case: LayerCase, folder: Path, d: Draw) -> None:
    """Write random weights.caffemodel, if the net has parameters."""
    net = caffe.Net(str(folder / "net.prototxt"), getattr(caffe, case.phase))
    for name, blobs in net.params.items():
        for blob in blobs:
            blob.data[...] = d.normal(*blob.data.shape, std=0.5)
        if net.layer_dict[name].type == "BatchNorm":
            blobs[1].data[...] = np.abs(blobs[1].data) + 1
            blobs[2].data[...] = case.stat_count
    if case.legacy:
        save_v1_weights(net, folder / "weights.caffemodel")
    elif net.params:
        net.save(str(folder / "weights.caffemodel"))


def write_layer_case(case: LayerCase, folder: Path, d: Draw) -> None:
    """Write a case's files, load them afresh and record one pass."""
    folder.mkdir()
    (folder / "net.prototxt").write_text(layer_prototxt(case))
    write_layer_weights(case, folder, d)
    net = caffe.Net(str(folder / "net.prototxt"), getattr(caffe, case.phase))
    if net.params:
        net.copy_from(str(folder / "weights.caffemodel"))
    arrays = blobs_of(net, "param")
    for name, value in case.inputs.items():
        arrays[f"in/{name}"] = net.blobs[name].data[...] = value
    net.forward()
    # Caffe's automatic Split tops are an internal detail, so they are left out.
    outputs = [name for name in net.outputs if "_split_" not in name]
    arrays.update({f"out/{name}": np.array(net.blobs[name].data) for name in outputs})
    weights = net.blob_loss_weights
    if any(weights.values()):
        total = sum(w * net.blobs[name].data.sum() for name, w in weights.items())
        arrays["loss"] = np.array(total, np.float32)
    for key, value in blobs_of(net, "param").items():
        if not np.array_equal(value, arrays[key]):
            arrays[key.replace("param/", "param_after/", 1)] = value
    if case.backward:
        for name in outputs:
            top = net.blobs[name]
            if not weights[name]:
                top.diff[...] = d.normal(*top.data.shape)
            arrays[f"out_diff/{name}"] = np.array(top.diff)
        net.backward()
        arrays.update(blobs_of(net, "param_diff", "diff"))
        for name in case.inputs:
            if not name.startswith("label"):
                arrays[f"in_diff/{name}"] = np.array(net.blobs[name].diff)
    save_expected(folder, arrays)
