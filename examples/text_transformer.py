"""Trains a small Transformer to predict the next character of a text, then lets it write.

Without a file, the text is the language reference that comes with Python.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import crosstrain as keras
from crosstrain import layers, ops

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", type=Path, nargs="?")
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--context", type=int, default=64, help="characters that the model sees")
parser.add_argument("--width", type=int, default=128)
options = parser.parse_args()


class TokenAndPlace(layers.Layer):
    def __init__(self, vocabulary, context, width, **kwargs):
        super().__init__(**kwargs)
        self.tokens = layers.Embedding(vocabulary, width)
        self.places = layers.Embedding(context, width)

    def call(self, inputs):
        return self.tokens(inputs) + self.places(ops.arange(ops.shape(inputs)[1]))


def block(x, heads=4):
    width = x.shape[-1]
    y = layers.LayerNormalization()(x)
    x = x + layers.MultiHeadAttention(heads, width // heads)(y, y, use_causal_mask=True)
    y = layers.Dense(4 * width, activation="relu")(layers.LayerNormalization()(x))
    return x + layers.Dense(width)(y)


text = options.file.read_text("utf-8-sig") if options.file else " ".join(topics.values())
alphabet, codes = np.unique(list(" ".join(text.split())), return_inverse=True)
length = options.context + 1
rows = codes[: len(codes) // length * length].reshape(-1, length)

keras.utils.set_random_seed(0)
inputs = keras.Input((options.context,), dtype="int32")
x = TokenAndPlace(len(alphabet), options.context, options.width)(inputs)
x = layers.LayerNormalization()(block(block(x)))
model = keras.Model(inputs, layers.Dense(len(alphabet), activation="softmax")(x))
model.compile(keras.optimizers.AdamW(2e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(rows[:, :-1], rows[:, 1:], epochs=options.epochs, validation_split=0.05)

random = np.random.default_rng(0)
written = list(rows[0, :-1])
for _ in range(200):
    chances = model.predict_on_batch(np.array([written[-options.context :]]))[0, -1]
    chances = chances.astype(float) ** 2  # favours the likelier characters
    written.append(random.choice(len(alphabet), p=chances / chances.sum()))
print("".join(alphabet[written]))
