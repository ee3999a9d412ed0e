"""A model's folder, on disk or in the Hugging Face Hub's cache."""

import json
import os
from pathlib import Path
from typing import Any

from crosstrain._extras import required

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
# Beside config.json and the weights, these are all that is ever fetched, read or written back.
COMPANIONS = (
    *("generation_config.json", "preprocessor_config.json", "chat_template.jinja"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
)
VOCABULARIES = "vocab.txt", "vocab.json", "merges.txt"  # which tokenizer.json makes needless


class Folder:
    def __init__(
        self, source: str | os.PathLike[str], revision: str | None, token: str | bool | None
    ) -> None:
        self.name, self._token = os.fspath(source), token
        self.path = Path(source).expanduser()
        self._is_remote = not self.path.is_dir()
        if not self._is_remote:
            if revision is not None:
                raise ValueError(f"{self.name}: a folder has no revisions. Remove revision=.")
        elif self.path.exists():
            raise NotADirectoryError(
                f"{self.name}: expected a folder that holds config.json, got a file. Give its "
                "folder, or for a file from model.save(), use models.load_model()."
            )
        elif _is_a_path(source):
            raise FileNotFoundError(f"{self.name}: expected a model's folder, found none.")
        else:
            wanted = ["config.json", INDEX, *COMPANIONS, *VOCABULARIES]
            self.path = Path(self._fetch("snapshot_download", allow_patterns=wanted, at=revision))
        if not (self.path / "config.json").is_file():
            raise FileNotFoundError(
                f"{self.name}: expected a config.json as transformers or timm write it, found none."
            )

    def _fetch(self, function: str, *args: Any, at: str | None, **kwargs: Any) -> str:
        hub = required("huggingface_hub", "huggingface_hub", f"Fetching '{self.name}'")
        try:
            return getattr(hub, function)(
                self.name, *args, revision=at, token=self._token, **kwargs
            )
        except Exception as error:  # its HTTP client's errors have no base in common
            raise OSError(
                f"{self.name}: there is no such folder, and the Hugging Face Hub did not give "
                f"{args[0] if args else 'it'}. {error}"
            ) from error

    def text(self, name: str) -> str:
        try:
            return (self.path / name).read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError(f"{self.name}/{name}: expected UTF-8 text. Save it as such.") from None

    def json(self, name: str) -> dict[str, Any]:
        return parsed(self.text(name), f"{self.name}/{name}")

    def companions(self) -> dict[str, str]:
        names = COMPANIONS + (() if (self.path / "tokenizer.json").is_file() else VOCABULARIES)
        return {name: self.text(name) for name in names if (self.path / name).is_file()}

    def weight_files(self) -> list[Path]:
        names = [WEIGHTS]
        if not (self.path / WEIGHTS).is_file() and (self.path / INDEX).is_file():
            names = self._shards()
        pickles = "Pickled weights, such as pytorch_model.bin, are never loaded: convert them."
        for name in names:
            if (self.path / name).is_file():
                continue
            fix = pickles if name == WEIGHTS else f"{INDEX} lists it, so copy it too."
            if not self._is_remote:
                raise FileNotFoundError(f"{self.name}: expected {name}, found none. {fix}")
            try:  # from the commit that config.json came from
                self._fetch("hf_hub_download", name, at=self.path.name)
            except OSError as error:
                raise OSError(f"{error}\n{pickles}" if "404" in str(error) else error) from error
        return [self.path / name for name in names]

    def _shards(self) -> list[str]:
        places = self.json(INDEX).get("weight_map")
        names: list[Any] = (
            list(places.values()) if isinstance(places, dict) and places else [places]
        )
        for name in names:
            if not (isinstance(name, str) and name.endswith(".safetensors")) or (
                set(name) & set("/\\:")
            ):
                raise ValueError(
                    f"{self.name}/{INDEX}: expected a weight_map to safetensors files in the same "
                    f"folder, got {name!r}."
                )
        return sorted(set(names))


def _is_a_path(source: str | os.PathLike[str]) -> bool:
    """Rather than OWNER/MODEL. A mistyped path is nothing to send to a server."""
    if not isinstance(source, str):
        return True
    return source.startswith((".", "/", "~")) or source.count("/") > 1 or "\\" in source


def parsed(text: str, where: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{where}: expected JSON ({error}).") from None
    if not isinstance(value, dict):
        raise ValueError(f"{where}: expected a JSON object, got a {type(value).__name__}.")
    return value
