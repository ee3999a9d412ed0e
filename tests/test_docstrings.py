"""`help()` has something to say for every public name, and its examples are true."""

import doctest
import inspect

import numpy as np
import pytest

import crosstrain
from test_public_api import public_modules


def public_things():
    """Each class and function once, by the first of its names."""
    found = {}
    for module in sorted(public_modules(), key=lambda module: module is crosstrain):
        for name in module.__all__:
            if callable(thing := getattr(module, name)):
                found.setdefault(thing, f"{module.__name__}.{name}".removeprefix("crosstrain."))
    return {path: thing for thing, path in found.items()}


def member_of(cls, name):
    return getattr(member := vars(cls).get(name), "__func__", member)


def public_members():
    """The methods and properties, as (the class that defines one, its name)."""
    bases = (base for thing in THINGS.values() for base in getattr(thing, "__mro__", ()))
    return [
        (cls, name)
        for cls in filter(is_ours, dict.fromkeys(bases))
        for name in vars(cls)
        if name == "__call__" or not name.startswith("_")
        if inspect.isfunction(member := member_of(cls, name)) or isinstance(member, property)
    ]


def is_ours(cls):
    return cls.__module__.startswith("crosstrain.")


THINGS = public_things()
TEXTS = {path: thing.__doc__ for path, thing in THINGS.items()}
TEXTS |= {f"{cls.__name__}.{name}": member_of(cls, name).__doc__ for cls, name in public_members()}
EXAMPLES = {path: text for path, text in TEXTS.items() if ">>>" in (text or "")}


@pytest.mark.parametrize("path", EXAMPLES)
def test_the_example_is_true(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    crosstrain.utils.clear_session(free_memory=False)
    crosstrain.utils.set_random_seed(0)
    names = dict(np=np, keras=crosstrain, crosstrain=crosstrain)
    names |= dict(layers=crosstrain.layers, ops=crosstrain.ops)
    example = doctest.DocTestParser().get_doctest(EXAMPLES[path], names, path, None, None)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    assert not runner.run(example, out=report.append).failed, "".join(report)


def silent_names():
    """Of Keras's classes, methods count too. One may rely on the words of what it overrides."""

    def is_described(cls, name):
        return any(name in vars(base) and member_of(base, name).__doc__ for base in cls.__mro__)

    return [path for path in THINGS if not TEXTS[path]] + [
        f"{cls.__name__}.{name}"
        for cls, name in public_members()
        if cls.__module__.startswith("crosstrain._keras.") and not is_described(cls, name)
    ]


def test_every_public_name_has_help():
    assert silent_names() == []


def test_the_much_used_names_have_examples():
    much_used = """Layer Input Model Sequential Variable GradientTape fit compile evaluate predict
    train_step save load_model clone_model Dense Conv2D Embedding LSTM MultiHeadAttention Dropout
    BatchNormalization TextVectorization Callback EarlyStopping ModelCheckpoint Metric SGD Adam
    AdamW CosineDecay SparseCategoricalCrossentropy"""
    assert set(much_used.split()) - {path.rpartition(".")[2] for path in EXAMPLES} == set()
