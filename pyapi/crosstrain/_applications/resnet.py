"""ResNet (He and others, 2015), and its second version, which normalises before it convolves."""

import functools
from collections.abc import Sequence

from crosstrain import layers
from crosstrain._applications.request import Application, Flow, Request, application, classic_file


def normalized(x: Flow, prefix: str, activates: bool = True) -> Flow:
    x = layers.BatchNormalization(epsilon=1.001e-5, name=f"{prefix}bn")(x)
    return layers.Activation("relu", name=f"{prefix}relu")(x) if activates else x


def _block(x: Flow, name: str, width: int, strides: int, projects: bool) -> Flow:
    def unit(x: Flow, index: int, filters: int, size: int, strides: int = 1) -> Flow:
        x = layers.Conv2D(filters, size, strides, "same", name=f"{name}_{index}_conv")(x)
        return normalized(x, f"{name}_{index}_", activates=index in (1, 2))

    shortcut = unit(x, 0, 4 * width, 1, strides) if projects else x
    y = unit(unit(unit(x, 1, width, 1, strides), 2, width, 3), 3, 4 * width, 1)
    return layers.Activation("relu", name=f"{name}_out")(
        layers.Add(name=f"{name}_add")([shortcut, y])
    )


def _block_v2(x: Flow, name: str, width: int, strides: int, projects: bool) -> Flow:
    y = normalized(x, f"{name}_preact_")
    if projects:
        x = layers.Conv2D(4 * width, 1, strides, name=f"{name}_0_conv")(y)
    elif strides > 1:
        x = layers.MaxPooling2D(1, strides)(x)
    y = layers.Conv2D(width, 1, use_bias=False, name=f"{name}_1_conv")(y)
    y = layers.ZeroPadding2D(1, name=f"{name}_2_pad")(normalized(y, f"{name}_1_"))
    y = layers.Conv2D(width, 3, strides, use_bias=False, name=f"{name}_2_conv")(y)
    y = layers.Conv2D(4 * width, 1, name=f"{name}_3_conv")(normalized(y, f"{name}_2_"))
    return layers.Add(name=f"{name}_out")([x, y])


def _network(request: Request, x: Flow, depths: Sequence[int], is_v2: bool) -> Flow:
    x = layers.Conv2D(64, 7, 2, name="conv1_conv")(layers.ZeroPadding2D(3, name="conv1_pad")(x))
    x = layers.ZeroPadding2D(1, name="pool1_pad")(x if is_v2 else normalized(x, "conv1_"))
    x = layers.MaxPooling2D(3, 2, name="pool1_pool")(x)
    for stage, depth in enumerate(depths):
        for index in range(depth):
            # The first version strides as a stage begins, and the second as one ends.
            shrinks = (stage < 3 and index == depth - 1) if is_v2 else (stage > 0 and index == 0)
            name, block = f"conv{stage + 2}_block{index + 1}", _block_v2 if is_v2 else _block
            x = block(x, name, 64 << stage, 2 if shrinks else 1, index == 0)
    return request.top(normalized(x, "post_") if is_v2 else x)


def _resnet(title: str, *depths: int) -> Application:
    build = functools.partial(_network, depths=depths, is_v2=title.endswith("V2"))
    return application(title, 224, classic_file("resnet", title), build)


ResNet50 = _resnet("ResNet50", 3, 4, 6, 3)
ResNet101 = _resnet("ResNet101", 3, 4, 23, 3)
ResNet152 = _resnet("ResNet152", 3, 8, 36, 3)
ResNet50V2 = _resnet("ResNet50V2", 3, 4, 6, 3)
ResNet101V2 = _resnet("ResNet101V2", 3, 4, 23, 3)
ResNet152V2 = _resnet("ResNet152V2", 3, 8, 36, 3)
