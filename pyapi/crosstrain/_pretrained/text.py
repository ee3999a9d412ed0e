"""Text to token ids and back, with a model's own vocabulary and chat template."""

import datetime
import functools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosstrain._extras import required
from crosstrain._keras import checks
from crosstrain._pretrained.vocabularies import settings_of, specification

_GENERATION_TAGS = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")


class Tokenizer:
    """`tokenizer(texts)` gives the int32 array that the model takes, padded on the right."""

    def __init__(
        self, files: Mapping[str, str], where: str, model_type: str, padding: int, limit: int
    ) -> None:
        self.pad_token_id, self.max_length = padding, limit
        self._files, self._where = files, where
        self._settings = settings_of(files, where)
        self._specification = specification(files, where, model_type)
        self._backends: dict[int | None, Any] = {}
        self._backend()

    def _backend(self, max_length: int | None = None) -> Any:
        """One for each length: the library's versions agree only on what its files can say."""
        if max_length not in self._backends:
            library = required("tokenizers", "tokenizers", "Turning text into tokens")
            cut = dict(max_length=max_length, strategy="LongestFirst", direction="Right", stride=0)
            whole = self._specification | dict(padding=None, truncation=max_length and cut)
            try:
                made = library.Tokenizer.from_str(json.dumps(whole))
                made = made.compile() if hasattr(made, "compile") else made  # from version 1
            except Exception as error:  # the library raises nothing narrower
                raise ValueError(
                    f"{self._where}: its tokenizer cannot be read ({error})."
                ) from None
            kept = {None: self._backends[None]} if max_length else {}
            self._backends = kept | {max_length: made}
            return made
        return self._backends[max_length]

    def __call__(
        self,
        texts: str | Iterable[str],
        pairs: str | Iterable[str] | None = None,
        max_length: int | None = None,
    ) -> NDArray[np.int32]:
        """A row for each text, as long as the longest. `max_length` cuts longer texts short."""
        inputs: list[Any] = _texts(texts)
        if pairs is not None:
            if len(seconds := _texts(pairs)) != len(inputs):
                raise ValueError(f"tokenizer: expected {len(inputs)} pairs, got {len(seconds)}.")
            inputs = list(zip(inputs, seconds, strict=True))
        if max_length is not None:
            checks.count("tokenizer", "max_length", max_length)
            empty = self._backend().encode_batch(["" if pairs is None else ("", "")])[0].ids
            least = len(empty) + 1 + (pairs is not None)
            max_length = int(
                checks.number("tokenizer", "max_length", max_length, least, self.max_length)
            )
        rows = [encoding.ids for encoding in self._backend(max_length).encode_batch(inputs)]
        ids = np.full((len(rows), max(map(len, rows), default=0)), self.pad_token_id, np.int32)
        for index, row in enumerate(rows):
            if len(row) > self.max_length:
                raise ValueError(
                    f"tokenizer: text {index} has {len(row)} tokens, and the model takes "
                    f"{self.max_length}. Pass max_length={self.max_length} to cut it short."
                )
            ids[index, : len(row)] = row
        return ids

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        """The ids of one text of any length."""
        return self._backend().encode(_texts([text])[0], add_special_tokens=add_special_tokens).ids

    def decode(self, ids: Any, skip_special_tokens: bool = True) -> str:
        """The text of a row of ids."""
        return self._backend().decode(np.ravel(ids).tolist(), skip_special_tokens)

    def blocks(self, text: str, length: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """(x, y) to train a language model on: rows of `length` tokens, and each one's next."""
        ids = np.array(self.encode(text), np.int32)
        rows = (len(ids) - 1) // checks.count("blocks", "length", length)
        if rows < 1:
            raise ValueError(f"blocks: expected over {length} tokens of text, got {len(ids)}.")
        return ids[: rows * length].reshape(rows, -1), ids[1 : rows * length + 1].reshape(rows, -1)

    def apply_chat_template(
        self, messages: Sequence[Mapping[str, Any]], add_generation_prompt: bool = True
    ) -> str:
        """A conversation of {"role": ..., "content": ...}, as the model was trained to see it."""
        source = self._files.get("chat_template.jinja") or self._settings.get("chat_template")
        if isinstance(source, list):
            source = {each["name"]: each["template"] for each in source}.get("default")
        if not source:
            raise ValueError(f"{self._where}: it has no chat template. Use generate() on a prompt.")
        for message in messages:
            if not isinstance(message, Mapping) or not {"role", "content"} <= {*message}:
                raise ValueError(
                    f"chat: expected each message as a dict of role and content, got {message!r}."
                )
        tokens = {name: x for name, x in self._settings.items() if name.endswith("_token") and x}
        jinja = required("jinja2", "jinja2", "A chat template")
        try:
            return _template(source).render(
                messages=messages, add_generation_prompt=add_generation_prompt, **tokens
            )
        except jinja.TemplateError as error:
            raise ValueError(f"{self._where}: its chat template failed: {error}") from None


def _texts(texts: Any) -> list[str]:
    listed = [texts] if isinstance(texts, str) or not isinstance(texts, Iterable) else list(texts)
    for index, text in enumerate(listed):
        if not isinstance(text, str):
            raise TypeError(f"tokenizer: expected a string for text {index}, got {text!r}.")
    return [str(text) for text in listed]


@functools.lru_cache(2)
def _template(source: str) -> Any:
    """In Jinja's sandbox, where it can reach nothing of Python's but the messages."""
    sandbox = required("jinja2.sandbox", "jinja2", "A chat template")

    def refuse(message: str) -> None:
        raise ValueError(f"The chat template refuses these messages: {message}")

    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    environment.globals["raise_exception"] = refuse
    environment.globals["strftime_now"] = lambda form: datetime.datetime.now().strftime(form)
    # These tags only mark the assistant's words, for masks in training.
    plain = _GENERATION_TAGS.sub(lambda m: m[1] + ("endif" if m[2] else "if true") + m[3], source)
    return environment.from_string(plain)
