"""Rematerialisation by residual blocks. Layer by layer it saves little, as each keeps its input."""

import functools
from collections.abc import Iterator
from typing import Any

from crosstrain._keras import tree
from crosstrain._keras.engine.network import Network, conformed
from crosstrain._keras.layers.merging import Add
from crosstrain._keras.remat import RematScope
from crosstrain._keras.symbolic import Call, KerasTensor


def call_by_blocks(model: Any, scope: RematScope, inputs: Any) -> Any:
    """Only what passes from one residual sum to the next stays in memory."""
    network: Network = model._connected()
    pairs = zip(network.inputs, network.in_order(inputs), strict=True)
    values = {symbol: conformed(x, symbol) for symbol, x in pairs}

    def value_of(leaf: Any) -> Any:
        return values[leaf] if isinstance(leaf, KerasTensor) else leaf

    def run(block: list[Call], kept: list[KerasTensor]) -> list[Any]:
        for call in block:
            args, kwargs = tree.map_leaves(value_of, (call.args, call.kwargs))
            results = tree.flatten(call.operation(*args, **kwargs))
            values.update(zip(tree.flatten(call.outputs), results, strict=True))
        return [values[symbol] for symbol in kept]

    blocks = list(_blocks(network.calls))
    last_use = {x: n for n, block in enumerate(blocks) for call in block for x in call.inputs}
    last_use |= dict.fromkeys(network.outputs, len(blocks))
    for number, block in enumerate(blocks):
        made = tree.flatten([call.outputs for call in block])
        kept = [symbol for symbol in made if last_use.get(symbol, 0) > number]
        values.update(
            zip(kept, scope._run(model, functools.partial(run, block, kept)), strict=True)
        )
    return tree.map_leaves(value_of, network.output_nest)


def _blocks(calls: list[Call]) -> Iterator[list[Call]]:
    start = 0
    for end, call in enumerate(calls, 1):
        if isinstance(call.operation, Add) or end == len(calls):
            yield calls[start:end]
            start = end
