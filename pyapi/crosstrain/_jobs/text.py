"""Reads the text files that people type, and words what is wrong with them."""

import codecs
import difflib
import os
from collections.abc import Iterable

_LARGEST_FILE = 1 << 30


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


def read_lines(path: str, what: str) -> list[str]:
    """Without their endings. Line n of the file is item n - 1."""
    content = read_bytes(path, what)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", "replace")
    else:
        content = content.removeprefix(codecs.BOM_UTF8)
        try:
            text = content.decode()
        except UnicodeDecodeError:
            text = content.decode("cp1252", "replace")
    if "\0" in text:
        raise JobError(f"{path}: expected {what}, which is text, got a binary file.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.removesuffix("\x1a").split("\n")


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
