"""The less common ops: a function of the module and of tensors, its float64 oracle, the inputs.

They are composed of kernels that other tests run on every backend, so these run on one.
"""

import colorsys
import functools
import itertools

import numpy as np
from scipy import linalg, ndimage, signal, spatial, special

from graph.op_cases import Labels, Positive
from keras_api.public_op_cases import ODD, call

GAPS = np.array([[0.5, np.nan, -2, 1.5], [np.nan, 3, 0.25, np.nan], [1, 2, 4, -1]], np.float32)
UNIT = np.random.default_rng(0).uniform(0.05, 0.95, (1, 5, 4, 3)).astype(np.float32)
IDS = np.array([2, 0, 2, 2, 0, 1], np.int32)
MATRIX, WHOLE = (2, 3), Labels((9,), 60)


def like(library, names, *specs, **keywords):
    return {
        name: (
            call(name, **keywords),
            functools.partial(getattr(library, name), **keywords),
            *specs,
        )
        for name in names.split()
    }


def both(function, *specs, library=np):
    return function, functools.partial(function, library), *specs


def flat(library, parts):
    return library.concatenate([library.ravel(part) * 1.0 for part in parts])


def joined(name, *arguments, library=np, **keywords):
    """For a function with several results."""
    return (
        lambda ops, *x: flat(ops, getattr(ops, name)(*x, *arguments, **keywords)),
        lambda *x: flat(np, getattr(library, name)(*x, *arguments, **keywords)),
    )


def image(name, *arguments, **keywords):
    return lambda ops, *x: getattr(ops.image, name)(*x, *arguments, **keywords)


def definite(x):
    return x @ x.T + np.eye(len(x))


def parts_of(z):
    return np.stack([z.real, z.imag])


def by_segment(reduce):
    return lambda x, ids: np.stack([reduce(x[ids == n], 0) for n in range(3)])


def sparsemax(row):
    low, high = row.min() - 1, row.max()
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if np.maximum(row - middle, 0).sum() > 1 else (low, middle)
    return np.maximum(row - low, 0)


def spellings(logits):
    """The probability of each sequence of labels, by trying every alignment."""
    shares, found = special.softmax(logits, -1), {}
    for path in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        labels = tuple(label for label, _ in itertools.groupby(path) if label)
        found[labels] = found.get(labels, 0) + shares[range(len(path)), path].prod()
    return found


def likeliest(logits):
    labels, share = max(spellings(logits[0]).items(), key=lambda item: item[1])
    return np.array([*labels, *[-1] * (4 - len(labels)), np.log(share)])


def adaptively(reduce):
    spans = [slice(0, 2), slice(1, 4), slice(3, 5)]
    return lambda x: np.stack([reduce(x[:, span], 1) for span in spans], 1)


def volume_windows(x, size, strides):
    views = np.lib.stride_tricks.sliding_window_view(x, size, (1, 2, 3))
    return views[:, :: strides[0], :: strides[1], :: strides[2]]


def transposed_volumes(x, kernel):
    y = np.zeros((1, 5, 5, 5, kernel.shape[3]))
    for i, j, k in np.ndindex(2, 2, 2):
        y[0, 2 * i : 2 * i + 3, 2 * j : 2 * j + 3, 2 * k : 2 * k + 3] += kernel @ x[0, i, j, k]
    return y


def columns(x):
    windows = np.lib.stride_tricks.sliding_window_view(x, (2, 2), (2, 3))
    return windows.transpose(0, 1, 4, 5, 2, 3).reshape(1, 8, -1)


def overlaid(patches):
    reads = columns(np.arange(18).reshape(1, 2, 3, 3))
    return np.bincount(reads.ravel(), patches.ravel()).reshape(1, 2, 3, 3)


def similarity(a, b):
    def local(x):
        return ndimage.gaussian_filter(x, 1.5, radius=1, axes=(1, 2))[:, 1:-1, 1:-1]

    u, v = local(a), local(b)
    spreads = local(a * a) - u * u + local(b * b) - v * v + 9e-4
    structure = (2 * (local(a * b) - u * v) + 9e-4) / spreads
    return ((2 * u * v + 1e-4) / (u * u + v * v + 1e-4) * structure).mean((1, 2, 3))


def spectrogram(x):
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(x, 4, "reflect"), 8)[::3]
    return parts_of(np.fft.rfft(frames * np.pad(signal.get_window("hann", 6), 1)))


SQUARE = np.array([[0, 0], [3, 0], [3, 4], [0, 4]], np.float32)
PLACES = np.array([[-0.7, 0.3, 1.6, 3.2], [0.4, 2.2, -1.3, 4.6]], np.float32)

CASES = {
    **like(np, "arctan arcsinh cbrt fabs deg2rad rad2deg sinc i0 real conj conjugate", MATRIX),
    **like(np, "imag angle fliplr flipud diagflat cov corrcoef rot90 trapezoid", (3, 4)),
    **like(np, "arcsin arccos", 2 * UNIT[0, 0] - 1),
    **like(np, "arctan2 hypot copysign fmax fmin logaddexp2 heaviside kron cross", MATRIX, MATRIX),
    **like(np, "float_power fmod", Positive(MATRIX), Positive((3,))),
    **like(np, "signbit isneginf isposinf isreal", ODD),
    **like(np, "bitwise_invert bitwise_not", WHOLE),
    **like(np, "gcd lcm isin", WHOLE, Labels((9,), 20)),
    "bitwise_left_shift": (call("bitwise_left_shift", 3), lambda x: x * 8, WHOLE),
    "bitwise_right_shift": (call("bitwise_right_shift", 3), lambda x: x // 8, WHOLE),
    **like(np, "ldexp", MATRIX, Labels(MATRIX, 9)),
    **like(np, "median ptp", (4, 3), axis=0),
    **like(np, "nansum nanprod nanmean nanvar nanstd nanmax nanmin nanmedian", GAPS, axis=1),
    **like(np, "nancumsum nancumprod nanargmax nanargmin", GAPS, axis=0),
    **like(np, "quantile percentile", (2, 5, 2), q=[0.1, 0.8], axis=(0, 1)),
    **like(np, "nanquantile nanpercentile", GAPS, q=0.4, axis=1, method="midpoint"),
    **like(np, "allclose", MATRIX, MATRIX, atol=9),
    **like(np, "correlate", (4,), (6,), mode="same"),
    **like(np, "vander", (3,), N=4),
    **like(np.linalg, "inv det pinv matrix_rank", (2, 3, 3)),
    **like(np.linalg, "solve", (3, 3), (3, 2)),
    **like(np.linalg, "matrix_power", (3, 3), n=-3),
    **like(linalg, "solve_triangular", Positive((3, 3)), (3,), lower=True),
    **like(special, "erfc", (9,)),
    **like(special, "erfinv", 2 * UNIT[0, 0] - 1),
    **like(special, "gammainc", Positive((5,)), Positive((5,))),
    **{
        name: (*joined(name, 2), (4, 4, 2))
        for name in ("vsplit", "hsplit", "dsplit", "array_split")
    },
    **{
        name: both(lambda ops, name=name: getattr(ops, name)(7))
        for name in ("bartlett", "blackman", "hamming", "hanning")
    },
    "bincount": both(call("bincount", minlength=60), WHOLE),
    "unique": (call("unique", size=3), np.unique, IDS),
    "tile of four axes": both(call("tile", (2, 3, 2, 2)), (2, 2, 2, 2)),
    "std beyond float16's squares": (
        lambda ops: ops.cast(ops.std(np.float16([-512, 512])), "float32"),
        lambda: 512.0,
    ),
    "view of narrow integers": (
        lambda ops: ops.view(IDS.astype("int16"), "int32"),
        lambda: IDS[::2] + 65536 * IDS[1::2],
    ),
    "kaiser": both(lambda ops: ops.kaiser(7, 3.0)),
    "arccosh": both(lambda ops, x: ops.arccosh(x + 1), Positive((5,))),
    "lgamma": (call("lgamma"), special.gammaln, np.array([-2.4, 0.2, 1.5, 3.1, 9], np.float32)),
    "empty": (
        lambda ops, x: ops.empty((2, 3)) + ops.empty_like(x),
        np.zeros_like,
        MATRIX,
    ),
    "stacks": both(lambda ops, x: ops.dstack([ops.column_stack([x, -x])] * 2), (3,)),
    "logspace": both(lambda ops, x: ops.logspace(x, 2.0, 4), (2,)),
    "geomspace": both(lambda ops, x: ops.geomspace(x, 5.0, 4), Positive((2,))),
    "select": both(lambda ops, x: ops.select([x < -0.5, x < 0.5], [-x, x * x], 3.0), (9,)),
    "searchsorted": both(lambda ops, x, y: ops.searchsorted(ops.sort(x), y, "right"), WHOLE, WHOLE),
    "digitize": both(lambda ops, x: ops.digitize(x, [40, 30, 5]), WHOLE),
    "argpartition": (lambda ops, x: ops.argpartition(x, 3)[3], lambda x: np.argsort(x)[3], (9,)),
    "nonzero": both(lambda ops: ops.stack(ops.nonzero(IDS.reshape(2, 3)))),
    "unravel_index": (*joined("unravel_index", (3, 4, 5)), WHOLE),
    "histogram": (*joined("histogram", 4, (-1, 1)), (20,)),
    "nextafter": (
        lambda ops: ops.view(ops.nextafter(ODD[1:-1], 1.0), "int32") % 1024,
        lambda: np.nextafter(ODD[1:-1], np.float32(1)).view("int32") % 1024,
    ),
    "saturate_cast": (
        lambda ops, x: ops.saturate_cast(x * 9 - 99, "uint8"),
        lambda x: np.clip(x * 9 - 99, 0, 255).astype("uint8"),
        WHOLE,
    ),
    "rearrange": (
        call("rearrange", "b (h p) ... -> h (b p) ...", p=2),
        lambda x: x.reshape(2, 3, 2, 2).swapaxes(0, 1).reshape(3, 4, 2),
        (2, 6, 2),
    ),
    "cdist": (call("cdist"), spatial.distance.cdist, MATRIX, (4, 3)),
    "segment_max": (call("segment_max", 3), by_segment(np.max), (6, 2), IDS),
    "segment_min": (call("segment_min", 3), by_segment(np.min), (6, 2), IDS),
    "segment_prod": (call("segment_prod", 3), by_segment(np.prod), (6, 2), IDS),
    "associative_scan": (
        lambda ops, x: ops.associative_scan(ops.multiply, x, reverse=True, axis=1),
        lambda x: np.cumprod(x[:, ::-1], 1)[:, ::-1],
        (2, 7),
    ),
    "vectorize": both(
        lambda ops, x, y: ops.vectorize(ops.dot, signature="(n),(n)->()")(x, y), MATRIX, (3,)
    ),
    "jvp": (
        lambda ops, x, t: ops.jvp(ops.sin, [x], [t])[1],
        lambda x, t: np.cos(x) * t,
        (3,),
        (3,),
    ),
    "slogdet": (*joined("slogdet", library=np.linalg), (3, 3)),
    "lu_factor": (
        lambda ops: flat(ops, ops.lu_factor(UNIT[0, 0])),
        lambda: flat(np, linalg.lu_factor(UNIT[0, 0])),
    ),
    "qr": (*joined("qr", library=np.linalg), (4, 3)),
    "qr of a wide matrix": (*joined("qr", library=np.linalg), (2, 4)),
    "svd": (*joined("svd", False, library=np.linalg), (4, 3)),
    "eigh": (
        lambda ops, x: flat(ops, ops.eigh(x + x.T)) ** 2,
        lambda x: flat(np, np.linalg.eigh(x + x.T)) ** 2,
        (3, 3),
    ),
    "cholesky": both(lambda ops, x: ops.cholesky(definite(x)), MATRIX, library=np.linalg),
    "cholesky_inverse": (
        call("cholesky_inverse"),
        lambda x: np.linalg.inv(np.tril(x) @ np.tril(x).T),
        Positive((2, 2)),
    ),
    "logdet": (
        lambda ops, x: ops.logdet(definite(x)),
        lambda x: np.log(np.linalg.det(definite(x))),
        MATRIX,
    ),
    "lstsq": (call("lstsq"), lambda a, b: np.linalg.lstsq(a, b, None)[0], (4, 2), (4,)),
    "nuclear norm": both(call("norm", "nuc"), MATRIX, library=np.linalg),
    **{
        f"fft of {length}": (
            lambda ops, x: ops.stack(ops.fft((x[0], x[1]))),
            lambda x: parts_of(np.fft.fft(x[0] + 1j * x[1])),
            (2, length),
        )
        for length in (66, 67)
    },
    **{
        name: (
            lambda ops, x, name=name: ops.stack(getattr(ops, name)((x[0], x[1]))),
            lambda x, name=name: parts_of(getattr(np.fft, name)(x[0] + 1j * x[1])),
            (2, 3, 4),
        )
        for name in ("fft2", "ifft2")
    },
    "rfft": (lambda ops, x: ops.stack(ops.rfft(x, 8)), lambda x: parts_of(np.fft.rfft(x, 8)), (5,)),
    "irfft": (
        lambda ops, x: ops.irfft((x[0], x[1]), 7),
        lambda x: np.fft.irfft(x[0] + 1j * x[1], 7),
        (2, 4),
    ),
    "stft": (lambda ops, x: ops.stack(ops.stft(x, 6, 3, 8)), spectrogram, (14,)),
    "istft": (lambda ops, x: ops.istft(ops.stft(x, 6, 2, 8), 6, 2, 8), np.copy, (14,)),
    "extract_sequences": (
        call("extract_sequences", 3, 2),
        lambda x: np.stack([x[:3], x[2:5]]),
        (6,),
    ),
    "sparse_plus": (
        call("sparse_plus"),
        lambda x: np.select([x <= -1, x < 1], [0, (x + 1) ** 2 / 4], x),
        (9,),
    ),
    "sparse_sigmoid": (call("sparse_sigmoid"), lambda x: np.interp(x, [-1, 1], [0, 1]), (9,)),
    "sparsemax": (call("sparsemax", 0), lambda x: np.apply_along_axis(sparsemax, 0, x), (5, 2)),
    "ctc_loss": (
        lambda ops, x: ops.ctc_loss([[1, 1], [2, 0]], x, [2, 1], [4, 2]),
        lambda x: -np.log([spellings(x[0])[1, 1], spellings(x[1, :2])[2,]]),
        (2, 4, 3),
    ),
    "ctc_decode": (
        lambda ops: flat(ops, ops.ctc_decode(4 * UNIT[:, 0], [4], "beam_search")),
        lambda: likeliest(4 * UNIT[:, 0]),
    ),
    "adaptive_max_pool": (call("adaptive_max_pool", 3), adaptively(np.max), (1, 5, 2)),
    "adaptive_average_pool": (call("adaptive_average_pool", 3), adaptively(np.mean), (1, 5, 2)),
    "conv of volumes": (
        call("conv", (2, 1, 1)),
        lambda x, k: np.einsum("bxyzcijk,ijkco->bxyzo", volume_windows(x, (3, 2, 2), (2, 1, 1)), k),
        (1, 5, 3, 2, 2),
        (3, 2, 2, 2, 2),
    ),
    "conv_transpose of volumes": (
        call("conv_transpose", 2),
        transposed_volumes,
        (1, 2, 2, 2, 2),
        (3, 3, 3, 2, 2),
    ),
    "max_pool of volumes": (
        call("max_pool", 2, (1, 2, 1)),
        lambda x: volume_windows(x, (2, 2, 2), (1, 2, 1)).max((-3, -2, -1)),
        (1, 3, 4, 3, 2),
    ),
    "unfold": (call("unfold", 2), columns, (1, 2, 3, 3)),
    "fold": (call("fold", 3, 2), overlaid, (1, 8, 4)),
    "depth_to_space": (
        call("depth_to_space", 2),
        lambda x: x.reshape(2, 2, 2, 2, 2).swapaxes(1, 2).reshape(1, 4, 4, 2),
        (1, 2, 2, 8),
    ),
    "space_to_depth": (
        call("space_to_depth", 2, "channels_first"),
        lambda x: x.reshape(2, 2, 2, 1, 2).transpose(0, 2, 4, 1, 3).reshape(1, 8, 2, 1),
        (1, 2, 4, 2),
    ),
    "psnr": (call("psnr", 2.0), lambda a, b: 10 * np.log10(4 / np.mean((a - b) ** 2)), (5,), (5,)),
    "ssim": (image("ssim", filter_size=3), similarity, UNIT, UNIT[:, ::-1].copy()),
    "rgb_to_hsv": (
        image("rgb_to_hsv"),
        lambda x: np.stack(np.vectorize(colorsys.rgb_to_hsv)(*x.T)).T,
        UNIT[0, :2],
    ),
    "hsv_to_rgb": (
        image("hsv_to_rgb"),
        lambda x: np.stack(np.vectorize(colorsys.hsv_to_rgb)(*x.T)).T,
        UNIT[0, :2],
    ),
    "pad_images": (
        image("pad_images", 1, 0, target_height=4, target_width=4),
        lambda x: np.pad(x, [(1, 1), (0, 1), (0, 0)]),
        (2, 3, 1),
    ),
    "crop_images": (
        image("crop_images", 1, 0, 0, 2, data_format="channels_first"),
        lambda x: x[:, 1:, :-2],
        (2, 3, 4),
    ),
    "gaussian_blur": (
        image("gaussian_blur", (3, 3), (0.8, 0.8)),
        lambda x: ndimage.gaussian_filter(x, 0.8, mode="constant", radius=1, axes=(0, 1)),
        (4, 3, 2),
    ),
    "sobel_edges": (
        image("sobel_edges"),
        lambda x: np.stack([ndimage.sobel(x[..., 0], a, mode="constant") for a in (0, 1)], -1)[
            :, :, None
        ],
        (4, 3, 1),
    ),
    "map_coordinates": (
        image("map_coordinates", 1, "reflect"),
        lambda x, places: ndimage.map_coordinates(x, places, order=1, mode="reflect"),
        (3, 4),
        PLACES,
    ),
    "perspective_transform": (
        image("perspective_transform", SQUARE, SQUARE + np.float32([0.5, 1])),
        lambda x: ndimage.shift(x, (1, 0.5, 0), order=1, mode="grid-constant"),
        (4, 3, 1),
    ),
    "scale_and_translate": (
        image("scale_and_translate", (4,), [1.0], [0.25], [0], "linear"),
        lambda x: np.interp(np.arange(4) - 0.25, np.arange(4), x),
        (4,),
    ),
    "elastic_transform": (image("elastic_transform", 0.0, 1.0, seed=1), np.copy, (4, 3, 1)),
    "extract_patches_3d": (
        image("extract_patches_3d", 2, 1),
        lambda x: np.moveaxis(volume_windows(x, (2, 2, 2), (1, 1, 1)), 4, -1).reshape(
            1, 2, 1, 1, 16
        ),
        (1, 3, 2, 2, 2),
    ),
    "reconstruct_patches": (
        lambda ops, x: ops.image.reconstruct_patches(
            ops.image.extract_patches(x, 2, 1), 2, None, 1
        ),
        np.copy,
        (3, 4, 2),
    ),
}
