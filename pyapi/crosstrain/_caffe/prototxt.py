"""Reads text files of messages, and finds the line of any field for an error."""

import contextlib
import functools
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from google.protobuf import text_format

from crosstrain._caffe import schema
from crosstrain._caffe.schema import Message
from crosstrain._jobs.text import JobError, read_lines, suggest

_Route = tuple[tuple[str, int], ...]  # each field on the way, and which of its repeats
V0_ADVICE = "this is Caffe's V0 format, from before 2014. Upgrade it with Caffe's {tool}."


@dataclass(eq=False)
class _Document:
    path: str
    lines: list[str]

    @functools.cached_property
    def line_of(self) -> dict[_Route, int]:
        """Protobuf's parser keeps no positions, so its tokens are walked again if one is needed."""
        found: dict[_Route, int] = {}
        repeats: Counter[tuple[_Route, str]] = Counter()
        route: _Route = ()
        latest, name, line = route, "", 0
        tokens: Any = text_format.Tokenizer(self.lines)
        while not tokens.AtEnd():
            token = tokens.token
            if token in (":", "{", "<") and name:
                latest = (*route, (name, repeats[route, name]))
                repeats[route, name] += 1
                found[latest] = line
            if token in ("{", "<"):
                route = latest
            elif token in ("}", ">"):
                route = route[:-1]
            name = token if token.isidentifier() else ""
            line = tokens.ParseError("").GetLine() or 0
            tokens.NextToken()
        return found


@dataclass(frozen=True)
class Place:
    """A field of a file. It prints as file:line, of the nearest enclosing field that is there."""

    document: _Document
    route: _Route = ()

    def at(self, field: str, index: int = 0) -> "Place":
        return Place(self.document, (*self.route, (field, index)))

    def error(self, message: str) -> JobError:
        return JobError(f"{self}: {message}")

    def __str__(self) -> str:
        for length in range(len(self.route), 0, -1):
            if line := self.document.line_of.get(self.route[:length]):
                return f"{self.document.path}:{line}"
        return self.document.path


def read_prototxt(path: str, message: Message, what: str) -> Place:
    """Fill the message from the file."""
    lines = read_lines(path, what)
    try:
        text_format.Parse("\n".join(lines), message)
    except text_format.ParseError as error:
        line = error.GetLine() or len(lines)
        raise JobError(f"{path}:{line}: {_reworded(str(error), what)}") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise JobError(f"{path}: expected {what} ({error}).") from None
    return Place(_Document(path, lines))


def _reworded(complaint: str, what: str) -> str:
    if match := re.search(r'Message type "(\w+)" has no field named "(.*)"', complaint):
        owner, name = match.groups()
        if owner == "V0Layer":
            return V0_ADVICE.format(tool="upgrade_net_proto_text")
        if (owner, name) in (("Solver", "layer"), ("Solver", "layers"), ("Net", "net")):
            return f"expected {what}, got a {'net' if owner == 'Solver' else 'solver'} file."
        fields = schema.POOL.FindMessageTypeByName(owner).fields_by_name
        return f"unknown field '{name}'. {suggest(name, fields)}"
    if match := re.search(r'Enum type "([\w.]+)" has no value named (.*)\.$', complaint):
        owner, name = match.groups()
        if name.startswith(('"', "'")):
            return f"expected a name without quotes, got {name}."
        with contextlib.suppress(KeyError):
            values = schema.POOL.FindEnumTypeByName(owner).values_by_name
            return f"unknown value '{name}'. {suggest(name, values)}"
    if match := re.search(r'should not have multiple "(.*)" fields', complaint):
        return f"'{match[1]}' is given twice. Keep one."
    if match := re.search(r"Expected string but found: (.*)", complaint):
        return f"expected text in straight quotes, got {match[1][:100]}."
    # What is left starts with a position, and perhaps with the whole line.
    detail = re.sub(r"^\d+(:\d+)? : ('.*': )?", "", complaint)[:200].rstrip(".")
    detail = "".join(each if each.isprintable() else repr(each)[1:-1] for each in detail)
    return f"{detail[:1].lower()}{detail[1:]}."
