"""The functions of `crosstrain.ops` for networks."""

from typing import Any as _Any

from crosstrain._keras import catalog as _catalog

_NAMES = """
    adaptive_average_pool adaptive_max_pool average_pool batch_normalization binary_crossentropy
    categorical_crossentropy celu conv conv_transpose ctc_decode ctc_loss depth_to_space
    depthwise_conv dot_product_attention elu fold gelu glu hard_shrink hard_sigmoid hard_silu
    hard_swish hard_tanh layer_normalization leaky_relu log_sigmoid log_softmax max_pool moments
    multi_hot normalize one_hot psnr relu relu6 rms_normalization selu separable_conv sigmoid
    silu soft_shrink softmax softplus softsign space_to_depth sparse_categorical_crossentropy
    sparse_plus sparse_sigmoid sparsemax squareplus swish tanh_shrink threshold unfold
"""
__all__ = _NAMES.split()
globals().update(_catalog.some_ops(__all__))


def __getattr__(name: str) -> _Any:
    raise AttributeError(f"crosstrain.ops.nn has no '{name}'. docs/ops.md lists what it has.")
