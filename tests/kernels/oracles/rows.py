import numpy as np

from kernels.oracles.epilogue import finish

KERNELS = [
    "batch_norm",
    "batch_norm_backward",
    "layer_norm",
    "layer_norm_backward",
    "softmax",
    "softmax_backward",
    "cross_entropy",
    "reduce",
    "sort",
]


def batch_norm(call):
    call.mean[:], call.variance[:] = call.x.mean(0), call.x.var(0)
    normalized = (call.x - call.mean) / np.sqrt(call.variance + call.epsilon)
    finish(call.epilogue, normalized * call.scale + call.shift, call.y)


def batch_norm_backward(call):
    deviation = np.sqrt(call.variance + call.epsilon)
    normalized = (call.x - call.mean) / deviation
    call.shift_gradient[:] = call.y.sum(0)
    call.scale_gradient[:] = (call.y * normalized).sum(0)
    centred = call.y - (call.shift_gradient + normalized * call.scale_gradient) / call.rows
    finish(call.epilogue, centred * call.scale / deviation, call.x_gradient)


def layer_norm(call):
    mean = call.x.mean(1, keepdims=True) if call.centres else np.zeros((call.rows, 1))
    inverse = (((call.x - mean) ** 2).mean(1, keepdims=True) + call.epsilon) ** -0.5
    call.statistics[:] = np.hstack([mean, inverse])
    y = (call.x - mean) * inverse * (1 if call.scale is None else call.scale)
    finish(call.epilogue, y + (0 if call.shift is None else call.shift), call.y)


def layer_norm_backward(call):
    mean, inverse = np.hsplit(call.statistics, 2)
    normal, g = (call.x - mean) * inverse, call.y * (1 if call.scale is None else call.scale)
    if call.scale_gradient is not None:
        call.scale_gradient[:], call.shift_gradient[:] = (call.y * normal).sum(0), call.y.sum(0)
    level = g.mean(1, keepdims=True) if call.centres else 0
    centred = g - level - normal * (g * normal).mean(1, keepdims=True)
    finish(call.epilogue, centred * inverse, call.x_gradient)


def log_softmax(x):
    shifted = x - x.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def softmax(call):
    call.y[:] = np.exp(log_softmax(call.x))


def softmax_backward(call):
    call.x[:] = call.y * (call.gradient - (call.gradient * call.y).sum(1, keepdims=True))


def cross_entropy(call):
    targets, valid = call.targets, np.ones(call.rows, bool)
    if call.labels is not None:
        targets = (np.arange(call.classes) == call.labels[:, None]).astype(float)
        valid = targets.any(1)
    call.fault[0] = not valid.all()
    logits = call.logits[:, : call.classes]
    logs = log_softmax(logits)
    if call.loss is not None:
        call.loss[:] = -np.where(targets != 0, targets * logs, 0).sum(1)
    if call.gradient is not None:
        scale = call.scale * (1 if call.row_scales is None else call.row_scales[:, None])
        call.gradient[:, : call.classes] = scale * (
            np.exp(logs) * targets.sum(1, keepdims=True) - targets
        )
    if call.hit is not None:
        call.hit[:] = valid & (logits.argmax(1) == targets.argmax(1))


def reduce(call):
    result = getattr(np, call.op.replace("product", "prod"))(np.asarray(call.x), axis=1)
    call.y[:] = result * call.scale if call.op == "sum" and call.y.dtype != np.int32 else result


def sort(call):
    for row, values in enumerate(np.asarray(call.x, float)):
        keys = [(np.isnan(x), 0 if np.isnan(x) else x) for x in values]
        order = sorted(range(call.columns), key=keys.__getitem__, reverse=call.descending)
        call.indices[row] = order[: call.count]
