"""Lowers the optimizer's updates, into the products that compute their gradients if possible."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from crosstrain._graph.trace import UpdateRule
from crosstrain._graph.variable import Variable
from crosstrain._graph.view import Storage, View
from crosstrain._plan.bias_sums import is_plain_product
from crosstrain._plan.steps import Step, mentions
from crosstrain._runtime.arguments import LIMITS

_MOMENTS = ("first_moment", "second_moment")
_SMALL_OPERANDS = 1 << 16  # elements


class PlacedUpdate(NamedTuple):
    rule: UpdateRule
    learning_rate: View
    steps_done: View
    value: View
    gradient: View
    moments: list[View]

    def rule_fields(self) -> dict[str, Any]:
        rule = self.rule
        return dict(
            optimizer=rule.optimizer,
            learning_rate=self.learning_rate,
            steps_done=self.steps_done,
            beta1=rule.beta1,
            beta2=rule.beta2,
            one_minus_beta1=1 - rule.beta1,
            one_minus_beta2=1 - rule.beta2,
            epsilon=rule.epsilon,
            weight_decay=rule.weight_decay,
        )

    def moment_fields(self, prefix: str = "") -> dict[str, View]:
        return {prefix + name: view for name, view in zip(_MOMENTS, self.moments, strict=False)}


def fuse_into_products(
    updates: Sequence[PlacedUpdate], steps: list[Step], needed_later: Collection[Storage]
) -> list[PlacedUpdate]:
    """A fused gradient never reaches memory. Returns the updates that are left."""
    users = mentions(steps)
    sharers = Counter(update.gradient.storage for update in updates)
    private = {
        storage: update
        for update in updates
        if update.gradient.fills_temporary
        and (storage := update.gradient.storage) not in needed_later
        and len(users[storage]) == sharers[storage] == 1
    }
    fused: set[Storage] = set()
    for storage, weights in private.items():
        (step,) = users[storage]
        fields = step.fields
        if not is_plain_product(step) or fields["c"].storage is not storage:
            continue
        if any(isinstance(fields[name].storage.root.owner, Variable) for name in "ab"):
            continue  # another update could change that operand first
        group = [weights]
        if "column_sums" in fields:
            bias = private.get(fields["column_sums"].storage)
            if bias is None or bias.rule is not weights.rule:
                continue
            group.append(bias)
            fields.update(column_sums=bias.value, **bias.moment_fields("bias_"))
        fields.update(c=weights.value, update=weights.rule_fields(), **weights.moment_fields())
        # It goes after all that read the old values, and after what computes the rate.
        touched = [weights.learning_rate, weights.steps_done]
        touched += [view for each in group for view in (each.value, *each.moments)]
        earlier = [user for view in touched for user in users.get(view.storage.root, ())]
        last = max(map(steps.index, [step, *earlier]))
        while last + 1 < len(steps) and _waits_for(step, steps[last + 1]):
            last += 1
        steps.insert(last, steps.pop(steps.index(step)))
        fused.update(each.gradient.storage for each in group)
    return [update for update in updates if update.gradient.storage not in fused]


def _waits_for(update: Step, later: Step) -> bool:
    """A CPU's threads keep to their own rows of the batch until an update makes them meet.

    So a small one lets elementwise work pass, and may then share its wait with the next update.
    """
    fields = update.fields
    is_small = fields["k"] * (fields["m"] + fields["n"]) <= _SMALL_OPERANDS
    if not is_small or later.kernel != "elementwise":
        return False
    return update.storages().isdisjoint(o["data"].storage.root for o in later.fields["outputs"])


def update_steps(updates: Sequence[PlacedUpdate]) -> list[Step]:
    by_rule: dict[UpdateRule, list[PlacedUpdate]] = {}
    for update in updates:
        by_rule.setdefault(update.rule, []).append(update)
    steps, limit = [], LIMITS["kMaxParameters"]
    for group in by_rule.values():
        for start in range(0, len(group), limit):
            parameters = [
                dict(value=u.value, gradient=u.gradient, size=u.value.size, **u.moment_fields())
                for u in group[start : start + limit]
            ]
            fields = dict(rule=group[0].rule_fields(), count=len(parameters), parameters=parameters)
            steps.append(Step("update", fields, "optimizer"))
    return steps
