"""VGG (Simonyan and Zisserman, 2014)."""

from crosstrain import layers
from crosstrain._applications.request import Application, Flow, Request, application, classic_file


def _vgg(title: str, *depths: int) -> Application:
    def build(request: Request, x: Flow) -> Flow:
        for stage, depth in enumerate(depths, 1):
            for index in range(1, depth + 1):
                width, name = min(32 << stage, 512), f"block{stage}_conv{index}"
                x = layers.Conv2D(width, 3, padding="same", activation="relu", name=name)(x)
            x = layers.MaxPooling2D(2, 2, name=f"block{stage}_pool")(x)
        if not request.include_top:
            return request.pooled(x, is_named=False)
        x = layers.Flatten(name="flatten")(x)
        for name in ("fc1", "fc2"):
            x = layers.Dense(4096, "relu", name=name)(x)
        return request.classified(x)

    return application(title, 224, classic_file(title.lower(), title), build)


VGG16 = _vgg("VGG16", 2, 2, 3, 3, 3)
VGG19 = _vgg("VGG19", 2, 2, 4, 4, 4)
