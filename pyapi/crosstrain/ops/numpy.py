"""The functions of `crosstrain.ops` that follow NumPy."""

from typing import Any as _Any

from crosstrain._keras import catalog as _catalog

_NAMES = """
    abs absolute add all allclose amax amin angle any append arange arccos arccosh arcsin
    arcsinh arctan arctan2 arctanh argmax argmin argpartition argsort array array_split average
    bartlett bincount bitwise_and bitwise_invert bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor blackman broadcast_to cbrt ceil clip column_stack
    concatenate conj conjugate copy copysign corrcoef correlate cos cosh count_nonzero cov cross
    cumprod cumsum deg2rad diag diagflat diagonal diff digitize divide divide_no_nan dot dsplit
    dstack einsum empty empty_like equal exp exp2 expand_dims expm1 eye fabs flip fliplr flipud
    float_power floor floor_divide fmax fmin fmod full full_like gcd geomspace get_item greater
    greater_equal hamming hanning heaviside histogram hsplit hstack hypot i0 identity imag inner
    isclose isfinite isin isinf isnan isneginf isposinf isreal kaiser kron lcm ldexp left_shift
    less less_equal linspace log log10 log1p log2 logaddexp logaddexp2 logical_and logical_not
    logical_or logical_xor logspace matmul max maximum mean median meshgrid min minimum mod
    moveaxis multiply nan_to_num nanargmax nanargmin nancumprod nancumsum nanmax nanmean
    nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar ndim negative
    nextafter nonzero not_equal ones ones_like outer pad percentile power prod ptp quantile
    rad2deg ravel real reciprocal repeat reshape right_shift roll rot90 round searchsorted
    select sign signbit sin sinc sinh size slogdet sort split sqrt square squeeze stack std
    subtract sum swapaxes take take_along_axis tan tanh tensordot tile trace transpose trapezoid
    tri tril triu true_divide trunc unique unravel_index vander var vdot vectorize view vsplit
    vstack where zeros zeros_like
"""
__all__ = _NAMES.split()
globals().update(_catalog.some_ops(__all__))


def __getattr__(name: str) -> _Any:
    raise AttributeError(f"crosstrain.ops.numpy has no '{name}'. docs/ops.md lists what it has.")
