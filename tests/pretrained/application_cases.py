"""Small cases of keras.applications. Run this file to record what real Keras makes of them."""

import json
import re
import zlib
from pathlib import Path

import numpy as np

RECORD = Path(__file__).with_name("fixtures") / "applications.json"
CASES = {
    "ResNet50V2": dict(input_shape=(33, 32, 3)),
    "VGG16": dict(input_shape=(32, 32, 3), include_top=False, pooling="max"),
    "MobileNet": dict(input_shape=(33, 40, 1), alpha=0.25, depth_multiplier=2),
    "MobileNetV2": dict(input_shape=(35, 32, 3), alpha=0.35),
    "MobileNetV3Small": dict(input_shape=(32, 37, 3)),
    "EfficientNetV2B0": dict(input_shape=(32, 32, 3)),
    "ConvNeXtTiny": dict(input_shape=(32, 32, 3), include_top=False, pooling="avg"),
}
_NOISE = np.random.RandomState(0).standard_normal(100_003).astype(np.float32)


def randomize(model, usual_gain=1.5):
    """Values under which every layer matters, and signals keep their size."""
    for index, weight in enumerate(model.weights):
        shape = tuple(weight.shape)
        noise = np.resize(np.roll(_NOISE, 7919 * index), shape)
        if len(shape) == 4 and shape[3] < 3:  # depthwise, where a small image meets only the centre
            noise[shape[0] // 2, shape[1] // 2] += 8
            weight.assign(noise / 6)
        elif len(shape) > 1:
            # A steep squeeze-and-excite gate would magnify rounding.
            gain = 0.1 if "_se_" in weight.path else usual_gain
            weight.assign(gain * noise / np.sqrt(np.prod(shape[:-1])))
        elif re.search("gamma|variance|layer_scale", weight.path):
            weight.assign(0.8 + 0.1 * np.tanh(noise))
        elif shape:
            weight.assign(0.1 * noise)


def pixels(shape):
    return np.random.RandomState(1).uniform(0, 255, (2, *shape)).astype(np.float32)


def outline(model):
    """Each layer's class and name, without the number that makes an automatic name unique."""
    kinds = [type(layer).__name__ for layer in model.layers]
    return [
        [kind, name if name.replace("_", "").rstrip("0123456789") != bare else bare]
        for kind, name in zip(kinds, (layer.name for layer in model.layers), strict=True)
        for bare in [kind.lower().rstrip("0123456789")]
    ]


def observed(keras, name):
    arguments = dict(weights=None, classes=5, classifier_activation=None, **CASES[name])
    model = getattr(keras.applications, name)(**arguments)
    randomize(model)
    outputs = model.predict(pixels(model.input_shape[1:]) / 4, verbose=0)
    names = zlib.crc32(json.dumps(outline(model)).encode())
    return dict(name=model.name, layers=names, outputs=outputs[:, :5].tolist())


if __name__ == "__main__":
    import keras

    RECORD.parent.mkdir(exist_ok=True)
    lines = [f"{json.dumps(name)}: {json.dumps(observed(keras, name))}" for name in CASES]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
