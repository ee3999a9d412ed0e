"""Teaches GPT-2 the style of a text file with LoRA, which trains about 1% of the weights."""

import argparse
from pathlib import Path

import crosstrain as keras
from crosstrain import pretrained

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", type=Path)
parser.add_argument("--model", default="openai-community/gpt2", help="a name or a folder")
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--length", type=int, default=128, help="the tokens in a sample")
parser.add_argument("--prompt", default="The")
parser.add_argument("--output", default="lora.safetensors", help="for model.load_lora()")
options = parser.parse_args()

keras.utils.set_random_seed(0)
model = pretrained.load(options.model)
x, y = model.tokenizer.blocks(options.file.read_text("utf-8-sig"), options.length)

model.enable_lora(rank=8, lora_alpha=16)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.AdamW(1e-3), loss)
print(model.memory_needed(x, y, batch_size=4))
model.fit(x, y, batch_size=4, epochs=options.epochs)
model.save_lora(options.output)

print(options.prompt, end="")
for piece in model.generate(options.prompt, 60, temperature=0.8, top_p=0.9, stream=True):
    print(piece, end="", flush=True)
print()
