"""All that a pretrained model keeps beside its layers. It is saved with the model."""

from dataclasses import asdict, dataclass
from typing import Any

from crosstrain._pretrained.folders import COMPANIONS, VOCABULARIES
from crosstrain._pretrained.images import ImagePreprocessor
from crosstrain._pretrained.tensors import Link


@dataclass
class Card:
    source: str
    task: str
    config: dict[str, Any]  # to write back, once the labels are added
    files: dict[str, str]
    prefix: str
    links: list[Link]
    head: list[str]
    labels: list[str] | None
    preprocessor: ImagePreprocessor | None
    padding: int
    limit: int | None
    end_tokens: list[int]

    def plain(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def of_plain(cls, fields: dict[str, Any]) -> "Card":
        card = cls(**fields)
        card.links = [Link(*link) for link in fields["links"]]
        if images := fields["preprocessor"]:
            card.preprocessor = ImagePreprocessor(**{**images, "size": tuple(images["size"])})
        if strays := set(card.files) - {*COMPANIONS, *VOCABULARIES}:  # they are written by name
            raise ValueError(f"expected only a tokenizer's files in it, got {sorted(strays)}.")
        return card
