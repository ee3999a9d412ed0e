"""The vision transformer (Dosovitskiy and others, 2020)."""

from crosstrain import layers
from crosstrain._pretrained.builder import Builder, Family, Flow, classes_named
from crosstrain._pretrained.layers import ClassToken


def _vit(b: Builder) -> Flow:
    config, x = b.config, b.pixels()
    width, epsilon = config.count("hidden_size", 768), config.positive("layer_norm_eps", 1e-12)
    rate, patch = config.rate("hidden_dropout_prob", 0), config.count("patch_size", 16)
    side = config.count("image_size", 224)
    if x.shape[1:3] != (side, side):
        raise ValueError(
            f"{config.where}: its positions were learned for image_size={side}, so it cannot take "
            f"images of {x.shape[1]} by {x.shape[2]}."
        )
    x = b.conv(x, "embeddings.patch_embeddings.projection", width, patch, strides=patch)
    x = layers.Reshape((-1, width), name="embeddings.patches", dtype=b.dtype)(x)
    x = b.apply(ClassToken(name="embeddings", dtype=b.dtype), x)
    x = b.dropout(x, "embeddings.dropout", rate)

    def output(y: Flow, name: str) -> Flow:
        return b.dropout(b.dense(y, f"{name}.dense", width), f"{name}.dropout", rate)

    for index in range(config.layers("num_hidden_layers", 12)):
        name = f"encoder.layer.{index}"
        attend = b.attention(
            f"{name}.attention.attention",
            b.head_size(width, "num_attention_heads", 12),
            dropout=config.rate("attention_probs_dropout_prob", 0),
        )
        y, bias = (
            b.layer_norm(x, f"{name}.layernorm_before", epsilon),
            config.flag("qkv_bias", True),
        )
        parts = [b.dense(y, f"{attend.name}.{n}", width, bias) for n in ("query", "key", "value")]
        x = b.add(f"{name}.attention", x, output(attend(*parts), f"{name}.attention.output"))
        y = b.layer_norm(x, f"{name}.layernorm_after", epsilon)
        y = b.dense(y, f"{name}.intermediate.dense", config.count("intermediate_size", 3072))
        x = b.add(name, x, output(b.activation("hidden_act", "gelu")(y), f"{name}.output"))
    x = b.features(b.layer_norm(x, "layernorm", epsilon))
    return b.head_dense(x[:, 0], "classifier", b.classes) if b.task == "classify" else x


VIT = Family(
    _vit,
    classes_named("ViT", classify="ForImageClassification"),
    "vit.",
    ("pooler.", "classifier."),
    takes_images=True,
)
