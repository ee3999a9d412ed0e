"""DenseNet (Huang and others, 2016)."""

from crosstrain import layers
from crosstrain._applications.request import Application, Flow, Request, application, classic_file
from crosstrain._applications.resnet import normalized

_GROWTH = 32  # the channels that each block adds


def _conv(x: Flow, name: str, filters: int, size: int) -> Flow:
    return layers.Conv2D(filters, size, padding="same", use_bias=False, name=f"{name}_conv")(x)


def _densenet(title: str, *depths: int) -> Application:
    def build(request: Request, x: Flow) -> Flow:
        x = layers.Conv2D(64, 7, 2, use_bias=False, name="conv1_conv")(layers.ZeroPadding2D(3)(x))
        x = layers.MaxPooling2D(3, 2, name="pool1")(
            layers.ZeroPadding2D(1)(normalized(x, "conv1_"))
        )
        for stage, depth in enumerate(depths, 2):
            for index in range(1, depth + 1):
                name = f"conv{stage}_block{index}"
                y = _conv(normalized(x, f"{name}_0_"), f"{name}_1", 4 * _GROWTH, 1)
                y = _conv(normalized(y, f"{name}_1_"), f"{name}_2", _GROWTH, 3)
                x = layers.Concatenate(3, name=f"{name}_concat")([x, y])
            if stage <= len(depths):
                x = _conv(normalized(x, f"pool{stage}_"), f"pool{stage}", x.shape[3] // 2, 1)
                x = layers.AveragePooling2D(2, 2, name=f"pool{stage}_pool")(x)
        return request.top(normalized(x, ""))

    return application(title, 224, classic_file("densenet", title), build)


DenseNet121 = _densenet("DenseNet121", 6, 12, 24, 16)
DenseNet169 = _densenet("DenseNet169", 6, 12, 32, 32)
DenseNet201 = _densenet("DenseNet201", 6, 12, 48, 32)
