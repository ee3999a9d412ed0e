"""Fine-tunes an ImageNet ResNet-18 on a folder of images: first a new head, then all of it.

The folder holds train/CLASS/IMAGE and test/CLASS/IMAGE. The weights are timm/resnet18.a1_in1k from
the Hugging Face Hub (Wightman, Touvron and Jégou, "ResNet strikes back"; Apache 2.0). They are
fetched with huggingface_hub, unless --weights names a copy of its model.safetensors.
"""

import argparse
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

import crosstrain as keras
from crosstrain import layers

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def convolution(x, tensors, name, norm_name, strides=1):
    """PyTorch pads both sides alike, which "same" does not do when it strides."""
    kernel = tensors[f"{name}.weight"].transpose(2, 3, 1, 0)
    size, filters = kernel.shape[0], kernel.shape[3]
    if strides > 1 and size > 1:
        x = layers.ZeroPadding2D(size // 2)(x)
    padding = "same" if strides == 1 else "valid"
    conv = layers.Conv2D(filters, size, strides, padding, use_bias=False, name=name)
    norm = layers.BatchNormalization(epsilon=1e-5, momentum=0.9, name=norm_name)
    x = norm(conv(x))
    conv.set_weights([kernel])
    parts = "weight", "bias", "running_mean", "running_var"
    norm.set_weights([tensors[f"{norm_name}.{part}"] for part in parts])
    return x


def residual_block(x, tensors, name):
    strides = 2 if f"{name}.downsample.0.weight" in tensors else 1
    y = layers.ReLU()(convolution(x, tensors, f"{name}.conv1", f"{name}.bn1", strides))
    y = convolution(y, tensors, f"{name}.conv2", f"{name}.bn2")
    if strides > 1:
        x = convolution(x, tensors, f"{name}.downsample.0", f"{name}.downsample.1", strides)
    return layers.ReLU()(x + y)


def resnet18(tensors, size):
    """From RGB pixels of 0 to 255 to the logits of ImageNet's 1,000 classes."""
    images = keras.Input((size, size, 3))
    x = layers.Rescaling(1 / (255 * DEVIATION), -MEAN / DEVIATION)(images)
    x = layers.ReLU()(convolution(x, tensors, "conv1", "bn1", strides=2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))  # after a ReLU, a zero never wins
    for stage in range(1, 5):
        for block in range(2):
            x = residual_block(x, tensors, f"layer{stage}.{block}")
    head = layers.Dense(len(tensors["fc.bias"]), name="fc")
    logits = head(layers.GlobalAveragePooling2D(name="features")(x))
    head.set_weights([tensors["fc.weight"].T, tensors["fc.bias"]])
    return keras.Model(images, logits)


def download():
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise SystemExit("Run `pip install huggingface_hub`, or pass --weights.") from None
    return hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--epochs", type=int, default=2, help="for each of the two stages")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--image-size", type=int, default=224)
    parser.add_argument("--output", type=Path, default="resnet18.keras")
    options = parser.parse_args()

    keras.utils.set_random_seed(0)
    arguments = dict(image_size=(options.image_size,) * 2, batch_size=options.batch_size)
    read = keras.utils.image_dataset_from_directory
    train = read(options.folder / "train", **arguments)
    test = read(options.folder / "test", class_names=train.class_names, shuffle=False, **arguments)

    imagenet = resnet18(load_file(options.weights or download()), options.image_size)
    body = keras.Model(imagenet.input, imagenet.get_layer("features").output, name="body")
    head = layers.Dense(len(train.class_names), activation="softmax", kernel_initializer="zeros")
    model = keras.Sequential([keras.Input(body.input_shape[1:]), body, head])
    for is_trainable, rate in ((False, 1e-2), (True, 5e-5)):
        for layer in body.layers:
            # The head has learned from ImageNet's statistics, which small batches would upset.
            layer.trainable = is_trainable and not isinstance(layer, layers.BatchNormalization)
        model.compile(
            keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["accuracy"]
        )
        model.fit(train, epochs=options.epochs)

    model.save(options.output)
    print(f"Test accuracy: {model.evaluate(test, verbose=0)[1]:.2%}")


if __name__ == "__main__":
    main()
