"""A job's flags. A checkpoint keeps them, and those given again take their place."""

import dataclasses
import os
import re
from dataclasses import dataclass
from typing import Any

from crosstrain._convnet import config
from crosstrain._jobs.text import JobError


def batch_range(text: str) -> range:
    match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", text.strip())
    numbers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not numbers:
        raise ValueError("expected a batch's number, or a range such as 1-5.")
    return numbers


_PROVIDERS = config.one_of(["cifar", "cifar-cropped"], unsupported=["image", "dummy-lr-n"])


def _flag(parse: config.Parser[Any], help: str, default: Any = None) -> Any:
    return dataclasses.field(default=default, metadata={"parse": parse, "help": help})


@dataclass
class Options:
    layer_def: str = _flag(str, "the layer definition file")
    layer_params: str = _flag(str, "the layer parameter file")
    layer_path: str = _flag(str, "the folder of both", "")
    data_path: str = _flag(str, "the folder of batches.meta and data_batch_N")
    data_provider: str = _flag(_PROVIDERS, "cifar or cifar-cropped", "cifar")
    train_range: range = _flag(batch_range, "the batches to train on, such as 1-5")
    test_range: range = _flag(batch_range, "the batches to test on, such as 6")
    save_path: str = _flag(str, "where to make the folder of checkpoints", "")
    save_file: str = _flag(str, "the folder of checkpoints itself; resumes if it has one", "")
    load_file: str = _flag(str, "a checkpoint, or a folder of them, to resume from", "")
    epochs: int = _flag(config.positive, "the epoch to stop after", 50000)
    mini: int = _flag(config.positive, "the minibatch size", 128)
    test_freq: int = _flag(config.positive, "test and save after this many batches", 57)
    test_one: bool = _flag(config.truth, "use one test batch at a time", True)
    test_only: bool = _flag(config.truth, "test and quit", False)
    multiview_test: bool = _flag(config.truth, "average the predictions for several crops", False)
    logreg_name: str = _flag(str, "the cost layer of a multiview test", "")
    inner_size: int = _flag(config.natural, "crop to this size, and mirror at random", 0)
    crop_border: int = _flag(config.natural, "what cifar-cropped cuts from each side", 4)
    seed: int = _flag(config.seed, "for the first weights, crops and dropout", -1)

    @staticmethod
    def parsed(texts: dict[str, str]) -> "Options":
        values = {}
        for field in dataclasses.fields(Options):
            flag = flag_of(field.name)
            if field.name in texts:
                try:
                    values[field.name] = field.metadata["parse"](texts[field.name])
                except ValueError as error:
                    raise JobError(f"{flag}={texts[field.name]}: {error}") from None
            elif field.default is None:
                raise JobError(f"Give {flag}: {field.metadata['help']}.")
        if "crop_border" in texts and values.get("data_provider") != "cifar-cropped":
            raise JobError("--crop-border needs --data-provider=cifar-cropped.")
        return Options(**values)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def with_full_paths(given: dict[str, str]) -> dict[str, str]:
    """So that a run can resume from another working directory."""
    texts = dict(given)
    folder = texts.pop("layer_path", "")
    if folder and not texts.keys() & {"layer_def", "layer_params"}:
        raise JobError("--layer-path is the folder of --layer-def and --layer-params. Give one.")
    for name in texts.keys() & {"layer_def", "layer_params", "data_path"}:
        texts[name] = os.path.abspath(
            os.path.join("" if name == "data_path" else folder, texts[name])
        )
    return texts
