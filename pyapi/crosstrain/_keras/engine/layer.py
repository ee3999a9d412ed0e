"""The base class of layers and models."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from crosstrain._graph import ops
from crosstrain._graph.dtypes import HALVES, is_float
from crosstrain._graph.extents import larger
from crosstrain._graph.ops.elementwise import autocast as rounded
from crosstrain._graph.ops.leaves import autocasting
from crosstrain._graph.ops.views import Reshape
from crosstrain._graph.tensor import Placeholder, Tensor, ancestors, scope
from crosstrain._graph.trace import current_effects, untraced
from crosstrain._keras import policies, remat, tree
from crosstrain._keras.config import is_ours, nested_config
from crosstrain._keras.engine import signatures
from crosstrain._keras.engine.eager import EagerPlans, is_array
from crosstrain._keras.engine.input_spec import check_inputs
from crosstrain._keras.engine.owner import Owner, is_repeating, repeating
from crosstrain._keras.engine.settings import resolver_of
from crosstrain._keras.engine.stateless import StatelessScope, paired
from crosstrain._keras.names import automatic_name, checked_name, refuse_arguments, scoped
from crosstrain._keras.symbolic import Call, KerasTensor, connect, holds_symbolic

# The `training` of the enclosing layer call, in a tuple that is empty outside any call.
_enclosing: ContextVar[tuple[bool | None, ...]] = ContextVar("training", default=())


class Layer(Owner):
    """A function of tensors, with its weights. Subclass it for a layer of your own.

    Make the weights in `build(input_shape)`, and compute in `call(inputs)`, which may also take
    `training` and `mask`. `call` is traced, not run on values: it sees tensors with whole shapes,
    once for each shape of batch. Layers and variables among its attributes belong to it.

    Args:
        activity_regularizer: a penalty on its outputs, which is added to the loss.
        trainable: whether training changes its weights.
        dtype: a dtype policy or its name; by default, the global one.
        autocast: whether it converts float inputs to its `compute_dtype`.
        name: unique within a model; by default, made from the class's.

    >>> class Scale(keras.Layer):
    ...     def build(self, input_shape):
    ...         self.factor = self.add_weight(input_shape[-1:], keras.initializers.Constant(3.0))
    ...     def call(self, inputs):
    ...         return inputs * self.factor
    >>> Scale()(np.array([[1.0, 2.0]])).numpy().tolist()
    [[3.0, 6.0]]
    """

    _kind = "layers"
    supports_masking = False
    input_spec: Any = None

    def __init__(
        self,
        *,
        activity_regularizer: Any = None,
        trainable: bool = True,
        dtype: Any = None,
        autocast: bool = True,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.name = checked_name(type(self).__name__, name or automatic_name(type(self).__name__))
        vars(self).setdefault("path", scoped(self.name))  # what its weights' paths start with
        if not isinstance(trainable, bool | np.bool_):
            raise ValueError(f"{self._where}: expected a bool for trainable, got {trainable!r}.")
        self._input_shape_argument = kwargs.pop("input_shape", None)
        if (width := kwargs.pop("input_dim", None)) is not None:
            self._input_shape_argument = (width,)
        refuse_arguments(self._where, kwargs)
        with self._naming_errors():
            self._dtype_policy = policies.get(dtype)
        self.autocast = autocast
        self._remat_scope = remat.current_scope()
        self.activity_regularizer = activity_regularizer
        self._trainable = bool(trainable)
        self._weights = []
        self._calls: list[Call] = []
        self._losses: list[Tensor] = []
        self._eager_plans = EagerPlans()
        self._is_throwaway = is_repeating()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__init__" in vars(cls) and is_ours(cls):
            cls.__init__ = _with_named_errors(cls.__init__)  # type: ignore[method-assign]
        if "build" in vars(cls):
            cls.build = _marking_built(cls.build)  # type: ignore[method-assign]
        if "compute_mask" in vars(cls) and "supports_masking" not in vars(cls):
            cls.supports_masking = True

    def _take_setting(self, name: str, value: Any) -> Any:
        """A user's own attributes stay as they are, whatever their names."""
        is_built_in = name in vars(self).get("_constructed_as", ())
        if (is_built_in or name == "activity_regularizer") and (resolve := resolver_of(name)):
            with self._naming_errors():
                value = resolve(value)
            if self.built:
                self._pass_setting_on(name, value)
        return value

    def _pass_setting_on(self, name: str, value: Any) -> None:
        """Give a new setting to the weights or the sublayers that were made with the old one."""

    def _changed_settings(self) -> dict[str, Any]:
        """The attributes of a built-in layer that were set again after its constructor."""
        firsts, now = vars(self).get("_constructed_as", {}), vars(self)["_assigned_at"]
        return {name: getattr(self, name) for name, first in firsts.items() if now[name] != first}

    def build(self, *args: Any, **kwargs: Any) -> None:
        """Make the weights. It runs once, before the first `call`."""

    def call(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs with `ops` and other layers. Call the layer itself, not this."""
        raise NotImplementedError(f"{self._where}: expected a call() method. Define one.")

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """The outputs' mask, which is true at the steps that are not padding."""
        return mask

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Build it if need be, and compute on arrays; or connect it to symbolic tensors."""
        if "_calls" not in vars(self):
            raise RuntimeError(f"{type(self).__name__}: call super().__init__() in its __init__.")
        if args and isinstance(args[0], list | tuple) and _holds_only_numbers(args[0]):
            args = (np.asarray(args[0]), *args[1:])
        if holds_symbolic(args, kwargs):
            self._build_for(signatures.by_name(type(self).call, args, kwargs))
            call = Call(self, *tree.map_leaves(lambda leaf: leaf, (args, kwargs)))
            outputs = connect(call, self._apply, self._declared_outputs(args, kwargs))
            self._calls.append(call)
            if remat.current_scope():
                self._remat_scope = remat.current_scope()
            return outputs
        tensors = (x for x in tree.flatten([args, kwargs]) if isinstance(x, Tensor))
        if current_effects() or any(isinstance(x, Placeholder) for x in ancestors(tensors)):
            return self._apply(*args, **kwargs)
        return self._eager_plans.call(self, args, kwargs)

    def symbolic_call(self, *args: Any, **kwargs: Any) -> Any:
        """Connect it to symbolic tensors, as calling it on them does."""
        if not holds_symbolic(args, kwargs):
            raise TypeError(f"{self._where}: expected symbolic tensors, such as Input() gives.")
        return self(*args, **kwargs)

    def stateless_call(
        self,
        trainable_variables: Sequence[Any],
        non_trainable_variables: Sequence[Any],
        *args: Any,
        return_losses: bool = False,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Call it as if its variables had these values, and change none of them.

        Returns the outputs and the new values of the `non_trainable_variables`; with
        `return_losses`, also `losses`. `ops.grad` can differentiate it at the values.
        """
        self._check_built()
        state = self.non_trainable_variables
        with StatelessScope(
            paired(
                self._where, "trainable_variables", self.trainable_variables, trainable_variables
            )
            + paired(self._where, "non_trainable_variables", state, non_trainable_variables)
        ) as stateless:
            outputs = self(*args, **kwargs)
            losses = [self.losses] if return_losses else []
        return outputs, stateless._values_of(state), *losses

    def _declared_outputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if type(self).compute_output_spec is not Layer.compute_output_spec:
            with contextlib.suppress(NotImplementedError):  # then the trace alone decides
                if holds_symbolic(declared := self.compute_output_spec(*args, **kwargs)):
                    return declared
        return self._declared_shapes(args, kwargs)

    def _declared_shapes(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        method = type(self).compute_output_shape
        if method is Layer.compute_output_shape:
            return None
        arguments = signatures.by_name(type(self).call, args, kwargs)
        shapes = signatures.shape_arguments(method, arguments).values()
        with self._naming_errors():
            return map_shapes(self._output_like, self.compute_output_shape(*shapes))

    def _output_like(self, shape: Sequence[int | None]) -> KerasTensor:
        return KerasTensor(shape, self.compute_dtype, name=f"{self.name}_output")

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        """Trace one call."""
        args, kwargs = tree.map_leaves(self._taken, (args, kwargs))
        method = type(self).call
        arguments = signatures.by_name(method, args, kwargs)
        self._build_for(arguments)
        if self.input_spec:
            with self._naming_errors():
                check_inputs(self.input_spec, next(iter(arguments.values()), None))
        enclosing = _enclosing.get()
        if not enclosing:
            for member in self._family():
                member._losses = []
        training = arguments.get("training")
        if training is None and enclosing:
            training = enclosing[0]
        inputs = next(iter(arguments.values()), None)
        mask = arguments["mask"] if "mask" in arguments else signatures.masks_of(inputs)

        parameters = signatures.parameters_of(method)
        implied = {"training": training, "mask": mask}
        for name, value in arguments.items():
            implied[f"{name}_mask"] = signatures.masks_of(value)
        for name, value in implied.items():
            if name not in parameters:
                if name in ("training", "mask") and not signatures.takes_any_keyword(method):
                    kwargs.pop(name, None)
            elif (
                (value is not None or name in signatures.required_of(method))
                and name not in parameters[: len(args)]
                and kwargs.get(name) is None
            ):
                kwargs[name] = value

        token = _enclosing.set((training,))
        try:
            with scope(self.name), self._naming_errors(), repeating(self, self.built):
                outputs = self._call_under_policy(args, kwargs)
                self._penalise_activity(outputs)
                outputs = self._with_masks(outputs, inputs, mask)
        finally:
            _enclosing.reset(token)
        if not self.built:
            self.built = True
        if "_output_shapes" not in vars(self):  # for the summary of a subclassed model
            tensors = (x for x in tree.flatten(outputs) if isinstance(x, Tensor))
            vars(self)["_output_shapes"] = tuple(map(signatures.shapes_of, tensors))
        return outputs

    def _taken(self, value: Any) -> Any:
        """An array as a tensor, and if it holds floats, in the layer's own width."""
        if not is_array(value):
            return value
        x = ops.as_tensor(value)
        # A model leaves that to its layers, one of which may want float32.
        return self._in_own_width(x) if self.autocast and self._kind != "models" else x

    def _in_own_width(self, x: Any) -> Any:
        dtype = self.compute_dtype
        if (
            not isinstance(x, Tensor)
            or x.dtype == dtype
            or not (is_float(x.dtype) and is_float(dtype))
        ):
            return x
        return with_mask(rounded(x, dtype), x._keras_mask)

    def _call_under_policy(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        dtype, is_model = self.compute_dtype, self._kind == "models"
        call = functools.partial(self.call, *args, **kwargs)
        scope = None if is_model else remat.current_scope() or self._remat_scope
        is_built_in = is_ours(type(self).call) and not hasattr(self, "function")
        with autocasting(dtype if is_float(dtype) else None, guards_range=not is_built_in):
            outputs = scope._run(self, call) if scope else call()
        # A built-in layer may work in float32 inside. One that wraps others leaves it to them.
        if dtype in HALVES and is_built_in and not is_model and not hasattr(self, "layer"):
            return tree.map_leaves(self._in_own_width, outputs)
        return outputs

    def _build_for(self, arguments: dict[str, Any]) -> None:
        if not self.built and type(self).build is not Layer.build:
            shapes = signatures.shape_arguments(type(self).build, arguments)
            with self._naming_errors():
                signatures.check_build(type(self).build, shapes)
                self.build(**shapes)

    def _penalise_activity(self, outputs: Any) -> None:
        if self.activity_regularizer is not None:
            for output in tree.flatten(outputs):
                if isinstance(output, Tensor):
                    samples = larger(output.shape[0], 1) if output.ndim else 1
                    self.add_loss(self.activity_regularizer(ops.cast(output, "float32")) / samples)

    def _with_masks(self, outputs: Any, inputs: Any, mask: Any) -> Any:
        """The outputs, each carrying its mask. One that a sublayer has masked keeps that mask."""
        masks = tree.flatten(self.compute_mask(inputs, mask)) if self.supports_masking else []
        decides = type(self).compute_mask is not Layer.compute_mask
        flat = tree.flatten(outputs)
        for index, new in enumerate(masks[: len(flat)]):
            old = getattr(flat[index], "_keras_mask", None)
            if isinstance(flat[index], Tensor) and new is not old and (decides or old is None):
                flat[index] = with_mask(flat[index], None if new is None else ops.cast(new, "bool"))
        return tree.pack(outputs, flat)

    def add_loss(self, loss: Any) -> None:
        """Add a scalar to the model's loss. Call it from `call`."""
        if holds_symbolic(loss):
            raise TypeError(f"{self._where}: expected add_loss() inside a layer's call(). Move it.")
        self._losses += [ops.if_taken(ops.cast(term, "float32")) for term in tree.flatten(loss)]

    @property
    def losses(self) -> list[Tensor]:
        """What `add_loss` was given in the last call, then the weights' penalties."""
        added = [loss for member in self._family() for loss in member._losses]
        if current_effects() is None:  # those of a build or of a step have no value outside it
            added = [
                x for x in added if not any(isinstance(y, Placeholder) for y in ancestors([x]))
            ]
        penalised = [weight for weight in self.trainable_weights if weight.regularizer]
        wide = {w: ops.cast(w, "float32") if w.dtype in HALVES else w for w in penalised}
        return added + [ops.as_float(w.regularizer(wide[w])) for w in penalised if w.regularizer]

    def get_build_config(self) -> dict[str, Any] | None:
        """The shapes that `build` was given, for `build_from_config`; None if it has not run."""
        shapes = vars(self).get("_build_shapes")
        if not shapes:
            return None
        return (
            dict(shapes_dict=shapes)
            if len(shapes) > 1
            else dict(input_shape=next(iter(shapes.values())))
        )

    def build_from_config(self, config: Mapping[str, Any] | None) -> None:
        """Make the weights as another layer did, whose `get_build_config` this is."""
        if config and "input_shape" in config:
            self.build(config["input_shape"])
        elif config:
            self.build(**config["shapes_dict"])

    def compute_output_shape(self, input_shape: Any) -> Any:
        """The outputs' shapes for float inputs of these shapes, batch included.

        They are found by tracing `call`, so a subclass seldom needs to define this.
        """
        return signatures.shapes_of(
            self._traced_outputs((map_shapes(KerasTensor, input_shape),), {})
        )

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        """The symbolic outputs of a call with these symbolic arguments, outside any model."""
        if not is_ours(type(self).compute_output_shape):
            return self._declared_shapes(args, kwargs)
        return self._traced_outputs(args, kwargs)

    def _traced_outputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._build_for(signatures.by_name(type(self).call, args, kwargs))
        outputs = connect(Call(self, args, kwargs), self._apply)
        for output in filter(lambda output: output is not None, tree.flatten(outputs)):
            output._call = None
        return outputs

    @property
    def input(self) -> Any:
        """The symbolic input of its first call, or a list of several."""
        inputs = self._first_call().inputs
        return inputs[0] if len(inputs) == 1 else inputs

    @property
    def output(self) -> Any:
        """The symbolic outputs of its first call."""
        return self._first_call().outputs

    def _first_call(self) -> Call:
        if not self._calls:
            raise AttributeError(f"{self._where}: it has not been called on a symbolic tensor.")
        return self._calls[0]

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        # A built-in layer follows its attributes, as after `layer.activation = ...`.
        for name, value in self._changed_settings().items():
            if name in config:
                config[name] = nested_config(value)
        if config.get("activity_regularizer", "") is None and is_ours(type(self)):
            del config["activity_regularizer"]
        accepted = signatures.parameters_of(type(self).__init__)
        own = dict(name=self.name, trainable=self.trainable, dtype=self._dtype_policy.name)
        for name, value in own.items():
            if name in accepted or signatures.takes_any_keyword(type(self).__init__):
                config[name] = value
        return config

    def __getstate__(self) -> dict[str, Any]:
        """The last call's losses would bring its whole graph along."""
        return {**vars(self), "_losses": []}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} name={vars(self).get('name')}, built={self.built}>"


def with_mask(tensor: Tensor, mask: Tensor | None) -> Tensor:
    if mask is tensor._keras_mask:
        return tensor
    # A new tensor, because this one may be in use elsewhere, with its own mask.
    masked = Reshape(tensor.shape)(tensor)
    masked._keras_mask = mask
    return masked


def widened(x: Any) -> Any:
    """A 16-bit tensor in float32, with its mask. Anything else as it is."""
    if not isinstance(x, Tensor) or x.dtype not in HALVES:
        return x
    return with_mask(ops.cast(x, "float32"), x._keras_mask)


def map_shapes(function: Callable[[Any], Any], shapes: Any) -> Any:
    """Like `tree.map_leaves`, where the leaves are shapes."""
    if isinstance(shapes, dict):
        return {key: map_shapes(function, shape) for key, shape in shapes.items()}
    if shapes is None:
        return None
    if any(isinstance(item, list | tuple | dict) for item in shapes):
        mapped = [map_shapes(function, shape) for shape in shapes]
        return tuple(mapped) if isinstance(shapes, tuple) else mapped
    return function(tuple(shapes))


def _holds_only_numbers(values: Any) -> bool:
    return bool(values) and all(
        isinstance(x, int | float | np.number) for x in tree.flatten(values)
    )


def _with_named_errors(constructor: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(constructor)
    def wrapper(self: Layer, *args: Any, **kwargs: Any) -> None:
        with self._naming_errors():
            constructor(self, *args, **kwargs)
        vars(self)["_constructed_as"] = dict(vars(self)["_assigned_at"])

    return wrapper


def _marking_built(build: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(build)
    def wrapper(self: Layer, *args: Any, **kwargs: Any) -> None:
        with untraced(), repeating(self, False):
            build(self, *args, **kwargs)
        vars(self)["_build_shapes"] = signatures.by_name(build, args, kwargs)
        self.built = True

    return wrapper
