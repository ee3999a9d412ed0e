"""Values and gradients from real Keras, through JAX. One compilation serves a whole table."""

import functools

import numpy as np
import pytest

from graph.checking import weights_like
from keras_api.twins import real_keras


def in_real_keras(cases, values_only=()):
    """`cases` maps names to (function(keras, *tensors), arrays). Gives what `checking.run` does."""
    keras = real_keras()
    if keras.backend.backend() != "jax":
        pytest.skip("gradients come from JAX: set KERAS_BACKEND=jax")
    import jax

    def differentiated(name, arrays):
        function = functools.partial(cases[name][0], keras)
        if name in values_only:
            return [function(*arrays)]
        result, pull_back = jax.vjp(function, *arrays)
        if result.dtype != np.float32:
            return [result]
        return [
            result,
            *(g for g in pull_back(weights_like(result.shape)) if g.dtype == np.float32),
        ]

    def everything(inputs):
        return {name: differentiated(name, arrays) for name, arrays in inputs.items()}

    inputs = {n: list(c[1]) for n, c in cases.items()}
    return jax.tree.map(np.asarray, jax.jit(everything)(inputs))
