"""In Keras's configs, a function of `ops` on symbolic tensors is an object of a private class."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from crosstrain._keras.config import built_ins

# The rest are in "numpy".
_MODULES = {
    "core": "cast convert_to_tensor saturate_cast scatter scatter_update slice slice_update "
    "stop_gradient unstack",
    "einops": "rearrange",
    "image": "affine_transform crop_images elastic_transform extract_patches gaussian_blur "
    "hsv_to_rgb map_coordinates pad_images perspective_transform reconstruct_patches "
    "resize rgb_to_grayscale rgb_to_hsv scale_and_translate sobel_edges ssim",
    "linalg": "cholesky cholesky_inverse det eigh inv lstsq lu_factor matrix_power matrix_rank "
    "norm pinv qr solve solve_triangular svd",
    "math": "cdist erf erfc erfinv extract_sequences fft fft2 gammainc ifft2 in_top_k irfft istft "
    "lgamma logdet logsumexp rfft rsqrt segment_max segment_min segment_prod segment_sum "
    "stft top_k",
    "nn": "adaptive_average_pool adaptive_max_pool average_pool batch_normalization "
    "binary_crossentropy categorical_crossentropy celu conv conv_transpose ctc_decode "
    "ctc_loss depth_to_space depthwise_conv dot_product_attention elu fold gelu glu "
    "hard_shrink hard_sigmoid hard_silu hard_swish hard_tanh layer_normalization "
    "leaky_relu log_sigmoid log_softmax max_pool moments multi_hot normalize one_hot psnr "
    "relu relu6 rms_normalization selu separable_conv sigmoid silu soft_shrink softmax "
    "softplus softsign space_to_depth sparse_categorical_crossentropy sparse_plus "
    "sparse_sigmoid sparsemax squareplus swish tanh_shrink threshold unfold",
}
_IRREGULAR_CLASSES = {
    "batch_normalization": "BatchNorm",
    "hard_swish": "HardSilu",
    "layer_normalization": "LayerNorm",
    "rgb_to_grayscale": "RGBToGrayscale",
    "rms_normalization": "RMSNorm",
    "swish": "Silu",
    **{name: name.upper() for name in ("fft", "fft2", "ifft2", "rfft", "irfft", "stft", "istft")},
    **{name: name.upper() for name in ("psnr", "ssim", "svd")},
    **dict(allclose="AllClose", cdist="CDist", isin="IsIn", searchsorted="SearchSorted"),
    **dict(ctc_decode="CTCDecode", ctc_loss="CTCLoss"),
    **dict(hsv_to_rgb="HSVToRGB", rgb_to_hsv="RGBToHSV"),
}
# The parameters that an operation takes when it is called. Its constructor takes the others.
_OPERANDS = (
    "x y x1 x2 xs a variable condition inputs images transform kernel depthwise_kernel "
    "pointwise_kernel key indices updates start_indices target output weights constant_values "
    "fill_value rtol atol data segment_ids targets predictions values query value bias mask scale "
    "start stop step mean variance offset gamma beta array tensor pattern target_length "
    "output_length sequence_lengths b condlist choicelist default sorted_sequence q translation "
    "image1 image2 patches start_points end_points coordinates"
)
# By op, the parameters for which the opposite holds.
_EXCEPTIONS = {
    **dict.fromkeys(("affine_transform", "elastic_transform", "map_coordinates"), "fill_value"),
    **dict.fromkeys(("perspective_transform", "resize", "unique"), "fill_value"),
    **dict(allclose="rtol atol", bincount="weights", diagonal="offset", digitize="bins"),
    **dict(scale_and_translate="output_shape", squareplus="b", trace="offset", trapezoid="x"),
}


def _class_name(function: str) -> str:
    return _IRREGULAR_CLASSES.get(function) or "".join(map(str.capitalize, function.split("_")))


def as_operation(
    function: Mapping[str, Any], args: list[Any], kwargs: Mapping[str, Any]
) -> tuple[dict[str, Any], list[Any], dict[str, Any]]:
    """A function's config and arguments, as an operation's config and arguments."""
    kind, name = function["module"].removeprefix("keras."), function["config"]
    signature = inspect.signature(built_ins(kind)[name])
    given = signature.bind(*args, **kwargs).arguments
    first = next(iter(given))
    if kind == "activations" and len(given) == 1:
        return _entry("keras.layers", "Activation", dict(activation=name)), [given[first]], {}
    if kind == "activations" and name == "relu":
        return _entry("keras.layers", "ReLU", given), [given.pop(first)], {}
    operands, settings = [], {}
    named: dict[str, Any] = {}
    for key, value in given.items():
        if signature.parameters[key].kind == inspect.Parameter.VAR_POSITIONAL:
            operands += value
        elif signature.parameters[key].kind == inspect.Parameter.VAR_KEYWORD:
            named |= value
        elif key in ("sparse", "ragged"):
            continue  # they can only be off, and some of Keras's classes lack them
        elif (key in _OPERANDS.split()) == (key in _EXCEPTIONS.get(name, "").split()):
            settings[key] = value
        elif key == first:
            operands.append(value)
        else:
            named[key] = value
    module = next((each for each, names in _MODULES.items() if name in names.split()), "numpy")
    return _entry(f"keras.src.ops.{module}", _class_name(name), settings), operands, named


def _entry(module: str, name: str, config: dict[str, Any]) -> dict[str, Any]:
    registered = name if module.startswith("keras.src.") else None
    return dict(module=module, class_name=name, config=config, registered_name=registered)


def is_operation(entry: Mapping[str, Any]) -> bool:
    return str(entry.get("module")).startswith(("keras.src.ops.", "keras.src.activations."))


def as_function(class_name: str, settings: Mapping[str, Any]) -> Callable[..., Any]:
    """What to call in place of an operation."""
    table = {
        _class_name(name): x for kind in ("ops", "ops.image") for name, x in built_ins(kind).items()
    }
    function = (table | {"ReLU": built_ins("activations")["relu"]}).get(class_name)
    if function is None:
        raise ValueError(f"It uses Keras's op {class_name}, which crosstrain.ops does not have.")
    parameters = inspect.signature(function).parameters
    # Keras writes out the arguments that we lack, such as sparse=False, even when they are idle.
    ignored = ("name", "is_stable")
    kept = {k: x for k, x in settings.items() if k in parameters or (x and k not in ignored)}

    def call(*args: Any, **kwargs: Any) -> Any:
        if class_name == "Einsum":
            return function(kept["subscripts"], *args)
        if any(p.kind == p.VAR_POSITIONAL for p in parameters.values()):
            return function(*args, **kwargs, **kept)
        operands = dict(zip((name for name in parameters if name not in kept), args, strict=False))
        operands |= {k: x for k, x in kwargs.items() if k in parameters or x is not None}
        if class_name == "GetItem" and isinstance(operands["key"], list):
            operands["key"] = tuple(operands["key"])
        return function(**operands, **kept)

    return call
