"""Classifies raw text, and saves a model that takes strings.

The folder holds CLASS/NAME.txt, as the training part of the IMDb reviews does.
"""

import argparse
from pathlib import Path

import crosstrain as keras
from crosstrain import layers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--epochs", type=int, default=5)
parser.add_argument("--words", type=int, default=20_000, help="in the vocabulary")
parser.add_argument("--length", type=int, default=256, help="words that are read of each text")
parser.add_argument("--output", default="classifier.safetensors")
options = parser.parse_args()

train, validation = keras.utils.text_dataset_from_directory(
    options.folder, validation_split=0.2, subset="both", seed=0
)
vectorize = layers.TextVectorization(options.words, output_sequence_length=options.length)
vectorize.adapt(train)

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((), dtype="string"),
        vectorize,
        layers.Embedding(vectorize.vocabulary_size(), 32),
        layers.Conv1D(64, 3, padding="same", activation="relu"),
        layers.GlobalMaxPooling1D(),
        layers.Dropout(0.3),
        layers.Dense(len(train.class_names), activation="softmax"),
    ]
)
model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(train.cache(), validation_data=validation.cache(), epochs=options.epochs)
model.save(options.output)

loaded = keras.models.load_model(options.output)  # with its vocabulary
loss, accuracy = loaded.evaluate(validation, verbose=0)
print(f"Validation accuracy: {accuracy:.2%}")
text = "A wonderful film, and I loved it."
print(f"{text!r} is {train.class_names[loaded.predict([text], verbose=0).argmax()]}")
