"""Writes the legacy .h5 fixtures. Run it with tensorflow-cpu 2.15, whose Keras is Keras 2."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers

FIXTURES = Path(__file__).parent / "fixtures"
keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
images, words = rng.normal(size=(4, 6, 6, 3)).astype("f"), rng.integers(1, 9, (4, 5))

start = keras.Input((6, 6, 3))
x = layers.BatchNormalization()(layers.SeparableConv2D(2, 3)(start))
x = layers.BatchNormalization()(layers.Conv2DTranspose(2, 2)(layers.LeakyReLU(0.1)(x)))
base = keras.Model(start, layers.GlobalAveragePooling2D()(x))
base.layers[2].trainable = False
reader = keras.Sequential(
    [layers.Embedding(9, 2, input_length=5), layers.Bidirectional(layers.LSTM(1))]
)
inputs = keras.Input((6, 6, 3)), keras.Input((5,))
seen = base(inputs[0][..., ::-1] / 2.0 - 1.0, training=False)
shared = layers.Dense(2, kernel_regularizer="l2")
joined = tf.concat([shared(seen) + shared(reader(inputs[1])), seen], axis=-1)
model = keras.Model(inputs, layers.Dense(3, activation="softmax")(joined))
model.compile(keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy", metrics=["accuracy"])
labels = np.array([0, 1, 2, 1])
model.fit([images, words], labels, epochs=3, verbose=0)
model.save(FIXTURES / "keras_2.h5")
np.savez(
    FIXTURES / "keras_2.npz",
    images=images,
    words=words,
    labels=labels,
    predictions=model.predict([images, words], verbose=0),
    figures=model.evaluate([images, words], labels, verbose=0),
)
