"""What a kernel call has to compute and to move, whatever a backend does to get there."""

from crosstrain._graph.view import ELEMENT_BYTES, View
from crosstrain._plan.steps import Step

# Arithmetic per element, counting exp, a root or a division as one.
_PER_ELEMENT = dict(
    batch_norm=6, batch_norm_backward=9, layer_norm=6, layer_norm_backward=7, softmax=5,
    softmax_backward=4, cross_entropy=6, reduce=1, scatter_add=1,
)  # fmt: skip
_PER_PARAMETER = dict(sgd=2, momentum=4, nesterov=6, adam=12)


def flops(step: Step) -> int:
    """Of the direct method, so a backend that uses Winograd's may seem to beat its peak."""
    fields = step.fields
    if step.kernel == "gemm":
        update = _PER_PARAMETER[fields["update"]["optimizer"]] if "update" in fields else 0
        return fields["c"].size * (2 * fields["k"] + update)
    if "height" in fields:
        taps = fields["y"].size * fields["height"]["size"] * fields["width"]["size"]
        return 2 * taps * fields["weights"].shape[2] if "weights" in fields else taps
    if step.kernel == "elementwise":
        count = sum(instruction["op"] != "constant" for instruction in fields["program"])
        return count * fields["outputs"][0]["data"].size
    if step.kernel == "update":
        size = sum(parameter["size"] for parameter in fields["parameters"])
        return size * _PER_PARAMETER[fields["rule"]["optimizer"]]
    if step.kernel in _PER_ELEMENT:
        name = next(name for name in ("x", "logits", "rows") if name in fields)
        return _PER_ELEMENT[step.kernel] * fields[name].size
    return 0


def bytes_moved(step: Step) -> int:
    """Each array once, or twice if it is changed in place."""
    fields = step.fields
    if "arrays" in fields:
        return 2 * sum(_bytes(array["batch"]) for array in fields["arrays"])
    if step.kernel == "gather":
        return 2 * _bytes(fields["rows"]) + _bytes(fields["indices"])
    changed = fields.get("parameters", [fields] if "update" in fields else [])
    names = "value", "c", "first_moment", "second_moment"
    written_back = [each[name] for each in changed for name in names if name in each]
    return sum(map(_bytes, [*step.views(), *written_back]))


def _bytes(view: View) -> int:
    size = ELEMENT_BYTES
    for extent, stride in zip(view.shape, view.strides, strict=True):
        size *= extent if stride else 1
    return size
