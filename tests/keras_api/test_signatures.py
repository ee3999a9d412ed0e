"""An argument that a script passes by position means what it means to Keras."""

import inspect

import pytest

import crosstrain

MODULES = """activations callbacks constraints initializers layers losses metrics models ops
    optimizers random regularizers saving utils"""


def positions(function):
    parameters = inspect.signature(function).parameters.values()
    return {
        p.name: place for place, p in enumerate(parameters) if p.kind == p.POSITIONAL_OR_KEYWORD
    }


def functions_of(thing):
    if isinstance(thing, type):
        return dict(inspect.getmembers(thing, inspect.isfunction))
    return {"": thing} if inspect.isfunction(thing) else {}


@pytest.mark.parametrize("module", MODULES.split())
def test_arguments_come_in_the_order_of_keras(module):
    ours, theirs = getattr(crosstrain, module), getattr(pytest.importorskip("keras"), module)
    misplaced = []
    for name in ours.__all__:
        originals = functions_of(getattr(theirs, name, None))
        for method, function in functions_of(getattr(ours, name)).items():
            if method in ("train_step", "test_step", "predict_step"):
                continue  # ours are TensorFlow's; on JAX they take the state first
            if method in originals and (method == "__init__" or not method.startswith("_")):
                expected = positions(originals[method])
                misplaced += [
                    (name, method, argument)
                    for argument, place in positions(function).items()
                    if expected.get(argument, place) != place
                ]
    assert misplaced == []
