"""Llama (Touvron and others, 2023), as SmolLM2 also uses it, and Qwen2, which adds three biases."""

import functools

import numpy as np

from crosstrain import layers
from crosstrain._pretrained.builder import Builder, Family, Flow, classes_named
from crosstrain._pretrained.families.gpt2 import decoder_head
from crosstrain._pretrained.settings import Settings


def _frequencies(config: Settings, head_size: int) -> list[float]:
    """Of the rotary positions, in radians a token."""
    rope = config.inner("rope_scaling" if config.get("rope_scaling") else "rope_parameters")
    for settings in (config, rope):
        settings.choice("partial_rotary_factor", 1.0)
    base = rope.positive("rope_theta", config.positive("rope_theta", 10000.0))
    frequencies = 1 / base ** (np.arange(0, head_size, 2) / head_size)
    kind = rope.choice(
        "rope_type" if rope.get("rope_type") else "type", "default", "linear", "llama3"
    )
    if kind == "linear":
        frequencies /= rope.positive("factor")
    elif kind == "llama3":
        # Waves longer than the first training's context are slowed, and short ones are kept.
        turns = frequencies * rope.count("original_max_position_embeddings") / (2 * np.pi)
        limits = rope.positive("low_freq_factor"), rope.positive("high_freq_factor")
        kept = np.interp(turns, limits, (0, 1))
        frequencies *= kept + (1 - kept) / rope.positive("factor")
    return frequencies.tolist()


def _llama(b: Builder, is_qwen: bool) -> Flow:
    config = b.config
    config.choice("use_sliding_window", False)
    config.choice("rope_interleaved", False)
    depth, width = config.layers("num_hidden_layers"), config.count("hidden_size")
    config.choice("layer_types", ["full_attention"] * depth)
    heads, inner = config.count("num_attention_heads"), config.count("intermediate_size")
    size = config.count("head_dim", width // heads)
    key_heads = heads // b.head_size(heads, "num_key_value_heads", heads)
    has_bias = not is_qwen and config.flag("attention_bias", False)
    has_mlp_bias = not is_qwen and config.flag("mlp_bias", False)
    options = dict(
        dropout=config.rate("attention_dropout", 0), frequencies=_frequencies(config, size)
    )

    def norm(x: Flow, name: str) -> Flow:
        epsilon = config.positive("rms_norm_eps", 1e-6)
        return b.apply(layers.RMSNormalization(epsilon=epsilon, name=name, dtype=b.dtype), x)

    b.tokens()
    positions = b.positions(config.count("max_position_embeddings", 32768 if is_qwen else 2048))
    x = b.words("embed_tokens", config.count("vocab_size"), width)
    for index in range(depth):
        name = f"layers.{index}"
        attend = b.attention(f"{name}.self_attn", size, causal=True, **options)
        y = norm(x, f"{name}.input_layernorm")
        parts = [
            b.dense(y, f"{attend.name}.{part}_proj", count * size, has_bias or is_qwen)
            for part, count in dict(q=heads, k=key_heads, v=key_heads).items()
        ]
        y = b.dense(attend(*parts, positions=positions), f"{attend.name}.o_proj", width, has_bias)
        x = b.add(f"{attend.name}.add", x, y)
        y = norm(x, f"{name}.post_attention_layernorm")
        gate, up = (b.dense(y, f"{name}.mlp.{n}_proj", inner, has_mlp_bias) for n in ("gate", "up"))
        y = b.activation("hidden_act", "silu")(gate) * up
        x = b.add(name, x, b.dense(y, f"{name}.mlp.down_proj", width, has_mlp_bias))
    return decoder_head(b, b.features(norm(x, "norm")), is_tied=False)


LLAMA, QWEN2 = (
    Family(
        functools.partial(_llama, is_qwen=stem == "Qwen2"),
        classes_named(stem, generate="ForCausalLM", classify="ForSequenceClassification"),
        "model.",
        ("lm_head.", "score."),
    )
    for stem in ("Llama", "Qwen2")
)
