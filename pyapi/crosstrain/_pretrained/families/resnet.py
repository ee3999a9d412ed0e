"""ResNet (He and others, 2015), under transformers' names and under timm's."""

from collections.abc import Sequence

from crosstrain import layers
from crosstrain._keras.names import look_up
from crosstrain._pretrained.builder import Builder, Family, Flow, classes_named

_Conv = tuple[int, int, int, int]  # filters, size, strides and groups

# The blocks in each stage, and for a bottleneck, its first inner width and its groups.
_TIMM = dict(
    resnet18=((2, 2, 2, 2), None, 1),
    resnet34=((3, 4, 6, 3), None, 1),
    resnet26=((2, 2, 2, 2), 64, 1),
    resnet50=((3, 4, 6, 3), 64, 1),
    resnet101=((3, 4, 23, 3), 64, 1),
    resnet152=((3, 8, 36, 3), 64, 1),
    wide_resnet50_2=((3, 4, 6, 3), 128, 1),
    wide_resnet101_2=((3, 4, 23, 3), 128, 1),
    resnext50_32x4d=((3, 4, 6, 3), 128, 32),
    resnext101_32x8d=((3, 4, 23, 3), 256, 32),
)


def _conv_norm(b: Builder, x: Flow, names: Sequence[str], conv: _Conv) -> Flow:
    filters, size, strides, groups = conv
    if strides > 1 and size > 1:  # PyTorch pads both sides alike, and "same" would not
        x = layers.ZeroPadding2D(size // 2, name=f"{names[0]}.pad", dtype=b.dtype)(x)
    padding = "same" if strides == 1 else "valid"
    options = dict(strides=strides, padding=padding, groups=groups, use_bias=False)
    x = b.conv(x, names[0], filters, size, **options)
    norm = layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=names[1], dtype=b.dtype)
    return b.apply(norm, x)


def _relu(b: Builder, x: Flow, name: str) -> Flow:
    return layers.ReLU(name=name, dtype=b.dtype)(x)


def _stem(b: Builder, names: Sequence[str], filters: int) -> Flow:
    x = _relu(b, _conv_norm(b, b.pixels(), names, (filters, 7, 2, 1)), f"{names[1]}.relu")
    x = layers.ZeroPadding2D(1, name="maxpool.pad", dtype=b.dtype)(x)  # no ReLU's output is less
    return layers.MaxPooling2D(3, 2, name="maxpool", dtype=b.dtype)(x)


def _block(
    b: Builder, x: Flow, name: str, names: Sequence[Sequence[str]], convs: Sequence[_Conv]
) -> Flow:
    """`names` are those of each convolution and its norm, with the shortcut's first."""
    y = x
    for index, conv in enumerate(convs, 1):
        y = _conv_norm(b, y, names[index], conv)
        y = _relu(b, y, f"{names[index][1]}.relu") if index < len(convs) else y
    strides = max(conv[2] for conv in convs)
    if strides > 1 or x.shape[-1] != y.shape[-1]:
        x = _conv_norm(b, x, names[0], (y.shape[-1], 1, strides, 1))
    return _relu(b, b.add(f"{name}.add", y, x), name)


def _top(b: Builder, x: Flow, name: str) -> Flow:
    x = layers.GlobalAveragePooling2D(name="features", dtype=b.dtype)(x)
    return b.head_dense(x, name, b.classes) if b.task == "classify" else x


def _resnet(b: Builder) -> Flow:
    config, parts = b.config, ("convolution", "normalization")
    config.choice("hidden_act", "relu")
    is_basic = config.choice("layer_type", "bottleneck", "basic") == "basic"
    widths = config.counts("hidden_sizes", [256, 512, 1024, 2048])
    x = _stem(b, [f"embedder.embedder.{p}" for p in parts], config.count("embedding_size", 64))
    depths = config.counts("depths", [3, 4, 6, 3], most=256)
    for stage, (width, depth) in enumerate(zip(widths, depths, strict=False)):
        for index in range(depth):
            shrinks = not index and (stage or config.flag("downsample_in_first_stage", False))
            strides, name = 2 if shrinks else 1, f"encoder.stages.{stage}.layers.{index}"
            is_early = config.flag("downsample_in_bottleneck", False)
            first, second = (strides, 1) if is_early else (1, strides)
            convs = [(width // 4, 1, first, 1), (width // 4, 3, second, 1), (width, 1, 1, 1)]
            if is_basic:
                convs = [(width, 3, strides, 1), (width, 3, 1, 1)]
            units = "shortcut", "layer.0", "layer.1", "layer.2"
            x = _block(b, x, name, [[f"{name}.{u}.{p}" for p in parts] for u in units], convs)
    return _top(b, x, "classifier.1")


def _timm_resnet(b: Builder) -> Flow:
    config = b.config
    config.choice("global_pool", "avg")
    config.choice("model_args", {})
    try:
        depths, inner, groups = look_up("architecture", str(config.get("architecture")), _TIMM)
    except ValueError:
        raise ValueError(
            f"{config.where}: timm's architecture {config.get('architecture')!r} is not "
            f"supported. These are: {', '.join(_TIMM)}."
        ) from None
    x = _stem(b, ("conv1", "bn1"), 64)
    for stage, depth in enumerate(depths):
        for index in range(depth):
            strides, name = 2 if stage and not index else 1, f"layer{stage + 1}.{index}"
            convs = [(64 << stage, 3, strides, 1), (64 << stage, 3, 1, 1)]
            if inner:
                narrow = inner << stage
                convs = [(narrow, 1, 1, 1), (narrow, 3, strides, groups), (256 << stage, 1, 1, 1)]
            units = [("downsample.0", "downsample.1"), *((f"conv{n}", f"bn{n}") for n in "123")]
            x = _block(b, x, name, [[f"{name}.{part}" for part in u] for u in units], convs)
    return _top(b, x, "fc")


RESNET = Family(
    _resnet,
    classes_named("ResNet", classify="ForImageClassification"),
    "resnet.",
    ("classifier.",),
    takes_images=True,
)
TIMM_RESNET = Family(_timm_resnet, dict(features="", classify=""), "", ("fc.",), takes_images=True)
