"""DistilBERT (Sanh and others, 2019)."""

from crosstrain import ops
from crosstrain._pretrained.builder import Builder, Family, Flow, classes_named
from crosstrain._pretrained.families.bert import ENCODER_HEADS
from crosstrain._pretrained.layers import Bias

_EPSILON = 1e-12


def _encoder(b: Builder) -> Flow:
    config = b.config
    width, rate = config.count("dim", 768), config.rate("dropout", 0.1)
    slots = config.count("max_position_embeddings", 512)
    counts = ops.not_equal(b.tokens(), b.padding)
    x = b.add(
        "embeddings",
        b.words("embeddings.word_embeddings", config.count("vocab_size"), width),
        b.embedding(b.positions(slots), "embeddings.position_embeddings", slots, width),
    )
    x = b.dropout(b.layer_norm(x, "embeddings.LayerNorm", _EPSILON), "embeddings.dropout", rate)
    for index in range(config.layers("n_layers", 6)):
        name = f"transformer.layer.{index}"
        attend = b.attention(
            f"{name}.attention",
            b.head_size(width, "n_heads", 12),
            dropout=config.rate("attention_dropout", 0.1),
        )
        y = attend(*(b.dense(x, f"{attend.name}.{n}_lin", width) for n in "qkv"), counts=counts)
        x = b.add(f"{name}.attention.add", x, b.dense(y, f"{name}.attention.out_lin", width))
        x = b.layer_norm(x, f"{name}.sa_layer_norm", _EPSILON)
        y = b.dense(x, f"{name}.ffn.lin1", config.count("hidden_dim", 3072))
        y = b.dense(b.activation("activation", "gelu")(y), f"{name}.ffn.lin2", width)
        x = b.add(f"{name}.ffn.add", x, b.dropout(y, f"{name}.ffn.dropout", rate))
        x = b.layer_norm(x, f"{name}.output_layer_norm", _EPSILON)
    return b.features(x)


def _distilbert(b: Builder) -> Flow:
    config, x = b.config, _encoder(b)
    if b.task == "fill_mask":
        config.choice("tie_word_embeddings", True)
        x = b.dense(x, "vocab_transform", x.shape[-1], is_in_body=False)
        x = b.activation("activation", "gelu")(x)
        x = b.layer_norm(x, "vocab_layer_norm", _EPSILON, is_in_body=False)
        x = b.word_logits(x, "vocab_projector")
        return b.apply(Bias(name="vocab_projector", dtype=b.dtype), x, is_in_body=False)
    if b.task == "classify":
        x = b.head_dense(x[:, 0], "pre_classifier", x.shape[-1], "relu")
        x = b.dropout(x, "dropout", config.rate("seq_classif_dropout", 0.2))
        return b.head_dense(x, "classifier", b.classes)
    if b.task == "classify_tokens":
        x = b.dropout(x, "dropout", config.rate("dropout", 0.1))
        return b.head_dense(x, "classifier", b.classes)
    if b.task == "answer":
        return b.head_dense(
            b.dropout(x, "dropout", config.rate("qa_dropout", 0.1)), "qa_outputs", 2
        )
    return x


DISTILBERT = Family(
    _distilbert,
    classes_named("DistilBert", **ENCODER_HEADS),
    "distilbert.",
    ("vocab_", "pre_classifier.", "classifier.", "qa_outputs."),
)
