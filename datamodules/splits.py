"""Which samples train, validate and test: 8, 1 and 1 of every ten, whatever the store's size."""

from typing import Literal, get_args

import numpy as np

from zoo.errors import require_range

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
RUN = 10
FEWEST = 3


def split_samples(count: int, *, seed: int, independent: bool) -> dict[Split, list[int]]:
    """The samples of each split, in the order in which its subsets take them.

    A seeded shuffle of each run of ten samples holds two of them out, so a sample keeps its split
    when the store grows, and a sorted sweep is held out along its whole range. The first run
    draws its two from its first three, so that three samples are enough.

    Args:
        independent: Whether the samples are independent draws. If so, subsets take them in
            order, and stay the same when the store grows. If not, they take them shuffled.
    """
    require_range("split_seed", seed, 0)
    runs = -(-count // RUN)
    keys, order = np.moveaxis(np.random.default_rng(seed).random((runs, RUN, 2)), -1, 0)
    keys[0, FEWEST:] = np.inf
    ranks = keys.argsort(axis=1).argsort(axis=1).ravel()
    samples = np.arange(count) if independent else order.ravel()[:count].argsort()
    members = {"train": ranks >= 2, "validation": ranks == 1, "test": ranks == 0}
    return {split: samples[members[split][samples]].tolist() for split in SPLITS}


def fold_samples(count: int, *, seed: int, fold: int) -> dict[Split, list[int]]:
    """One split of a cross-validation. The first five hold out no sample twice, given ten."""
    require_range("split_seed", seed, 0)
    require_range("fold", fold, 0)
    held, half = max(1, count // RUN), count // 2
    order = np.roll(np.random.default_rng(seed).permutation(count), -fold * held).tolist()
    rest = order[held:half] + order[half + held :]
    train = np.random.default_rng([seed, fold]).permutation(rest).astype(int).tolist()
    return {"train": train, "validation": order[half : half + held], "test": order[:held]}


def split_in_time(count: int, *, seed: int) -> dict[Split, list[int]]:
    """Consecutive pieces of one simulation: the last tenth tests, and the one before validates."""
    require_range("split_seed", seed, 0)
    held = max(1, round(count / RUN))
    train = np.random.default_rng(seed).permutation(count - 2 * held).tolist()
    later = list(range(count - 2 * held, count))
    return {"train": train, "validation": later[:held], "test": later[held:]}


def piece_frames(frames: int, window: int) -> int:
    """The length of one simulation's pieces: ten or more of them, if each then has room to roll."""
    shortest, longest = window + 4, max(32, 4 * window)
    pieces = max(FEWEST, min(RUN, frames // shortest), -(-frames // longest))
    return frames // pieces


def samples_needed(*, train: int, validation: int, test: int) -> int:
    """A store of this many samples has at least these in its splits."""
    return RUN * max(-(-train // (RUN - 2)), validation, test)
