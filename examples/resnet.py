"""Trains a small residual network on a folder of images, such as CIFAR-10's.

The folder holds train/CLASS/IMAGE and test/CLASS/IMAGE.
"""

import argparse
from pathlib import Path

import crosstrain as keras
from crosstrain import layers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--epochs", type=int, default=6)
parser.add_argument("--batch-size", type=int, default=128)
parser.add_argument("--image-size", type=int, default=32)
options = parser.parse_args()


def images(part, **arguments):
    return keras.utils.image_dataset_from_directory(
        options.folder / part,
        image_size=(options.image_size, options.image_size),
        batch_size=options.batch_size,
        **arguments,
    )


def convolution(x, filters, pool=False):
    x = layers.Conv2D(filters, 3, padding="same", use_bias=False)(x)
    if pool:
        x = layers.MaxPooling2D()(x)
    x = layers.BatchNormalization(momentum=0.9)(x)
    return layers.ReLU()(x)


def residual_block(x):
    filters = x.shape[-1]
    return layers.Add()([x, convolution(convolution(x, filters), filters)])


keras.utils.set_random_seed(0)
train = images("train")
test = images("test", class_names=train.class_names, shuffle=False)

inputs = keras.Input((options.image_size, options.image_size, 3))
x = layers.Rescaling(1 / 64, offset=-2)(inputs)
x = layers.RandomFlip("horizontal")(x)
x = convolution(x, 32, pool=True)
for filters in (64, 128):
    x = residual_block(convolution(x, filters, pool=True))
x = layers.GlobalAveragePooling2D()(x)
outputs = layers.Dense(len(train.class_names), activation="softmax")(x)
model = keras.Model(inputs, outputs)

steps = options.epochs * len(train)
rate = keras.optimizers.schedules.CosineDecay(
    0.0, steps - steps // 5, warmup_target=5e-3, warmup_steps=steps // 5
)
model.compile(
    optimizer=keras.optimizers.AdamW(rate, weight_decay=0.1),
    loss="sparse_categorical_crossentropy",
    metrics=["accuracy"],
)
model.fit(train.cache(), epochs=options.epochs)

loss, accuracy = model.evaluate(test, verbose=0)
print(f"Test accuracy: {accuracy:.2%}")
