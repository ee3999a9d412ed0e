"""Says what to use in place of the parts of Keras that crosstrain does not have."""

from collections.abc import Callable

_INSTEAD = {
    "ImageDataGenerator": "Use utils.image_dataset_from_directory() and the Random layers.",
    **dict.fromkeys(("get_value", "eval"), "Call the tensor's numpy()."),
    "set_floatx": "For 16 bits, call mixed_precision.set_global_policy(). There is no float64.",
    "set_epsilon": "Pass epsilon= to the layer or the optimizer that needs another.",
    "set_backend": "Remove the line. CROSSTRAIN_BACKEND chooses the device.",
    "device": "CROSSTRAIN_BACKEND and CROSSTRAIN_DEVICE choose it, for the whole process.",
    "enable_unsafe_deserialization": "No code in a file is run. Pass it as custom_objects.",
    "quantizers": "There is no quantization. For 16 bits, use mixed_precision.",
    "legacy": "Remove '.legacy'.",
    "model_to_dot": "plot_model() draws a model without Graphviz.",
    "set_value": "Call the variable's assign().",
}


def explaining(module: str, otherwise: str) -> Callable[[str], object]:
    """A module's `__getattr__`."""

    def refuse(name: str) -> object:
        fix = _INSTEAD.get(name, otherwise)
        raise AttributeError(f"module '{module}' has no attribute '{name}'. {fix}")

    return refuse
