"""GPT-2 (Radford and others, 2019)."""

from crosstrain import ops
from crosstrain._pretrained.builder import Builder, Family, Flow, classes_named
from crosstrain._pretrained.layers import LastToken


def decoder_head(b: Builder, x: Flow, is_tied: bool) -> Flow:
    if b.task == "classify":
        x = LastToken(name="last_token", dtype=b.dtype)(x, ops.not_equal(b.inputs, b.padding))
        return b.head_dense(x, "score", b.classes, bias=False)
    return b.word_logits(x, "lm_head", is_tied) if b.task == "generate" else x


def _gpt2(b: Builder) -> Flow:
    config = b.config
    config.choice("scale_attn_weights", True)
    config.choice("scale_attn_by_inverse_layer_idx", False)
    width, epsilon = config.count("n_embd", 768), config.positive("layer_norm_epsilon", 1e-5)
    slots, rate = config.count("n_positions", 1024), config.rate("resid_pdrop", 0.1)

    def dense(x: Flow, name: str, units: int) -> Flow:
        return b.dense(x, name, units, axes=(0, 1))  # these files alone hold (inputs, outputs)

    b.tokens()
    words = b.words("wte", config.count("vocab_size"), width)
    x = b.add("embeddings", words, b.embedding(b.positions(slots), "wpe", slots, width))
    x = b.dropout(x, "drop", config.rate("embd_pdrop", 0.1))
    for index in range(config.layers("n_layer", 12)):
        name = f"h.{index}"
        size, dropout = b.head_size(width, "n_head", 12), config.rate("attn_pdrop", 0.1)
        attend = b.attention(f"{name}.attn", size, causal=True, dropout=dropout)
        y = dense(b.layer_norm(x, f"{name}.ln_1", epsilon), f"{name}.attn.c_attn", 3 * width)
        y = dense(attend(*ops.split(y, 3, -1)), f"{name}.attn.c_proj", width)
        x = b.add(f"{name}.attn.add", x, b.dropout(y, f"{name}.attn.resid_dropout", rate))
        y = b.layer_norm(x, f"{name}.ln_2", epsilon)
        y = dense(y, f"{name}.mlp.c_fc", config.count("n_inner", 4 * width))
        y = dense(b.activation("activation_function", "gelu_new")(y), f"{name}.mlp.c_proj", width)
        x = b.add(name, x, b.dropout(y, f"{name}.mlp.dropout", rate))
    return decoder_head(b, b.features(b.layer_norm(x, "ln_f", epsilon)), is_tied=True)


GPT2 = Family(
    _gpt2,
    classes_named("GPT2", generate="LMHeadModel", classify="ForSequenceClassification"),
    "transformer.",
    ("lm_head.", "score."),
)
