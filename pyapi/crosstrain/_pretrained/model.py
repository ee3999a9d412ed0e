"""A functional model that also knows its tokenizer or preprocessing, its labels and its origin."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crosstrain._keras import checks, remat
from crosstrain._keras.config import custom_object_scope
from crosstrain._keras.engine.network_config import connect_config, network_config
from crosstrain._keras.layers.adapters import enable_lora, merge_lora
from crosstrain._keras.models.model import Model
from crosstrain._pretrained import adapters, generation, writing
from crosstrain._pretrained import layers as layers  # so that saved models find them
from crosstrain._pretrained.card import Card
from crosstrain._pretrained.images import ImagePreprocessor
from crosstrain._pretrained.remat import call_by_blocks
from crosstrain._pretrained.text import Tokenizer
from crosstrain._pretrained.vocabularies import has_vocabulary
from crosstrain._training.randomness import host_generator, new_seed


class PretrainedModel(Model):
    """What `pretrained.load` gives. It is compiled, trained, cut and saved like any other model."""

    _untracked = Model._untracked | {"_card", "_tokenizer", "_decoder", "labels"}

    def __init__(self, inputs: Any, outputs: Any, card: Card, **kwargs: Any) -> None:
        super().__init__(inputs, outputs, **kwargs)
        self._card = card
        self._tokenizer: Tokenizer | None = None
        self._decoder: generation.Decoder | None = None

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        scope = remat.current_scope() or self._remat_scope
        if training and scope and scope.mode == "full":
            return call_by_blocks(self, scope, inputs)
        return super().call(inputs, training, mask)

    @property
    def task(self) -> str:
        """The kind of its head, as `load` names it."""
        return self._card.task

    @property
    def labels(self) -> list[str] | None:
        """The name of each class, if they are known."""
        return self._card.labels

    @labels.setter
    def labels(self, names: Sequence[str]) -> None:
        classes = self.output_shape[-1] if self.task.startswith("classify") else 0
        if isinstance(names, str) or len(names) != classes:
            raise ValueError(f"{self._where}: expected {classes} labels, got {names!r}.")
        self._card.labels = [str(name) for name in names]

    @property
    def tokenizer(self) -> Tokenizer | None:
        """None for a model of images."""
        card = self._card
        if self._tokenizer is None and card.limit is not None:
            if not has_vocabulary(card.files):
                raise FileNotFoundError(
                    f"{card.source}: it came without a tokenizer.json. Add one, or give token ids."
                )
            kind = card.config["model_type"]
            self._tokenizer = Tokenizer(card.files, card.source, kind, card.padding, card.limit)
        return self._tokenizer

    @property
    def preprocessor(self) -> ImagePreprocessor | None:
        """None for a model of text."""
        return self._card.preprocessor

    def enable_lora(
        self, rank: int, lora_alpha: float | None = None, targets: Sequence[str] | None = None
    ) -> None:
        """Train only small adapters, and a classifier's head. See `pretrained.enable_lora`."""
        head = self._card.head
        if targets is None:
            linked = (link for link in self._card.links if link.weight == "kernel")
            targets = [link.layer for link in linked if link.is_in_body and link.layer not in head]
        enable_lora(self, rank, lora_alpha, targets, keep=head)

    def merge_lora(self) -> None:
        """Add the adapters into the weights, all of which are then trainable again."""
        merge_lora(self)

    def save_lora(self, filepath: str | os.PathLike[str]) -> None:
        """Write only the adapters, and a classifier's head, as a safetensors file."""
        adapters.save_lora(self, filepath)

    def load_lora(self, filepath: str | os.PathLike[str]) -> None:
        """Take the adapters of a file from `save_lora`."""
        adapters.load_lora(self, filepath)

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write a folder that transformers or timm loads, with any adapters merged in."""
        writing.write_folder(self, self._card, Path(folder).expanduser())

    def generate(
        self,
        prompt: Any,
        max_new_tokens: int = 30,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float = 1.0,
        seed: int | None = None,
        end_token: Any = "auto",
        stream: bool = False,
    ) -> Any:
        """The prompt followed by new tokens, in the prompt's form: ids or text, one or a list.

        It is greedy unless `temperature`, `top_k` or `top_p` is given. A row stops after an
        `end_token`: an id, a token's text, a list of those, None, or by default the model's own.
        With `stream`, it returns an iterator over one prompt's new ids, or pieces of new text.
        """
        self._expect_language_model("generate")
        if hasattr(prompt, "__array__"):
            prompt = np.asarray(prompt)
        if not isinstance(prompt, str | Sequence | np.ndarray) or not len(prompt):
            raise TypeError(f"generate: expected text or token ids as the prompt, got {prompt!r}.")
        is_single = isinstance(prompt, str) or isinstance(prompt[0], int | float | np.number)
        given: list[Any] = [prompt] if is_single else list(prompt)
        tokenizer = self.tokenizer if all(isinstance(each, str) for each in given) else None
        encoded = [tokenizer.encode(text) for text in given] if tokenizer else given
        rows = [generation.checked_ids(row, self.output_shape[-1]) for row in encoded]
        new = checks.count("generate", "max_new_tokens", max_new_tokens, 0)
        if (longest := max(map(len, rows))) + new > (self._card.limit or 0):
            raise ValueError(
                f"generate: the model takes {self._card.limit} tokens in all, got a prompt of "
                f"{longest} and max_new_tokens={new}. Shorten either."
            )
        seed = new_seed() if seed is None else checks.count("generate", "seed", seed, 0)
        sampler = generation.Sampler(
            temperature, top_k, top_p, repetition_penalty, host_generator(seed, 0)
        )
        steps = self._steps(rows, new, sampler, self._end_ids(end_token))
        if stream:
            if len(rows) > 1:
                raise ValueError(f"generate: stream=True takes one prompt, got {len(rows)}.")
            tokens = (step[0] for step in steps)
            return generation.pieces(tokenizer, rows[0], tokens) if tokenizer else tokens
        table = list(steps)
        added = [[step[n] for step in table if step[n] is not None] for n in range(len(rows))]
        results: Any
        if tokenizer:
            pieces = (
                generation.pieces(tokenizer, r, iter(a)) for r, a in zip(rows, added, strict=True)
            )
            results = [text + "".join(more) for text, more in zip(given, pieces, strict=True)]
        else:
            results = [np.array([*r, *a], np.int32) for r, a in zip(rows, added, strict=True)]
            if len({len(row) for row in rows}) == 1:  # a row that ended early repeats its end
                results = np.array(
                    [np.pad(r, (0, longest + len(table) - len(r)), "edge") for r in results]
                )
        return results[0] if is_single else results

    def chat(self, messages: Any, max_new_tokens: int = 256, **options: Any) -> Any:
        """The reply to a user's text, or to a list of messages. `options` are `generate`'s."""
        self._expect_language_model("chat")
        tokenizer = self.tokenizer
        assert tokenizer
        if isinstance(messages, str):
            messages = [dict(role="user", content=messages)]
        ids = tokenizer.encode(tokenizer.apply_chat_template(messages), add_special_tokens=False)
        tokens = self.generate(ids, max_new_tokens, **(options | {"stream": True}))
        reply = generation.pieces(tokenizer, np.zeros(0, np.int32), tokens)
        return reply if options.get("stream") else "".join(reply)

    def _expect_language_model(self, where: str) -> None:
        if self.task != "generate":
            raise ValueError(
                f"{where}: expected a language model such as GPT-2, got '{self._card.source}' "
                f"with the task '{self.task}'."
            )

    def _end_ids(self, given: Any) -> set[int]:
        if isinstance(given, str) and given == "auto":
            return set(self._card.end_tokens)
        ids = set()
        for token in [] if given is None else np.ravel(np.array(given, object)):
            if isinstance(token, str) and (tokenizer := self.tokenizer):
                if len(found := tokenizer.encode(token, add_special_tokens=False)) != 1:
                    raise ValueError(
                        f"generate: expected an end_token that is one token, got {token!r}, "
                        f"which is {len(found)}."
                    )
                token = found[0]
            checks.number("generate", "end_token", token, 0, self.output_shape[-1] - 1)
            ids.add(checks.count("generate", "end_token", token, 0))
        return ids

    def _steps(
        self, rows: list[generation.Ids], new: int, sampler: generation.Sampler, ends: set[int]
    ) -> Iterator[list[Any]]:
        # Taken while in use, so that another thread or stream makes a cache of its own.
        decoder = vars(self).pop("_decoder", None)
        capacity = generation.capacity_for(max(map(len, rows)), new)
        if not (
            decoder
            and (decoder.cache.rows, decoder.fingerprint) == (len(rows), self._fingerprint())
            and decoder.cache.capacity >= capacity
        ):
            decoder = generation.Decoder(self, len(rows), capacity)
        with contextlib.suppress(GeneratorExit):
            yield from decoder.continued(rows, new, sampler, ends)
        self._decoder = decoder  # not after an error, which may have left NaN in the cache

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_tokenizer": None, "_decoder": None}

    def get_config(self) -> dict[str, Any]:
        card = json.dumps(self._card.plain())  # as text, in which nothing is taken for an object
        connections = network_config(self._connected())
        return dict(name=self.name, trainable=self.trainable, card=card, **connections)

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Any = None) -> Any:
        with custom_object_scope(custom_objects):
            card = Card.of_plain(json.loads(config["card"]))
            model = cls(*connect_config(config), card, name=config["name"])
        model._trainable = config["trainable"]  # each layer has its own in its config
        return model
