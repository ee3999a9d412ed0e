"""The 1,000 classes of ImageNet's challenge. NOTICE has their credit."""

from importlib import resources


def imagenet_classes() -> list[tuple[str, str]]:
    """Each one's WordNet id and first name, in the order of a classifier's outputs."""
    lines = resources.files(__name__).joinpath("classes.txt").read_text("utf-8").splitlines()
    return [(line[:9], line[10:]) for line in lines]
