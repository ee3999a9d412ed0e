"""In Keras's configs, a function of `ops` on symbolic tensors is an object of a private class."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from crosstrain._keras.config import built_ins

# The rest are in "numpy".
_MODULES = {
    "core": "cast convert_to_tensor scatter scatter_update slice slice_update stop_gradient "
    "unstack",
    "image": "affine_transform extract_patches resize rgb_to_grayscale",
    "linalg": "norm",
    "math": "erf in_top_k logsumexp rsqrt segment_sum top_k",
    "nn": "average_pool batch_normalization binary_crossentropy categorical_crossentropy celu conv "
    "conv_transpose depthwise_conv dot_product_attention elu gelu glu hard_shrink hard_sigmoid "
    "hard_silu hard_swish hard_tanh layer_normalization leaky_relu log_sigmoid log_softmax "
    "max_pool moments multi_hot normalize one_hot relu relu6 rms_normalization selu separable_conv "
    "sigmoid silu soft_shrink softmax softplus softsign sparse_categorical_crossentropy squareplus "
    "swish tanh_shrink threshold",
}
_IRREGULAR_CLASSES = {
    "batch_normalization": "BatchNorm",
    "hard_swish": "HardSilu",
    "layer_normalization": "LayerNorm",
    "rgb_to_grayscale": "RGBToGrayscale",
    "rms_normalization": "RMSNorm",
    "swish": "Silu",
}
# The parameters that an operation takes when it is called. Its constructor takes the others.
_OPERANDS = (
    "x y x1 x2 xs a variable condition inputs images transform kernel depthwise_kernel "
    "pointwise_kernel key indices updates start_indices target output weights constant_values "
    "fill_value rtol atol data segment_ids targets predictions values query value bias mask scale "
    "start stop step mean variance offset gamma beta"
)
_SETTING_AFTER_ALL = dict(
    affine_transform="fill_value", resize="fill_value", diagonal="offset", trace="offset"
)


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
    operands, named, settings = [], {}, {}
    for key, value in given.items():
        if signature.parameters[key].kind == inspect.Parameter.VAR_POSITIONAL:
            operands += value
        elif key not in _OPERANDS.split() or key == _SETTING_AFTER_ALL.get(name):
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
