"""Classifies MNIST's digits with two convolutions."""

import argparse
import math

import crosstrain as keras
from crosstrain import layers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=4)
parser.add_argument("--batch-size", type=int, default=64)
options = parser.parse_args()

(x_train, y_train), (x_test, y_test) = keras.datasets.mnist.load_data()

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((28, 28, 1)),
        layers.Rescaling(1 / 255),
        layers.Conv2D(16, 5, activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(32, 5, activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dropout(0.25),
        layers.Dense(128, activation="relu"),
        layers.Dense(10, activation="softmax"),
    ]
)
model.summary()

steps = options.epochs * math.ceil(len(x_train) / options.batch_size)
model.compile(
    optimizer=keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(3e-3, steps)),
    loss="sparse_categorical_crossentropy",
    metrics=["accuracy"],
)
model.fit(x_train[..., None], y_train, batch_size=options.batch_size, epochs=options.epochs)

loss, accuracy = model.evaluate(x_test[..., None], y_test, verbose=0)
print(f"Test accuracy: {accuracy:.2%}")
