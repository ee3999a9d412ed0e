import numpy as np

KERNELS = ["update", "update_metrics"]


def apply_rule(rule, value, gradient, first, second):
    """Keras 3's optimizers, in place."""
    rate = rule.learning_rate.item()
    value *= 1 - rate * rule.weight_decay
    if rule.optimizer == "sgd":
        value -= rate * gradient
    elif rule.optimizer == "adam":
        step = rule.steps_done.item() + 1
        first += rule.one_minus_beta1 * (gradient - first)
        second += rule.one_minus_beta2 * (gradient**2 - second)
        rate *= np.sqrt(1 - rule.beta2**step) / (1 - rule.beta1**step)
        value -= rate * first / (np.sqrt(second) + rule.epsilon)
    else:
        first[...] = rule.beta1 * first - rate * gradient
        value += rule.beta1 * first - rate * gradient if rule.optimizer == "nesterov" else first


def update(call):
    scale = 1 if call.gradient_scale is None else call.gradient_scale.item()
    for each in call.parameters:
        if scale:
            apply_rule(
                call.rule, each.value, each.gradient * scale, each.first_moment, each.second_moment
            )
        if each.narrow is not None:
            each.narrow[:] = each.value


def update_metrics(call):
    for each in call.totals:
        each.total[0] += each.scale * each.values.sum()
    for each in call.counters or []:
        each.value[0] = (each.value.item() + each.increment) % 2**32
