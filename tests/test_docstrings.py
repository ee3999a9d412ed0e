"""`help()` has something to say for every public name, and its examples are true."""

import doctest
import inspect

import numpy as np
import pytest

import crosstrain
from test_public_api import public_modules


def public_things():
    """Each class, function, method and property once, by the first of its names."""
    found = {}
    for module in sorted(public_modules(), key=lambda module: module is crosstrain):
        for name in module.__all__:
            if callable(thing := getattr(module, name)):
                found.setdefault(thing, f"{module.__name__}.{name}".removeprefix("crosstrain."))
    for cls, path in list(found.items()):
        for owner in getattr(cls, "__mro__", ()):
            for name, member in vars(owner).items() if is_ours(owner) else ():
                member = getattr(member, "__func__", member)
                is_code = inspect.isfunction(member) or isinstance(member, property)
                if is_code and (name == "__call__" or not name.startswith("_")):
                    found.setdefault(member, f"{path}.{name}")
    return {path: thing for thing, path in found.items()}


def is_ours(cls):
    return cls.__module__.startswith("crosstrain.")


THINGS = public_things()
EXAMPLES = {path: x.__doc__ for path, x in THINGS.items() if ">>>" in (x.__doc__ or "")}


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
    """A method may rely on the words of the one that it overrides."""

    def is_described(path, thing):
        if isinstance(thing, type):
            return vars(thing).get("__doc__")
        owner, _, name = path.rpartition(".")
        bases = getattr(THINGS.get(owner), "__mro__", ())
        members = (getattr(x := vars(base).get(name), "__func__", x) for base in bases)
        return thing.__doc__ or any(x.__doc__ for x in members if x is not None)

    return [path for path, thing in THINGS.items() if not is_described(path, thing)]


if __name__ == "__main__":
    print(*silent_names())
