"""The Snake activation of Ziyin, Hartwig and Ueda (2020), which suits periodic data."""

from pathlib import Path

import crosstrain
from snake import _launches


def _result_shape(x: tuple[int, ...], frequency: tuple[int, ...]) -> tuple[int, ...]:
    if frequency != x[-1:]:  # the kernels would read outside it
        raise ValueError(f"snake: expected frequencies of shape {x[-1:]}, got {frequency}.")
    return x


snake = crosstrain.custom.kernel_op(
    Path(__file__).with_name("kernels"),
    _launches.forward,
    _launches.backward,
    shape=_result_shape,
    name="snake",
)


@crosstrain.saving.register_keras_serializable("snake")
class Snake(crosstrain.Layer):
    def build(self, input_shape: tuple[int, ...]) -> None:
        self.frequency = self.add_weight(input_shape[-1:], "ones", name="frequency")

    def call(self, inputs):
        return snake(inputs, self.frequency)
