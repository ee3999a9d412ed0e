import numpy as np


def multiply_no_nan(a, b):
    return np.where((a == 0) | (b == 0), 0, a * b)


ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
}
BACKWARD_ACTIVATIONS = {
    "relu": lambda gradient, y: np.where(y <= 0, 0, gradient),
    "relu6": lambda gradient, y: np.where((y <= 0) | (y >= 6), 0, gradient),
    "sigmoid": lambda gradient, y: multiply_no_nan(gradient, y * (1 - y)),
    "tanh": lambda gradient, y: multiply_no_nan(gradient, 1 - y**2),
}


def finish(epilogue, values, result, where=...):
    """Write `values` through the epilogue to `result[where]`."""
    if epilogue.bias is not None:
        values = values + epilogue.bias
    if epilogue.addend is not None:
        values = values + epilogue.addend[where]
    values = ACTIVATIONS[epilogue.activation](values)
    if epilogue.forward_output is not None:
        values = BACKWARD_ACTIVATIONS[epilogue.backward_activation](
            values, epilogue.forward_output[where]
        )
    result[where] = values
