"""Functions of tensors, with the names and arguments of keras.ops.

Each takes arrays, numbers, variables and the symbolic tensors of the functional API.
"""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from crosstrain._graph import ops as _primitives
from crosstrain._graph.composed import arithmetic as _arithmetic
from crosstrain._graph.composed import arrays as _arrays
from crosstrain._graph.composed import einsum as _einsum
from crosstrain._graph.composed import entropies as _entropies
from crosstrain._graph.composed import networks as _networks
from crosstrain._graph.composed import nonlinear as _nonlinear
from crosstrain._graph.composed import selection as _selection
from crosstrain._graph.composed import windows as _windows
from crosstrain._keras import control as _control
from crosstrain._keras import inspection as _inspection
from crosstrain._keras.engine.symbolic import recorded as _recorded
from crosstrain.ops import image as image

# Elements
absolute = _recorded(_primitives.absolute)
abs = _recorded(_primitives.absolute, name="abs")
add = _recorded(_primitives.add)
cast = _recorded(_primitives.cast)
cos = _recorded(_primitives.cos)
divide = _recorded(_primitives.divide)
true_divide = _recorded(_primitives.divide, name="true_divide")
equal = _recorded(_primitives.equal)
erf = _recorded(_primitives.erf)
exp = _recorded(_primitives.exp)
expm1 = _recorded(_primitives.expm1)
floor = _recorded(_primitives.floor)
floor_divide = _recorded(_primitives.floor_divide)
greater = _recorded(_primitives.greater)
greater_equal = _recorded(_primitives.greater_equal)
less = _recorded(_primitives.less)
less_equal = _recorded(_primitives.less_equal)
log = _recorded(_primitives.log)
log1p = _recorded(_primitives.log1p)
logical_and = _recorded(_primitives.logical_and)
logical_not = _recorded(_primitives.logical_not)
logical_or = _recorded(_primitives.logical_or)
logical_xor = _recorded(_primitives.logical_xor)
maximum = _recorded(_primitives.maximum)
minimum = _recorded(_primitives.minimum)
mod = _recorded(_primitives.mod)
multiply = _recorded(_primitives.multiply)
negative = _recorded(_primitives.negative)
not_equal = _recorded(_primitives.not_equal)
power = _recorded(_primitives.power)
sign = _recorded(_primitives.sign)
sin = _recorded(_primitives.sin)
sqrt = _recorded(_primitives.sqrt)
square = _recorded(_primitives.square)
stop_gradient = _recorded(_primitives.stop_gradient)
subtract = _recorded(_primitives.subtract)
tanh = _recorded(_primitives.tanh)
arctanh = _recorded(_arithmetic.arctanh)
ceil = _recorded(_arithmetic.ceil)
clip = _recorded(_arithmetic.clip)
cosh = _recorded(_arithmetic.cosh)
divide_no_nan = _recorded(_arithmetic.divide_no_nan)
exp2 = _recorded(_arithmetic.exp2)
isclose = _recorded(_arithmetic.isclose)
isfinite = _recorded(_arithmetic.isfinite)
isinf = _recorded(_arithmetic.isinf)
isnan = _recorded(_arithmetic.isnan)
log2 = _recorded(_primitives.log2)
log10 = _recorded(_primitives.log10)
logaddexp = _recorded(_arithmetic.logaddexp)
nan_to_num = _recorded(_arithmetic.nan_to_num)
reciprocal = _recorded(_arithmetic.reciprocal)
round = _recorded(_arithmetic.round)
rsqrt = _recorded(_arithmetic.rsqrt)
sinh = _recorded(_arithmetic.sinh)
tan = _recorded(_arithmetic.tan)
trunc = _recorded(_arithmetic.trunc)
where = _recorded(_arrays.where)

# Reductions
argmax = _recorded(_primitives.argmax)
argmin = _recorded(_primitives.argmin)
mean = _recorded(_primitives.mean)
sum = _recorded(_primitives.sum)
all = _recorded(_arithmetic.all)
amax = _recorded(_arithmetic.max, name="amax")
amin = _recorded(_arithmetic.min, name="amin")
any = _recorded(_arithmetic.any)
average = _recorded(_arithmetic.average)
count_nonzero = _recorded(_arithmetic.count_nonzero)
logsumexp = _recorded(_arithmetic.logsumexp)
max = _recorded(_arithmetic.max)
min = _recorded(_arithmetic.min)
moments = _recorded(_arithmetic.moments)
norm = _recorded(_arithmetic.norm)
normalize = _recorded(_arithmetic.normalize)
prod = _recorded(_arithmetic.prod)
std = _recorded(_arithmetic.std)
var = _recorded(_arithmetic.var)
cumprod = _recorded(_arrays.cumprod)
cumsum = _recorded(_arrays.cumsum)
diff = _recorded(_arrays.diff)
trace = _recorded(_arrays.trace)

# Products
matmul = _recorded(_primitives.matmul)
dot = _recorded(_einsum.dot)
einsum = _recorded(_einsum.einsum)
inner = _recorded(_einsum.inner)
outer = _recorded(_einsum.outer)
tensordot = _recorded(_einsum.tensordot)
vdot = _recorded(_einsum.vdot)

# Making arrays
arange = _recorded(_arrays.arange)
array = _recorded(_arrays.convert_to_tensor, name="array")
convert_to_tensor = _recorded(_arrays.convert_to_tensor)
copy = _recorded(_arrays.copy)
eye = _recorded(_arrays.eye)
full = _recorded(_arrays.full)
full_like = _recorded(_arrays.full_like)
identity = _recorded(_arrays.identity)
linspace = _recorded(_arrays.linspace)
meshgrid = _recorded(_arrays.meshgrid)
ones = _recorded(_arrays.ones)
ones_like = _recorded(_arrays.ones_like)
tri = _recorded(_arrays.tri)
zeros = _recorded(_arrays.zeros)
zeros_like = _recorded(_arrays.zeros_like)

# Rearranging
broadcast_to = _recorded(_primitives.broadcast_to)
concatenate = _recorded(_primitives.concatenate)
expand_dims = _recorded(_primitives.expand_dims)
moveaxis = _recorded(_primitives.moveaxis)
reshape = _recorded(_primitives.reshape)
squeeze = _recorded(_primitives.squeeze)
stack = _recorded(_primitives.stack)
swapaxes = _recorded(_primitives.swapaxes)
transpose = _recorded(_primitives.transpose)
append = _recorded(_arrays.append)
diag = _recorded(_arrays.diag)
diagonal = _recorded(_arrays.diagonal)
flip = _recorded(_arrays.flip)
hstack = _recorded(_arrays.hstack)
pad = _recorded(_arrays.pad)
ravel = _recorded(_arrays.ravel)
repeat = _recorded(_arrays.repeat)
roll = _recorded(_arrays.roll)
split = _recorded(_arrays.split)
tile = _recorded(_arrays.tile)
tril = _recorded(_arrays.tril)
triu = _recorded(_arrays.triu)
unstack = _recorded(_arrays.unstack)
vstack = _recorded(_arrays.vstack)

# Indices
get_item = _recorded(_primitives.get_item)
scatter_update = _recorded(_arrays.scatter_update)
slice = _recorded(_arrays.slice_block, name="slice")
slice_update = _recorded(_arrays.slice_update)
argsort = _recorded(_selection.argsort)
in_top_k = _recorded(_selection.in_top_k)
multi_hot = _recorded(_selection.multi_hot)
one_hot = _recorded(_selection.one_hot)
scatter = _recorded(_selection.scatter)
segment_sum = _recorded(_selection.segment_sum)
sort = _recorded(_selection.sort)
take = _recorded(_selection.take)
take_along_axis = _recorded(_selection.take_along_axis)
top_k = _recorded(_selection.top_k)

# Networks
log_softmax = _recorded(_primitives.log_softmax)
relu = _recorded(_primitives.relu)
sigmoid = _recorded(_primitives.sigmoid)
celu = _recorded(_nonlinear.celu)
elu = _recorded(_nonlinear.elu)
gelu = _recorded(_nonlinear.gelu)
glu = _recorded(_nonlinear.glu)
hard_shrink = _recorded(_nonlinear.hard_shrink)
hard_sigmoid = _recorded(_nonlinear.hard_sigmoid)
hard_silu = _recorded(_nonlinear.hard_silu)
hard_swish = _recorded(_nonlinear.hard_silu, name="hard_swish")
hard_tanh = _recorded(_nonlinear.hard_tanh)
leaky_relu = _recorded(_nonlinear.leaky_relu)
log_sigmoid = _recorded(_nonlinear.log_sigmoid)
relu6 = _recorded(_nonlinear.relu6)
selu = _recorded(_nonlinear.selu)
silu = _recorded(_nonlinear.silu)
soft_shrink = _recorded(_nonlinear.soft_shrink)
softplus = _recorded(_nonlinear.softplus)
softsign = _recorded(_nonlinear.softsign)
squareplus = _recorded(_nonlinear.squareplus)
swish = _recorded(_nonlinear.silu, name="swish")
tanh_shrink = _recorded(_nonlinear.tanh_shrink)
threshold = _recorded(_nonlinear.threshold)
batch_normalization = _recorded(_networks.batch_normalization)
dot_product_attention = _recorded(_networks.dot_product_attention)
layer_normalization = _recorded(_networks.layer_normalization)
rms_normalization = _recorded(_networks.rms_normalization)
softmax = _recorded(_networks.softmax)
average_pool = _recorded(_windows.average_pool)
conv = _recorded(_windows.conv)
conv_transpose = _recorded(_windows.conv_transpose)
depthwise_conv = _recorded(_windows.depthwise_conv)
max_pool = _recorded(_windows.max_pool)
separable_conv = _recorded(_windows.separable_conv)
binary_crossentropy = _recorded(_entropies.binary_crossentropy)
categorical_crossentropy = _recorded(_entropies.categorical_crossentropy)
sparse_categorical_crossentropy = _recorded(_entropies.sparse_categorical_crossentropy)

# Control flow, inside a layer's call
cond = _control.cond
fori_loop = _control.fori_loop
map = _control.map
scan = _control.scan
switch = _control.switch
vectorized_map = _control.vectorized_map
while_loop = _control.while_loop

# Questions about tensors
convert_to_numpy = _inspection.convert_to_numpy
dtype = _inspection.dtype
is_tensor = _inspection.is_tensor
ndim = _inspection.ndim
shape = _inspection.shape
size = _inspection.size

__all__ = [_name for _name in dir() if not _name.startswith("_")]


if not _TYPE_CHECKING:  # which would let any name pass

    def __getattr__(name: str) -> object:
        raise AttributeError(f"crosstrain.ops has no '{name}'. docs/ops.md lists what it has.")
