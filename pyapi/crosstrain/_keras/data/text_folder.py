"""A folder of text files, with a subfolder for each class, as a data set."""

import codecs
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crosstrain._keras import checks
from crosstrain._keras.data.batched import check_format
from crosstrain._keras.data.folders import FileKind, datasets_from

_WHERE = "text_dataset_from_directory"


def text_dataset_from_directory(
    directory: str | os.PathLike[str],
    labels: Any = "inferred",
    label_mode: str | None = "int",
    class_names: Sequence[str] | None = None,
    batch_size: int | None = 32,
    max_length: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
    follow_links: bool = False,
    format: str = "tf",
    verbose: bool = True,
) -> Any:
    """A `data.Dataset` of (strings, labels), with one string for each .txt file.

    The files are UTF-8, or UTF-16 with a byte order mark. `max_length` cuts each to so many
    characters. The other arguments are those of `image_dataset_from_directory`.

    >>> from pathlib import Path
    >>> for name in ("bad", "good"):
    ...     Path("reviews", name).mkdir(parents=True)
    ...     _ = Path("reviews", name, "1.txt").write_text(f"a {name} film")
    >>> data = keras.utils.text_dataset_from_directory("reviews", shuffle=False)
    Found 2 files belonging to 2 classes.
    >>> print(*next(iter(data)), data.class_names)
    ['a bad film' 'a good film'] [0 1] ['bad', 'good']
    """
    check_format(_WHERE, format)
    length = None if max_length is None else checks.count(_WHERE, "max_length", max_length)
    kind = FileKind(
        _WHERE,
        "texts",
        (".txt",),
        lambda path: _text_of(path)[:length],
        lambda texts: np.array(texts, object),
        needs_decoding=False,
    )
    return datasets_from(
        kind,
        directory,
        labels=labels,
        label_mode=label_mode,
        class_names=class_names,
        batch_size=batch_size,
        shuffle=shuffle,
        seed=seed,
        validation_split=validation_split,
        subset=subset,
        follow_links=follow_links,
        verbose=verbose,
    )


def _text_of(path: str) -> str:
    content = Path(path).read_bytes()
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: expected UTF-8 text ({error}). Save it as UTF-8.") from None
    if "\0" in text:
        raise ValueError(f"{path}: expected text, got zero bytes, as in UTF-16. Save it as UTF-8.")
    return text.replace("\r\n", "\n")
