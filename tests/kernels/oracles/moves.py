import numpy as np

KERNELS = ["gather", "scatter", "scatter_add", "load_batch", "store_batch"]


def valid_indices(call):
    valid = [(i, j) for i, j in enumerate(call.indices) if 0 <= j < call.extent]
    call.fault[0] = len(valid) < call.count
    return valid


def gather(call):
    call.rows[...] = 0
    for i, j in valid_indices(call):
        call.rows[:, i] = call.table[:, j]


def scatter(call):
    for i, j in valid_indices(call):
        call.table[:, j] = call.rows[:, i]


def scatter_add(call):
    """The order is part of the contract, so each sum rounds to float32 and is compared exactly."""
    call.table[...] = 0
    for i, j in valid_indices(call):
        total = call.table[:, j] + call.rows[:, i]
        call.table[:, j] = total if total.dtype == np.int32 else total.astype(np.float32)


def chosen_samples(call):
    places = call.cursor.item() + np.arange(call.rows)
    return places if call.order is None else call.order[places]


def load_batch(call):
    for each in call.arrays:
        each.batch[...] = each.samples[chosen_samples(call)]


def store_batch(call):
    for each in call.arrays:
        each.samples[chosen_samples(call)] = each.batch
