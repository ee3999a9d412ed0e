"""Reads the text files that people type, and words what is wrong with them."""

import difflib
import os
import re
from collections.abc import Iterable

_LARGEST_FILE = 1 << 30
# A byte that is not UTF-8, ahead of any comment on its line.
_STRAY_BYTE = re.compile(r"^[^#;\n\udc80-\udcff]*+([\udc80-\udcff])", re.MULTILINE)


class JobError(ValueError):
    """A mistake in a job. Its message already says where."""


def read_bytes(path: str, what: str, most: int = _LARGEST_FILE) -> bytes:
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            content = b"" if size > most else file.read(size or most + 1)
    except (OSError, ValueError) as error:
        raise unreadable(path, what, error) from None
    if max(size, len(content)) > most:
        raise JobError(f"{path}: expected {what} of at most {most:,} bytes, got a larger file.")
    return content


def unreadable(path: str, what: str, error: Exception) -> JobError:
    reason = getattr(error, "strerror", None) or error
    advice = ""
    if isinstance(error, FileNotFoundError) and not os.path.isabs(path):
        advice = f" Paths are relative to the working directory, {os.getcwd()}."
    return JobError(f"{path or '(an empty path)'}: cannot read {what} ({reason}).{advice}")


def read_text(path: str, what: str) -> str:
    """As UTF-8, with newlines for line endings. Other bytes become surrogates, as in file names."""
    text = read_bytes(path, what).decode("utf-8-sig", "surrogateescape")
    if "\0" in text:
        raise JobError(
            f"{path}: expected {what} in the encoding UTF-8, got UTF-16 text or a binary file. "
            "If it is text, save it as UTF-8."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def read_lines(path: str, what: str) -> list[str]:
    """Without their endings. Line n of the file is item n - 1. Comments may hold any bytes."""
    text = read_text(path, what)
    if not text.isascii() and (stray := _STRAY_BYTE.search(text)):
        line = text.count("\n", 0, stray.start()) + 1
        raise JobError(
            f"{path}:{line}: expected the encoding UTF-8, got the byte {ord(stray[1]) & 0xFF:#x} "
            f"of another, such as a Windows code page, after {stray[0][-41:-1]!r}. "
            "Save the file as UTF-8."
        )
    return text.split("\n")


def split_commas(text: str | None) -> list[str]:
    return [item.strip() for item in (text or "").split(",") if item.strip()]


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest of the choices."""
    by_case = {choice.lower(): choice for choice in choices}
    if not by_case:
        return "There is none to choose from."
    can_list = len(by_case) <= 40
    close = difflib.get_close_matches(word[:100].lower(), by_case, 1, 0.55 if can_list else 0)
    if close:
        return f"Did you mean '{by_case[close[0]]}'?"
    return f"Choose from {', '.join(by_case.values())}."
