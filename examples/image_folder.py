"""Classifies a folder of images, which holds CLASS/IMAGE, with augmentation.

Threads decode the files while the device trains, and the augmentation is part of the step.
"""

import argparse
from pathlib import Path

import crosstrain as keras
from crosstrain import layers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--epochs", type=int, default=15)
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--image-size", type=int, default=96)
options = parser.parse_args()

size = options.image_size
train, validation = keras.utils.image_dataset_from_directory(
    options.folder,
    image_size=(size, size),
    batch_size=options.batch_size,
    validation_split=0.2,
    subset="both",
    seed=0,
)

keras.utils.set_random_seed(0)
augmentation = layers.Pipeline(
    [
        layers.RandomFlip("horizontal"),
        layers.RandomRotation(0.03),
        layers.RandomZoom(0.1),
        layers.RandomColorJitter(brightness_factor=0.1, contrast_factor=0.2),
    ]
)
inputs = keras.Input((size, size, 3))
x = layers.Rescaling(1 / 255)(augmentation(inputs))
for filters in (16, 32, 64):
    x = layers.MaxPooling2D()(layers.Conv2D(filters, 3, padding="same", activation="relu")(x))
x = layers.Dropout(0.3)(layers.Flatten()(x))
model = keras.Model(inputs, layers.Dense(len(train.class_names), activation="softmax")(x))

model.compile(keras.optimizers.Adam(2e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(train.cache(), validation_data=validation.cache(), epochs=options.epochs)
loss, accuracy = model.evaluate(validation, verbose=0)
print(f"Validation accuracy: {accuracy:.2%}")
