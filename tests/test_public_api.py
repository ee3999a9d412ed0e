"""Compares what users may rely on with public_api.txt. Run this file to rewrite that one."""

import argparse
import difflib
import importlib
import inspect
import pkgutil
import re
import types
from pathlib import Path

import pytest

import crosstrain
from crosstrain import _cli

ROOT = Path(__file__).parents[1]
SNAPSHOT = Path(__file__).with_name("public_api.txt")
HEADING = """\
# What crosstrain promises to its users. `python tests/test_public_api.py` writes this file.
# A class lists only the members that differ from those of the base in its brackets."""

# Users receive these, and never construct them.
RESULTS = (
    "_caffe.net.Blob",
    "_caffe.net.LayerView",
    "_graph.tensor.Tensor",
    "_keras.graph.Compiled",
    "_keras.graph.Function",
    "_pictures.picture.Picture",
    "_plan.divergence.Divergence",
    "_plan.profile.KernelTime",
    "_plan.profile.Profile",
    "_runtime.survey.DeviceInfo",
)
# How a tensor is linked into the graph, which is the planner's business.
GRAPH_LINKS = {"inputs", "key", "node", "op"}
PROTOCOLS = {"__array__", "__call__", "__dlpack__", "__getitem__", "__iter__", "__len__"}
BUILD_FOLDERS = ("backends", "cmake", "cuda", "extension", "hip", "pyapi")


def public_modules(package=crosstrain):
    yield package
    for entry in pkgutil.iter_modules(getattr(package, "__path__", ())):
        if not entry.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{entry.name}"))


def python_lines():
    # Of several names for one thing, the first is described. So the top level goes last.
    modules = sorted(public_modules(), key=lambda module: (module is crosstrain, module.__name__))
    sections = {
        module.__name__: {name: getattr(module, name) for name in sorted(module.__all__)}
        for module in modules
    }
    results = [pkgutil.resolve_name(f"crosstrain.{path}") for path in RESULTS]
    named = [thing for members in sections.values() for thing in members.values()]
    sections["results"] = {each.__name__: each for each in results if each not in named}
    places = [(s, name, x) for s in sections for name, x in sections[s].items() if callable(x)]
    homes = {}
    for section, name, thing in sorted(places, key=lambda place: place[1] != place[2].__name__):
        homes.setdefault(thing, (section, name))

    def name_in(section, thing):
        home, name = homes.get(thing, (section, thing.__name__))
        return name if home in (section, "results") else f"{home}.{name}"

    for section, members in sections.items():
        yield f"\n[{section}]"
        for name, thing in members.items():
            if isinstance(thing, types.ModuleType):
                yield f"module {name}"
            elif not callable(thing):
                yield name if name == "__version__" else f"{name} = {literal(thing)}"
            elif homes[thing] != (section, name):
                yield f"{name} = {name_in(section, thing)}"
            elif isinstance(thing, type):
                base = next(
                    b for b in thing.__mro__[1:] if b in homes or b.__module__ == "builtins"
                )
                yield f"class {name}" + ("" if base is object else f"({name_in(section, base)})")
                yield from own_members(thing, base, is_constructed=thing not in results)
            else:
                yield signature(name, thing)


def own_members(cls, base, is_constructed):
    inherited = members_of(base)
    for name, line in members_of(cls).items():
        if line != inherited.get(name) and (is_constructed or name != "__init__"):
            yield line


def members_of(cls):
    found = {}
    for owner in reversed(cls.__mro__):
        if owner.__module__.startswith("crosstrain."):
            fields = getattr(owner, "__dataclass_fields__", ())
            members = {**vars(owner), **dict.fromkeys(fields)}
            found |= {
                name: member_line(name, getattr(owner, name, None), member)
                for name, member in members.items()
                if not type(member).__module__.startswith("sklearn")  # it adds its own
                if not name.startswith("_") or name in {"__init__", *PROTOCOLS}
                if owner.__name__ != "Tensor" or name not in GRAPH_LINKS
            }
    return dict(sorted(found.items()))


def member_line(name, bound, member):
    if isinstance(member, classmethod | staticmethod):
        return signature(f"classmethod {name}", bound, "    ")
    if inspect.isfunction(member):
        return signature(name, types.MethodType(member, object), "    ")
    if isinstance(member, property):
        return f"    property {name}" + (", settable" if member.fset else "")
    if member is None or inspect.isdatadescriptor(member):
        return f"    {name}"
    return f"    {name} = {literal(member)}"


def signature(name, function, indent=""):
    """Without annotations, whose text depends on the versions of Python and NumPy."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
    ]
    for parameter in parameters:
        if parameter.default is not parameter.empty:
            check_is_plain(parameter.default)
    text = str(inspect.Signature(parameters))
    if len(line := indent + name + text) <= 100:
        return line
    parts = re.split(r", (?![^(]*\))", text[1:-1])  # the commas outside a default's brackets
    return "\n".join([f"{indent}{name}(", *(f"{indent}    {p}," for p in parts), f"{indent})"])


def check_is_plain(value):
    """Any other value might print otherwise under another Python or NumPy."""
    assert type(value) in (type(None), bool, int, float, str, tuple), value
    for item in value if isinstance(value, tuple) else ():
        check_is_plain(item)


def literal(value):
    check_is_plain(value)
    return repr(value)


def command_lines(parser):
    """A line for each argument, with all its spellings."""
    yield f"\n[command: {parser.prog}]"
    arguments, subcommands = {}, []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            subcommands += action.choices.values()
        else:
            arguments.setdefault(action.dest, []).append(action)
    for name, (first, *others) in arguments.items():
        value = "|".join(first.choices or ()) or first.metavar or name.upper()
        shapes = {0: "", None: value, "?": f"[{value}]", "+": f"{value}..."}
        spellings = [flag for each in (first, *others) for flag in each.option_strings]
        flags = ", ".join(spelling for spelling in spellings if "=" not in spelling)
        if words := sorted({flag.partition("=")[2] for flag in spellings} - {""}):
            flags += f" [={'|'.join(words)}]"
        stated = re.search(r"\(default: (\w+)\)", first.help or "")
        default = stated[1] if stated else None if first.nargs == 0 else first.default
        line = f"{flags} {shapes[first.nargs]}".strip()
        yield line if default is None else f"{line} (default: {default})"
    for subcommand in subcommands:
        yield from command_lines(subcommand)


def variable_lines():
    def text_of(paths):
        return "\n".join(path.read_text("utf-8") for path in paths)

    python = text_of(ROOT.glob("pyapi/crosstrain/**/*.py"))
    patterns = [
        f"{top}/**/{name}" for top in BUILD_FOLDERS for name in ("CMakeLists.txt", "*.cmake")
    ]
    cmake = text_of(
        path for pattern in ["CMakeLists.txt", *patterns] for path in ROOT.glob(pattern)
    )

    def named(pattern, text):
        return set(re.findall(pattern.replace("NAME", r"(CROSSTRAIN_\w+)"), text))

    cached = named(r"(?:option|find_program)\(NAME", cmake) | named(r"set\(NAME [^)]*CACHE", cmake)
    for section, found in (
        ("environment", named('"NAME"', python)),
        ("environment, when building", named(r"ENV\{NAME", cmake)),
        ("CMake variables", cached - named(r"mark_as_advanced\(NAME", cmake)),
    ):
        yield f"\n[{section}]"
        yield from sorted(found)


def describe():
    parsers = [_cli.main_parser(), *(_cli.command_parser(name) for name in _cli.COMMANDS)]
    commands = (line for parser in parsers for line in command_lines(parser))
    return "\n".join([HEADING, *python_lines(), *commands, *variable_lines(), ""])


def test_the_api_is_as_promised():
    promised, actual = SNAPSHOT.read_text("utf-8").splitlines(), describe().splitlines()
    changes = "\n".join(difflib.unified_diff(promised, actual, SNAPSHOT.name, "now", lineterm=""))
    if changes:
        advice = "If that is meant, run: python tests/test_public_api.py"
        pytest.fail(f"The public API has changed:\n{changes}\n{advice}", pytrace=False)


def test_modules_show_no_other_names():
    strays = [
        f"{module.__name__}.{name}"
        for module in public_modules()
        for name, thing in vars(module).items()
        if not name.startswith("_") and name not in module.__all__
        if not getattr(thing, "__name__", "").startswith(f"{module.__name__}.")
    ]
    assert strays == []


if __name__ == "__main__":
    SNAPSHOT.write_text(describe(), "utf-8")
    print(f"Wrote {SNAPSHOT}")
