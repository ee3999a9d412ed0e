"""Fine-tunes DistilBERT to classify the rows of a CSV file, whose header has `text` and `label`."""

import argparse
import csv

import numpy as np

import crosstrain as keras
from crosstrain import pretrained

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
parser.add_argument("--model", default="distilbert/distilbert-base-uncased")
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--length", type=int, default=128, help="the most tokens of a text")
parser.add_argument("--output", default="distilbert-tuned", help="transformers loads it too")
options = parser.parse_args()

with open(options.file, newline="", encoding="utf-8-sig") as file:
    lines = file.readlines()
table = csv.reader(lines, delimiter=max(",;\t", key="".join(lines[:1]).count))
header, *rows = [row for row in table if any(map(str.strip, row))] or [[]]
names = [name.strip().lower() for name in header]
if not {"text", "label"} <= {*names} or {len(row) for row in rows} != {len(names)}:
    parser.error(f"expected whole rows under a first line with text and label, got {header}")
rows = [dict(zip(names, row, strict=True)) for row in np.random.default_rng(0).permutation(rows)]
labels, y = np.unique([row["label"].strip() for row in rows], return_inverse=True)
print("Classes:", ", ".join(labels))

keras.utils.set_random_seed(0)
model = pretrained.load(options.model, labels=labels)
x = model.tokenizer([row["text"] for row in rows], max_length=options.length)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.AdamW(3e-5), loss, metrics=["accuracy"])
model.fit(x, y, batch_size=16, epochs=options.epochs, validation_split=0.2)
model.save_pretrained(options.output)
