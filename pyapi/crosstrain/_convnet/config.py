"""The layer definition and layer parameter files."""

import configparser
import math
import sys
from collections.abc import Callable, Collection
from typing import Any, TypeVar

from crosstrain._jobs.text import JobError, suggest

_Value = TypeVar("_Value")
Parser = Callable[[str], _Value]  # its ValueError says what was expected

DEFINITION_KEYS = """type inputs dataIdx channels filters filterSize padding stride groups initW
    initB sharedBiases neuron pool sizeX start outputsX size outputs modulesX""".split()  # noqa: SIM905
PARAMETER_KEYS = """epsW epsB momW momB wc wball updatePeriod scale pow minDiv coeff coeffs topk
    enable keep""".split()  # noqa: SIM905
_WITHOUT_EFFECT = ("gpu", "sumWidth", "partialSum")
# Each is refused unless it is turned off.
_UNSUPPORTED = """randSparse blocked initWFunc initBFunc weightSource children end wcNormMin
    wcNormMax superEps superMom""".split()  # noqa: SIM905


def warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)


class Section:
    """One layer's keys in one file. They match in any letter case."""

    def __init__(self, path: str, name: str, values: dict[str, str], lines: dict[str, int]) -> None:
        self.path = path
        self.name = name
        self._values = values
        self._lines = lines  # of each key, and under "", of the heading
        self._read: set[str] = set()

    def error(self, key: str, message: str) -> JobError:
        return JobError(f"{self._place(key)}: layer '{self.name}': {message}")

    def one(self, key: str, parse: Parser[_Value], default: _Value | None = None) -> _Value:
        self._read.add(key.lower())
        if key.lower() not in self._values:
            if default is None:
                raise self.error(key, f"{key} is missing.")
            return default
        text = self._values[key.lower()]
        try:
            return parse(text)
        except ValueError as error:
            raise self.error(key, f"{key}={text[:100]}: {error}") from None

    def each(
        self, key: str, parse: Parser[_Value], count: int, default: _Value | None = None
    ) -> list[_Value]:
        """A value for each of `count` inputs. One value serves them all."""
        values = self.one(key, listed(parse), None if default is None else [default])
        if len(values) not in (1, count):
            raise self.error(
                key, f"expected a {key} for each of {count} inputs, or one, got {len(values)}."
            )
        return values * (count // len(values))

    def check_keys(self, known: Collection[str]) -> None:
        lowered = {key.lower() for key in (*known, *_WITHOUT_EFFECT, *_UNSUPPORTED)}
        for key in self._values:
            if key in self._lines and key not in lowered:
                raise self.error(key, f"unknown key '{key}'. {suggest(key, known)}")
        for key in _UNSUPPORTED:
            words = {word.strip().lower() for word in self._values.get(key.lower(), "").split(",")}
            if not words <= {"", "0", "0.0", "false"}:
                raise self.error(key, f"{key} is not supported. Remove it.")

    def warn_of_unread(self, known: Collection[str]) -> None:
        for key in known:
            if key.lower() in self._lines and key.lower() not in self._read:
                warn(f"{self._place(key)}: {key} has no effect on layer '{self.name}'.")

    def _place(self, key: str) -> str:
        line = self._lines.get(key.lower()) or self._lines.get("")
        return f"{self.path}:{line}" if line else self.path


def parse_sections(path: str, lines: list[str], known: Collection[str]) -> dict[str, Section]:
    lines = [line.strip() for line in lines]  # an indented key would continue the value above it
    parser = configparser.RawConfigParser(inline_comment_prefixes=("#", ";"))
    try:
        # A broken heading comes first, since it also makes the keys below it look repeated.
        configparser.RawConfigParser(strict=False).read_file(lines)
        parser.read_file(lines)
    except configparser.DuplicateSectionError as error:
        raise JobError(f"{path}:{error.lineno}: layer '{error.section}' is given twice.") from None
    except configparser.DuplicateOptionError as error:
        raise JobError(f"{path}:{error.lineno}: '{error.option}' is given twice.") from None
    except configparser.MissingSectionHeaderError as error:
        raise JobError(f"{path}:{error.lineno}: expected a layer's [name] first.") from None
    except configparser.ParsingError as error:
        number = error.errors[0][0]
        raise JobError(
            f"{path}:{number}: expected [name] or key=value, got {lines[number - 1][:100]!r}."
        ) from None

    places: dict[str, dict[str, int]] = {}
    current: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        if line.startswith(("#", ";")):
            continue
        if heading := parser.SECTCRE.match(line.split("#")[0]) or parser.SECTCRE.match(line):
            current = places.setdefault(heading["header"], {"": number})
        elif option := parser.OPTCRE.match(line):
            current[option["option"].strip().lower()] = number
    sections = {
        name: Section(path, name, dict(parser[name]), places.get(name, {})) for name in parser
    }
    for section in sections.values():
        section.check_keys(known)
    del sections[parser.default_section]
    return sections


def listed(parse: Parser[_Value]) -> Parser[list[_Value]]:
    return lambda text: [parse(item.strip()) for item in text.split(",")]


def _bounded(kind: Any, what: str, least: float, most: float) -> Parser[Any]:
    def parse(text: str) -> Any:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not least <= value <= most:
            raise ValueError(f"expected {what}.")
        return value

    return parse


whole: Parser[int] = _bounded(int, "a whole number of up to 9 digits", -(10**9), 10**9)
natural: Parser[int] = _bounded(int, "a whole number from 0 to 10^9", 0, 10**9)
positive: Parser[int] = _bounded(int, "a whole number from 1 to 10^9", 1, 10**9)
seed: Parser[int] = _bounded(int, "a whole number from 0 to below 2^63", 0, 2**63 - 1)
real: Parser[float] = _bounded(float, "a number", -1e30, 1e30)
amount: Parser[float] = _bounded(float, "a number that is 0 or more", 0, 1e30)
share: Parser[float] = _bounded(float, "a number above 0 and at most 1", 1e-30, 1)


def truth(text: str) -> bool:
    states = configparser.RawConfigParser.BOOLEAN_STATES
    if text.lower() not in states:
        raise ValueError("expected 1, 0, true or false.")
    return states[text.lower()]


def one_of(choices: Collection[str], unsupported: Collection[str] = ()) -> Parser[str]:
    def parse(text: str) -> str:
        if text.lower() in unsupported:
            raise ValueError(f"it is not supported. Use one of {', '.join(choices)}.")
        if text.lower() not in choices:
            raise ValueError(f"unknown name. {suggest(text, choices)}")
        return text.lower()

    return parse
