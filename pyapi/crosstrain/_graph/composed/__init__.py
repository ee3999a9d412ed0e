"""Ops that are composed of the primitive ones. Importing this fills the table of public ops."""

from crosstrain._graph.composed import (
    arithmetic,
    arrays,
    convolution,
    einsum,
    entropies,
    images,
    networks,
    nonlinear,
    selection,
)

__all__ = [
    "arithmetic",
    "arrays",
    "convolution",
    "einsum",
    "entropies",
    "images",
    "networks",
    "nonlinear",
    "selection",
]
