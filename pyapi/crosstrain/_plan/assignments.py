"""Lowers assignments to variables: in place where nothing still needs the old value."""

from collections.abc import Sequence

from crosstrain._graph.view import Storage, View
from crosstrain._plan.clusters import copy_step
from crosstrain._plan.steps import Step, mentions


def assign(pairs: Sequence[tuple[View, View]], steps: list[Step], in_place: bool) -> None:
    """Each pair is a variable and its new value, which lies in no variable that changes."""
    users = mentions(steps)
    place = {step: index for index, step in enumerate(steps)}
    for variable, value in pairs:
        if in_place and value.fills_temporary:
            writer, readers = users[value.storage][0], users.get(variable.storage)
            if (
                not readers
                or place[readers[-1]] < place[writer]
                or (readers[-1] is writer and _in_lockstep(writer, variable.storage, value.storage))
            ):
                value.storage.alias = variable
                continue
        steps.append(copy_step(value, variable, variable.storage.owner.name))


def _in_lockstep(step: Step, old: Storage, new: Storage) -> bool:
    """Whether the step reads each old element only while it writes the same new one."""
    if step.kernel != "elementwise":
        return False
    operands = [*step.fields["inputs"], *step.fields["outputs"]]
    walks = {
        (operand["data"].offset, *operand["strides"])
        for operand in operands
        if operand["data"].storage in (old, new)
    }
    return len(walks) == 1
