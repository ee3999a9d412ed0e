"""Published models by name, with their tokenizers and preprocessing; generation; and LoRA."""

from crosstrain._keras.layers.adapters import enable_lora, merge_lora
from crosstrain._pretrained.adapters import load_lora, save_lora
from crosstrain._pretrained.images import ImagePreprocessor
from crosstrain._pretrained.layers import (
    Bias,
    ClassToken,
    LastToken,
    Positions,
    SelfAttention,
    TiedEmbedding,
)
from crosstrain._pretrained.loading import load
from crosstrain._pretrained.model import PretrainedModel
from crosstrain._pretrained.text import Tokenizer

__all__ = [
    "Bias",
    "ClassToken",
    "ImagePreprocessor",
    "LastToken",
    "Positions",
    "PretrainedModel",
    "SelfAttention",
    "TiedEmbedding",
    "Tokenizer",
    "enable_lora",
    "load",
    "load_lora",
    "merge_lora",
    "save_lora",
]
