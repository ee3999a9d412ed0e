"""BERT (Devlin and others, 2018) and RoBERTa (Liu and others, 2019), which share their blocks."""

from crosstrain import ops
from crosstrain._pretrained.builder import Builder, Family, Flow, classes_named
from crosstrain._pretrained.layers import Bias

ENCODER_HEADS = dict(
    fill_mask="ForMaskedLM",
    classify="ForSequenceClassification",
    classify_tokens="ForTokenClassification",
    answer="ForQuestionAnswering",
)


def _encoder(b: Builder, is_roberta: bool) -> Flow:
    config = b.config
    config.choice("position_embedding_type", "absolute")
    config.choice("is_decoder", False)
    width, epsilon = config.count("hidden_size", 768), config.positive("layer_norm_eps", 1e-12)
    rate, slots = (
        config.rate("hidden_dropout_prob", 0.1),
        config.count("max_position_embeddings", 512),
    )
    kinds = config.count("type_vocab_size", 2)

    ids = b.tokens()
    counts = ops.not_equal(ids, b.padding)
    positions = b.positions(slots - b.padding - 1, b.padding) if is_roberta else b.positions(slots)
    segments = ops.zeros_like(ids[:1, :1])
    if not is_roberta and kinds > 1 and b.separator is not None:
        # As the tokenizer has it: the second text of a pair is whatever follows a separator.
        ends = ops.cast(ops.equal(ids, b.separator), "int32")
        segments = ops.cast(ops.logical_and(ops.cumsum(ends, 1) > ends, counts), "int32")
    x = b.add(
        "embeddings",
        b.words("embeddings.word_embeddings", config.count("vocab_size"), width),
        b.embedding(segments, "embeddings.token_type_embeddings", kinds, width),
        b.embedding(positions, "embeddings.position_embeddings", slots, width),
    )
    x = b.dropout(b.layer_norm(x, "embeddings.LayerNorm", epsilon), "embeddings.dropout", rate)

    def output(x: Flow, y: Flow, name: str) -> Flow:
        y = b.dropout(b.dense(y, f"{name}.dense", width), f"{name}.dropout", rate)
        return b.layer_norm(b.add(name, x, y), f"{name}.LayerNorm", epsilon)

    for index in range(config.layers("num_hidden_layers", 12)):
        name = f"encoder.layer.{index}"
        attend = b.attention(
            f"{name}.attention.self",
            b.head_size(width, "num_attention_heads", 12),
            dropout=config.rate("attention_probs_dropout_prob", 0.1),
        )
        parts = (b.dense(x, f"{attend.name}.{part}", width) for part in ("query", "key", "value"))
        x = output(x, attend(*parts, counts=counts), f"{name}.attention.output")
        y = b.dense(x, f"{name}.intermediate.dense", config.count("intermediate_size", 3072))
        x = output(x, b.activation("hidden_act", "gelu")(y), f"{name}.output")
    return b.features(x)


def _head_dropout(b: Builder, x: Flow, name: str = "dropout") -> Flow:
    rate = b.config.rate("classifier_dropout", b.config.rate("hidden_dropout_prob", 0.1))
    return b.dropout(x, name, rate)


def _token_head(b: Builder, x: Flow) -> Flow:
    if b.task == "classify_tokens":
        return b.head_dense(_head_dropout(b, x), "classifier", b.classes)
    return b.head_dense(x, "qa_outputs", 2) if b.task == "answer" else x


def _word_head(b: Builder, x: Flow, norm: str, name: str) -> Flow:
    x = b.layer_norm(x, norm, b.config.positive("layer_norm_eps", 1e-12), is_in_body=False)
    b.config.choice("tie_word_embeddings", True)
    b.twins[f"{name}.decoder.bias"] = f"{name}.bias"
    x = b.word_logits(x, f"{name}.decoder")
    return b.apply(Bias(name=name, dtype=b.dtype), x, is_in_body=False)


def _bert(b: Builder) -> Flow:
    x = _encoder(b, is_roberta=False)
    if b.task == "fill_mask":
        x = b.dense(x, "cls.predictions.transform.dense", x.shape[-1], is_in_body=False)
        x = b.activation("hidden_act", "gelu")(x)
        return _word_head(b, x, "cls.predictions.transform.LayerNorm", "cls.predictions")
    if b.task == "classify":
        x = b.head_dense(x[:, 0], "pooler.dense", x.shape[-1], "tanh", is_in_body=True)
        return b.head_dense(_head_dropout(b, x), "classifier", b.classes)
    return _token_head(b, x)


def _roberta(b: Builder) -> Flow:
    x = _encoder(b, is_roberta=True)
    if b.task == "fill_mask":
        x = b.dense(x, "lm_head.dense", x.shape[-1], is_in_body=False)
        return _word_head(b, ops.gelu(x, approximate=False), "lm_head.layer_norm", "lm_head")
    if b.task == "classify":
        x = b.head_dense(_head_dropout(b, x[:, 0]), "classifier.dense", x.shape[-1], "tanh")
        x = _head_dropout(b, x, "classifier.dropout")
        return b.head_dense(x, "classifier.out_proj", b.classes)
    return _token_head(b, x)


_HEAD_KEYS = "pooler.", "classifier.", "qa_outputs."
BERT = Family(_bert, classes_named("Bert", **ENCODER_HEADS), "bert.", (*_HEAD_KEYS, "cls."))
ROBERTA, XLM_ROBERTA = (
    Family(_roberta, classes_named(stem, **ENCODER_HEADS), "roberta.", (*_HEAD_KEYS, "lm_head."))
    for stem in ("Roberta", "XLMRoberta")
)
