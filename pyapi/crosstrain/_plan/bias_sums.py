"""Has the call that computes a weight's gradient sum its bias's gradient on the way."""

from crosstrain._graph.view import View
from crosstrain._plan.steps import Step, mentions


def merge_bias_sums(steps: list[Step]) -> None:
    users = mentions(steps)
    place = {step: index for index, step in enumerate(steps)}
    merged = set()
    for step in steps:
        if step.kernel != "reduce":
            continue
        fields = step.fields
        if (fields["op"], fields["outer"], fields["scale"]) != ("sum", 1, 1.0):
            continue
        rows, sums = fields["x"], fields["y"]
        readers = users[sums.storage.root][1:]
        for host in users[rows.storage.root]:
            name = _field_for(host, rows, fields["extent"], fields["inner"])
            if name and name not in host.fields and all(place[host] < place[r] for r in readers):
                host.fields[name] = sums
                host.writes.append(sums.storage)
                merged.add(step)
                break
    steps[:] = [step for step in steps if step not in merged]


def is_plain_product(step: Step) -> bool:
    fields = step.fields
    return (
        step.kernel == "gemm"
        and fields["outer"] == fields["inner"] == 1
        and "epilogue" not in fields
    )


def _field_for(host: Step, rows: View, count: int, width: int) -> str | None:
    """The field through which `host` can sum these rows, if it reads exactly them."""
    if host.kernel == "conv_backward_weights":
        name, read = "bias_gradient", host.fields["y"]
    elif is_plain_product(host):
        name, read = "column_sums", host.fields["b"]
    else:
        return None
    start = rows.storage, rows.offset, rows.advance
    is_same = (read.storage, read.offset, read.advance) == start and read.is_dense
    return name if is_same and (read.size, read.shape[-1]) == (count * width, width) else None
