"""Epilogues, written as their parts joined by '+', such as "bias+relu"."""

import numpy as np

from crosstrain._selftest.case import Array, Fields, Random, given, normal

# "accumulate" is an addend that is the output itself.
EPILOGUES = [
    "bias",
    "addend",
    "accumulate",
    "relu",
    "relu6",
    "sigmoid",
    "tanh",
    "relu_backward",
    "relu6_backward",
    "sigmoid_backward",
    "tanh_backward",
    "bias+relu",
    "accumulate+relu_backward",
    "bias+addend+tanh+sigmoid_backward",
]
# For kernels whose epilogue is the same code as another's, these reach every part between them.
FEW_EPILOGUES = ["bias+relu", "accumulate+relu_backward", "bias+addend+tanh+sigmoid_backward"]


def make_epilogue(random: Random, parts: str, result: Array, channels: int) -> Fields:
    shape = result.values.shape
    fields: Fields = {}
    for part in filter(None, parts.split("+")):
        if part == "bias":
            fields["bias"] = normal(random, channels)
        elif part == "addend":
            fields["addend"] = normal(random, *shape)
        elif part == "accumulate":
            result.values[...] = random.standard_normal(shape)
            fields["addend"] = result
        elif part.endswith("_backward"):
            activation = part.removesuffix("_backward")
            outputs = random.uniform(-1, 1, shape)
            if activation == "relu6":
                outputs = np.minimum(outputs * 9, 6)
            fields["forward_output"] = given(
                outputs if activation == "tanh" else np.maximum(outputs, 0)
            )
            fields["backward_activation"] = activation
        else:
            fields["activation"] = part
            if part == "relu6":  # so that results reach both limits
                fields["bias"] = normal(random, channels, scale=6)
    return fields
