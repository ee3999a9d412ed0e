"""Cases for crosstrain.ops: a function of the module and of tensors, then the inputs.

NumPy can stand in for the module in LIKE_NUMPY. Only Keras can in LIKE_KERAS.
"""

import zlib

import numpy as np

from graph.op_cases import Labels, Positive

ODD = np.array([-np.inf, -2.5, -0.0, 0.5, 1.5, np.inf, np.nan], np.float32)
TIES = np.array([[2, 1, 2, 0, 1], [0, 0, 0, -1, 3]], np.float32)


def inputs_of(name, specs):
    random, arrays = np.random.default_rng(zlib.crc32(name.encode())), []
    for spec in specs:
        if isinstance(spec, np.ndarray):
            arrays.append(spec)
        elif isinstance(spec, Labels):
            arrays.append(random.integers(spec.low, spec.high, spec.shape).astype(np.int32))
        elif isinstance(spec, Positive):
            arrays.append(random.uniform(0.3, 2, spec.shape).astype(np.float32))
        else:
            arrays.append(np.array(random.standard_normal(spec), np.float32))
    return arrays


def call(name, *arguments, **keywords):
    return lambda ops, *tensors: getattr(ops, name)(*tensors, *arguments, **keywords)


def each(names, *specs, **keywords):
    return {name: (call(name, **keywords), *specs) for name in names.split()}


def einsum(equation, *shapes):
    return {f"einsum {equation}": (lambda ops, *xs: ops.einsum(equation, *xs), *shapes)}


LIKE_NUMPY = {
    **each("abs absolute ceil cos cosh exp exp2 expm1 floor negative round sign", (2, 3)),
    **each("sin sinh square tan tanh trunc copy ravel zeros_like ones_like transpose", (2, 3)),
    **each("log log10 log1p log2 reciprocal sqrt", Positive((2, 3))),
    **each("add subtract multiply maximum minimum logaddexp", (2, 3), (3,)),
    **each("divide true_divide power mod floor_divide", Positive((2, 3)), Positive((3,))),
    **each("equal not_equal less less_equal greater greater_equal", *[Labels((9,), 3)] * 2),
    **each("bitwise_and bitwise_or bitwise_xor left_shift right_shift", *[Labels((9,), 9)] * 2),
    **each("logical_and logical_or logical_xor", *[Labels((9,), 2)] * 2),
    **each("sum mean max min amax amin prod var std argmax argmin", (2, 3, 4), axis=1),
    **each("any all count_nonzero", Labels((5, 2), 2), axis=-1),
    **each("logical_not", Labels((5,), 2)),
    **each("matmul dot", (2, 3, 4), (2, 4, 2)),
    **each("inner outer vdot append", (2, 3), (2, 3)),
    "arctanh": (lambda ops, x: ops.arctanh(x / 2.1), Positive((5,))),
    "round to decimals": (lambda ops, x: ops.round(x, 2) + ops.round(x * 50, -1), (5,)),
    "clip": (call("clip", -0.5, 0.3), (3, 4)),
    "clip whole numbers": (call("clip", 1, 3), Labels((8,), 6)),
    "isclose": (lambda ops, x: ops.isclose(x, x + 0.01, rtol=0.02), (9,)),
    "max with an initial": (call("max", axis=0, keepdims=True, initial=0.5), (2, 5)),
    "var of several axes": (call("var", axis=(0, 2), keepdims=True), (2, 3, 4)),
    "average": (lambda ops, x, w: ops.average(x, 0, w), (3, 2), Positive((3,))),
    "cumsum": (call("cumsum", axis=1), (2, 11, 2)),
    "cumsum of large whole numbers": (call("cumsum"), Labels((3, 3), 2**27)),
    "cumprod": (call("cumprod", axis=0), (5, 2)),
    "diff": (call("diff", n=2, axis=0), (5, 2)),
    "trace": (call("trace", 1, 2, 0), (3, 2, 4)),
    "diagonal": (call("diagonal", -1, 1, 2), (2, 4, 2)),
    "diag of a vector": (lambda ops, x: ops.diag(x, 1) + ops.diag(x, -1) * 2, (3,)),
    "diag of a matrix": (call("diag", 1), (3, 4)),
    "tril": (call("tril", -1), (2, 3, 4)),
    "triu": (call("triu", 1), (2, 4, 3)),
    "tri, eye, identity": (lambda ops: ops.tri(3, 4, 1) @ ops.eye(4, 2, -1) @ ops.identity(2),),
    "arange": (lambda ops: ops.arange(2, 11, 3) + ops.arange(3),),
    "arange of floats": (lambda ops: ops.arange(0, 1, 0.25),),
    "linspace": (lambda ops, a, b: ops.linspace(a, b, 4, False, axis=1), (2,), (2,)),
    "full": (lambda ops, x: ops.full((2, 3), x) + ops.ones((2, 1)) + ops.zeros(3), (3,)),
    "full_like": (call("full_like", 7), Labels((2, 2), 3)),
    "array": (lambda ops: ops.array([[1, 2], [3, 4]], "float32"),),
    "meshgrid": (lambda ops, *xs: ops.stack(ops.meshgrid(*xs)), (2,), (3,), (4,)),
    "meshgrid ij": (lambda ops, *xs: ops.stack(ops.meshgrid(*xs, indexing="ij")), (2,), (3,)),
    "views": (
        lambda ops, x: ops.moveaxis(ops.swapaxes(ops.expand_dims(ops.squeeze(x), 1), 0, 2), 0, 1),
        (2, 1, 3),
    ),
    "broadcast_to": (lambda ops, x: ops.reshape(ops.broadcast_to(x, (2, 3)), (-1, 2)), (3,)),
    "concatenate": (lambda ops, *xs: ops.concatenate(xs, axis=-1), (2, 1), (2, 3)),
    "hstack": (lambda ops, *xs: ops.hstack(xs), (2, 1), (2, 3)),
    "vstack": (lambda ops, *xs: ops.vstack(xs), (3,), (2, 3)),
    "split evenly": (lambda ops, x: ops.stack(ops.split(x, 3, axis=1)), (2, 6)),
    "split at places": (lambda ops, x: ops.concatenate(ops.split(x, [1, 4])[::-1]), (6, 2)),
    "flip": (lambda ops, x: ops.flip(x, 1) + ops.flip(x) * 2, (2, 3, 2)),
    "roll": (lambda ops, x: ops.roll(x, (1, -5), (0, 1)) + ops.roll(x, 2) * 2, (3, 4)),
    "tile": (lambda ops, x: ops.tile(ops.tile(x, 2), (2, 1, 2)), (2, 3)),
    "repeat": (call("repeat", 3, axis=1), (2, 2, 2)),
    "repeat unevenly": (call("repeat", np.array([2, 0, 1, 3])), (2, 2)),
    "pad": (call("pad", ((1, 0), (2, 3))), (2, 3)),
    "pad with a value": (call("pad", ((1, 2), (0, 1)), constant_values=-3), (2, 3)),
    "pad by reflection": (call("pad", ((1, 2), (2, 0)), mode="reflect"), (3, 3)),
    "pad symmetrically": (call("pad", ((0, 0), (2, 3)), mode="symmetric"), (2, 3)),
    "where": (lambda ops, a, b: ops.where(a > b, a, 2 * b), (3, 4), (4,)),
    "take": (call("take", axis=1), (2, 5, 2), Labels((2, 3), 5, -5)),
    "take of constants": (call("take", np.array([-1, 0, 4])), (2, 3)),
    "take_along_axis": (call("take_along_axis", axis=1), (2, 5, 3), Labels((2, 4, 1), 5, -5)),
    "sort": (call("sort", axis=0), (7, 2)),
    "argsort": (call("argsort"), (2, 3, 9)),
    "tensordot": (call("tensordot", ((0, 2), (1, 0))), (2, 3, 4), (4, 2, 2)),
    "tensordot of a count": (call("tensordot", 1), (2, 3), (3, 2, 2)),
    **einsum("abc,cde->abde", (2, 3, 4), (4, 2, 3)),
    **einsum("aecd,abcd->acbe", (2, 3, 2, 4), (2, 5, 2, 4)),
    **einsum("acbe,aecd->abcd", (2, 2, 5, 3), (2, 3, 2, 4)),
    **einsum("...ij,...jk", (2, 1, 2, 3), (3, 3, 2)),
    **einsum("i,j->ji", (2,), (3,)),
    **einsum("iij,jk,k->i", (3, 3, 2), (2, 4), (4,)),
    **einsum("bi,bi->b", (3, 4), (3, 4)),
    **einsum("ij->", (3, 4)),
}


def both(ops, pair):
    return ops.concatenate([ops.ravel(ops.cast(x, "float32")) for x in pair])


def accumulate(ops, first, rows):
    def step(carry, row):
        return ops.tanh(carry * row[0] + row[1]), carry * 2

    return both(ops, ops.scan(step, first, (rows, rows * rows), reverse=True))


def halve_until_small(ops, x):
    return ops.while_loop(
        lambda n, y: y > 10, lambda n, y: (n + 1, y // 2), (0, x * 50), maximum_iterations=9
    )[0]


def attend(ops, query, key, value, bias, mask):
    allowed = ops.logical_or(mask, ops.eye(3))
    return ops.dot_product_attention(query, key, value, bias, allowed, is_causal=True)


def image(name, *arguments, **keywords):
    return lambda ops, *tensors: getattr(ops.image, name)(*tensors, *arguments, **keywords)


IMAGES = (2, 5, 6, 2)
LIKE_KERAS = {
    **each("relu sigmoid softmax log_softmax erf gelu glu celu elu selu silu swish", (3, 4)),
    **each("hard_shrink hard_sigmoid hard_silu hard_swish hard_tanh leaky_relu relu6", (3, 4)),
    **each("log_sigmoid soft_shrink softplus softsign squareplus tanh_shrink", (3, 4)),
    **each("stop_gradient convert_to_tensor logsumexp norm normalize", (3, 4)),
    **each("isnan isinf isfinite", ODD),
    "nan_to_num": (call("nan_to_num", nan=1.0, posinf=2.0, neginf=3.0), ODD),
    "rsqrt": (call("rsqrt"), Positive((4,))),
    "threshold": (call("threshold", 0.2, -1.0), (3, 4)),
    "cast": (lambda ops, x: ops.cast(x * 3, "int32"), (7,)),
    "softmax of several axes": (call("softmax", axis=(0, 2)), (2, 3, 2)),
    "logsumexp of large values": (lambda ops, x: ops.logsumexp(x * 1e3, 1, True), (2, 3)),
    "divide_no_nan": (lambda ops, a, b: ops.divide_no_nan(a, b * 1.0), (8,), Labels((8,), 2)),
    "norm of order 3": (call("norm", 3, -1, True), (2, 3)),
    "norm of infinite order": (call("norm", np.inf, 0), (2, 3)),
    "normalize of order 1": (call("normalize", 0, 1), (3, 2)),
    "moments": (lambda ops, x: both(ops, ops.moments(x, [0, 1])), (2, 3, 2)),
    "one_hot": (call("one_hot", 4, axis=1), Labels((3, 2), 5, -1)),
    "multi_hot": (call("multi_hot", 5), Labels((3, 2), 5)),
    "unstack": (lambda ops, x: ops.concatenate(ops.unstack(x, axis=1)), (2, 3)),
    "get_item": (call("get_item", (slice(None, None, -1), None, -1)), (3, 4)),
    "argsort of ties and NaN": (lambda ops, x: ops.argsort(ops.tile(x, 2)), ODD[::-1]),
    "top_k": (lambda ops, x: both(ops, ops.top_k(x, 3)), (2, 7)),
    "top_k of ties": (lambda ops, x: ops.top_k(x, 4)[1], TIES),
    "top_k of many": (lambda ops, x: both(ops, ops.top_k(x, 18)), (20,)),
    "in_top_k": (call("in_top_k", 2), Labels((9,), 4), (9, 4)),
    "segment_sum": (call("segment_sum", 3), (6, 2), Labels((6,), 4, -1)),
    "scatter": (call("scatter", (3, 3, 2)), Labels((5, 2), 3), (5, 2)),
    "scatter_update": (call("scatter_update"), (3, 3), np.int32([[0, 1], [2, 0]]), (2,)),
    "slice": (call("slice", (1, 0), (2, -1)), (4, 3)),
    "slice at a tensor": (call("slice", (2, 2)), (4, 3), np.int32([3, 1])),
    "slice_update": (call("slice_update"), (4, 3), np.int32([1, 1]), (2, 2)),
    "cond": (lambda ops, x: ops.cond(ops.sum(x) > 0, lambda: x * x, lambda: -x), (3,)),
    "switch": (
        lambda ops, i, x: ops.switch(i, [ops.sin, ops.cos, ops.exp], x),
        Labels((), 2, 1),
        (3,),
    ),
    "scan": (accumulate, (3,), (4, 3)),
    "map": (lambda ops, x: ops.map(lambda row: ops.outer(row, row), x), (3, 2)),
    "vectorized_map": (lambda ops, x: ops.vectorized_map(ops.softmax, x), (3, 2)),
    "fori_loop": (lambda ops, x: ops.fori_loop(1, 4, lambda i, y: ops.sin(y) * i, x), (3,)),
    "while_loop": (halve_until_small, Labels((), 4, 1)),
    "batch_normalization": (
        lambda ops, x, m, v, o, s: ops.batch_normalization(x, m, v, 1, o, s),
        *[(2, 3, 4), (3,), Positive((3,)), (3,), (3,)],
    ),
    "layer_normalization": (call("layer_normalization", [0, 2]), (2, 3, 4), (2, 4), (2, 4)),
    "rms_normalization": (call("rms_normalization"), (2, 3, 4), (4,)),
    "dot_product_attention": (
        attend,
        *[(2, 3, 4, 2), (2, 3, 2, 2), (2, 3, 2, 2), (2, 4, 3, 3), Labels((2, 4, 3, 3), 2)],
    ),
    "conv": (call("conv", 2, "same"), IMAGES, (3, 3, 2, 3)),
    "conv_transpose": (call("conv_transpose", 2), (2, 3, 2), (3, 4, 2)),
    "depthwise_conv": (call("depthwise_conv"), IMAGES, (2, 2, 2, 2)),
    "separable_conv": (call("separable_conv"), IMAGES, (2, 2, 2, 1), (1, 1, 2, 3)),
    "max_pool": (call("max_pool", 2, 2), IMAGES),
    "average_pool": (call("average_pool", 3, 2, "same"), IMAGES),
    "binary_crossentropy": (call("binary_crossentropy", True), Positive((2, 3)), (2, 3)),
    "categorical_crossentropy": (call("categorical_crossentropy"), *[Positive((2, 3))] * 2),
    "sparse_categorical_crossentropy": (
        call("sparse_categorical_crossentropy", True),
        *[Labels((2, 2), 3), (2, 2, 3)],
    ),
    "image.extract_patches": (image("extract_patches", 2), IMAGES),
    "image.extract_patches, overlapping": (image("extract_patches", (3, 2), 2, 1, "same"), IMAGES),
    "image.extract_patches, dilated": (image("extract_patches", 2, 1, 2), IMAGES[1:]),
    "image.rgb_to_grayscale": (image("rgb_to_grayscale"), (2, 2, 3)),
    "image.resize": (image("resize", (7, 4)), IMAGES),
    "image.affine_transform": (
        image("affine_transform", np.float32([[0.9, 0.2, 0.33, -0.1, 1.1, 0.27, 0, 0]] * 2)),
        IMAGES,
    ),
}
