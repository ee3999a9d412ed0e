"""Attention with all its scores in memory, and recurrent cells a timestep at a time."""

import numpy as np

from kernels.oracles.elementwise import uniform
from kernels.oracles.epilogue import ACTIVATIONS

KERNELS = ["attention", "attention_backward", "recurrent", "recurrent_backward"]

sigmoid = ACTIVATIONS["sigmoid"]


def by_head(call, name, steps, heads, size):
    """As (batch, the queries' heads, steps, size)."""
    memory, strides = getattr(call, name), getattr(call, f"{name}_strides")
    at = memory.positions(
        (call.batch, heads, steps, size), (strides.batch, strides.head, strides.step, 1)
    )
    return np.repeat(np.asarray(memory[at]), call.heads // heads, 1)


def attention_parts(call):
    """The queries, keys, values, scores, and dropout's factors."""
    shape = call.batch, call.heads, call.queries, call.keys
    q = by_head(call, "query", call.queries, call.heads, call.key_size)
    k = by_head(call, "key", call.keys, call.key_heads, call.key_size)
    v = by_head(call, "value", call.keys, call.key_heads, call.value_size)

    def like_scores(memory, s):
        return np.asarray(memory[memory.positions(shape, (s.outer, s.inner, s.row, s.column))])

    scores = call.scale * q @ k.swapaxes(2, 3)
    if call.bias is not None:
        scores += like_scores(call.bias, call.bias_strides)
    if call.mask is not None:
        scores[~like_scores(call.mask, call.mask_strides)] = -np.inf
    if call.causal:
        offset = 0 if call.query_offset is None else call.query_offset.item()
        scores[..., ~np.tri(*shape[2:], offset, bool)] = -np.inf
    if not call.dropout:
        return q, k, v, scores, 1.0
    places = np.arange(scores.size).reshape(shape) + call.first_position
    drawn = uniform(np.asarray(call.seed), places, np.asarray(call.draw))
    return q, k, v, scores, (drawn >= call.dropout) / (1 - call.dropout)


def attention(call):
    _, _, v, scores, kept = attention_parts(call)
    top = np.nan_to_num(scores.max(3, keepdims=True), neginf=0)
    weights = np.exp(scores - top)
    inverse = np.nan_to_num(1 / weights.sum(3, keepdims=True), posinf=0)
    call.statistics[:] = np.concatenate([top, inverse], 3)
    call.output[:] = ((weights * inverse * kept) @ v).swapaxes(1, 2)


def attention_backward(call):
    q, k, v, scores, kept = attention_parts(call)
    weights = np.exp(scores - call.statistics[..., :1]) * call.statistics[..., 1:]
    g, y = call.output_gradient.swapaxes(1, 2), call.output.swapaxes(1, 2)
    slopes = call.scale * weights * (g @ v.swapaxes(2, 3) * kept - (g * y).sum(3, keepdims=True))

    def summed_over_groups(x):
        return x.reshape(call.batch, call.key_heads, -1, *x.shape[2:]).sum(2).swapaxes(1, 2)

    call.query_gradient[:] = (slopes @ k).swapaxes(1, 2)
    call.key_gradient[:] = summed_over_groups(slopes.swapaxes(2, 3) @ q)
    call.value_gradient[:] = summed_over_groups((weights * kept).swapaxes(2, 3) @ g)


def timesteps(call):
    """In the order of the recurrence, each with which samples take it."""
    mask = np.ones((call.batch, call.steps), bool) if call.mask is None else call.mask
    return [(t, mask[:, t, None]) for t in range(call.steps)][:: -1 if call.reverse else 1]


def or_zeros(call, array):
    return np.zeros((call.batch, call.units)) if array is None else array


def recurrent(call):
    hidden, state = or_zeros(call, call.first_hidden), or_zeros(call, call.first_state)
    for t, is_real in timesteps(call):
        x, h = call.inputs[:, t], hidden @ call.weights
        if call.cell == "lstm":
            i, f, g, o = np.hsplit(x + h, 4)
            i, f, g, o = gates = sigmoid(i), sigmoid(f), np.tanh(g), sigmoid(o)
            new_state = f * state + i * g
            new_hidden = o * np.tanh(new_state)
        else:
            x, h = np.hsplit(x, 3), np.hsplit(h, 3)
            z, r = sigmoid(x[0] + h[0]), sigmoid(x[1] + h[1])
            term = h[2] + or_zeros(call, call.candidate_bias)
            gates = z, r, np.tanh(x[2] + r * term), term
            new_hidden = new_state = z * state + (1 - z) * gates[2]
        if call.gates is not None:
            call.gates[:, t], call.previous[:, t] = np.hstack(gates), hidden
        call.outputs[:, t] = hidden = np.where(is_real, new_hidden, hidden)
        call.states[:, t] = state = np.where(is_real, new_state, state)


def recurrent_backward(call):
    steps = timesteps(call)
    befores = [or_zeros(call, call.first_state), *(call.states[:, t] for t, _ in steps[:-1])]
    at_hidden, at_state = 0.0, or_zeros(call, call.last_state_gradient)
    for (t, is_real), before in reversed(list(zip(steps, befores, strict=True))):
        at_hidden = at_hidden + call.outputs_gradient[:, t]
        if call.cell == "lstm":
            i, f, g, o = np.hsplit(call.gates[:, t], 4)
            squashed = np.tanh(call.states[:, t])
            c = at_state + at_hidden * o * (1 - squashed**2)
            at_o = at_hidden * squashed * o * (1 - o)
            x = h = c * g * i * (1 - i), c * before * f * (1 - f), c * i * (1 - g**2), at_o
            earlier = c * f
        else:
            z, r, n, term = np.hsplit(call.gates[:, t], 4)
            c = at_state + at_hidden
            at_n = c * (1 - z) * (1 - n**2)
            x = c * (before - n) * z * (1 - z), at_n * term * r * (1 - r), at_n
            h, earlier = (*x[:2], at_n * r), c * z
            call.recurrent_gradient[:, t] = np.hstack(h) * is_real
        call.inputs_gradient[:, t] = np.hstack(x) * is_real
        at_hidden = np.where(is_real, np.hstack(h) @ call.weights.T, at_hidden)
        at_state = np.where(is_real, earlier, at_state)
    call.first_hidden_gradient[:], call.first_state_gradient[:] = at_hidden, at_state
