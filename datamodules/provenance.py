"""Which samples a model has met, recognised wherever they stand in whichever store.

A sample's marks are the digest of its values and, if it was generated, its draw. The draw still
recognises it at another length or resolution, or with another processor's rounding.
"""

from collections.abc import Mapping
from typing import Any

from datamodules.subset import Subset

LEARNED = ("train", "validation", "extra", "pretraining")


def marks(subset: Subset) -> list[set[str]]:
    made = subset.store.generator
    return [
        {digest, f"{made['dataset']}/{made['seed']}/{sample}"} if made else {digest}
        for sample, digest in zip(subset.samples, subset.summary.digests, strict=True)
    ]


def record(subsets: Mapping[Any, Subset]) -> dict[str, str]:
    """The marks of each split, as a model's card keeps them."""
    return {
        split: " ".join(mark for own in marks(subset) for mark in sorted(own))
        for split, subset in subsets.items()
    }


def recorded(card: Mapping[str, Any], *splits: str) -> set[str]:
    kept = card.get("dataset", {}).get("samples", {})
    return {mark for split in splits for mark in kept.get(split, "").split()}


def among(subset: Subset, card: Mapping[str, Any], *splits: str) -> list[int]:
    """Those samples of the subset that were in these splits of the card's model."""
    known = recorded(card, *splits)
    return [
        sample for sample, own in zip(subset.samples, marks(subset), strict=True) if own & known
    ]
