"""The order of training windows and of evaluation trajectories, and each rank's share of them."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, distributed

from datamodules.store import Block
from datamodules.subset import Subset
from zoo.errors import InputError

GROUP_BYTES = 256 * 2**20
GROUP_TRAJECTORIES = 256


class Windows(NamedTuple):
    """One rank's share of a training batch, in physical units."""

    frames: Tensor
    """(window, history, moving, *grid)"""
    static: Tensor
    """(window, static, *grid)"""
    target: Tensor
    """The next frames, (window, horizon, moving, *grid)."""
    weight: float
    """The factor on this share's mean loss that gives all windows of all batches equal weight."""
    extra: "Windows | None" = None
    """Further inputs, which have no target."""


def rank_and_ranks() -> tuple[int, int]:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


class TrainingBatches:
    """Every window once an epoch. The batch of a step follows from the seed and the step alone.

    An epoch shuffles the trajectories, takes them in groups small enough to read whole, and
    shuffles the windows of each group. The groups depend on the data's shape only, so held and
    streamed data give the same batches, and any number of ranks shares the same global batch.
    Trajectories of unequal length stay in their groups, so that all epochs have as many batches.
    Each batch carries one of the `extra` batches too.
    """

    def __init__(
        self,
        subset: Subset,
        *,
        history: int,
        horizon: int,
        batch_size: int,
        seed: int,
        extra: "TrainingBatches | None" = None,
    ) -> None:
        self.extra = extra
        self.subset = subset
        self.history = history
        self.length = history + horizon
        self.batch_size = batch_size
        self.seed = seed
        size = int(np.clip(GROUP_BYTES // subset.store.trajectory_bytes, 1, GROUP_TRAJECTORIES))
        self.groups = np.array_split(np.arange(len(subset)), -(-len(subset) // size))
        self.step = 0
        self.stream: Iterator[Windows] | None = None

    @cached_property
    def windows(self) -> np.ndarray:
        """How many each trajectory has."""
        return np.maximum(0, np.array(self.subset.summary.lengths) - self.length + 1)

    @cached_property
    def lengths(self) -> list[int]:
        """The batches of each group."""
        return [-(-int(self.windows[group].sum()) // self.batch_size) for group in self.groups]

    def __len__(self) -> int:
        return sum(self.lengths)

    def __iter__(self) -> Iterator[Windows]:
        """An epoch's worth of batches, from the step that was reached."""
        for _ in range(len(self)):
            self.stream = self.stream or self._batches_from(self.step)
            batch = next(self.stream)
            self.step += 1
            yield batch

    def close(self) -> None:
        """Let the read of the next group end: one that Python's exit cuts short prints errors."""
        self.stream = None

    def state_dict(self) -> dict[str, int]:
        return {"step": self.step}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.step, self.stream = state["step"], None

    def _plan_from(self, step: int) -> Iterator[tuple[list[int], list[np.ndarray]]]:
        """Without end: a group's trajectories, and the windows of each of its batches.

        A window is a row of two: its trajectory's place in the group, and its first frame.
        """
        first_epoch, skipped = divmod(step, len(self))
        for epoch in itertools.count(first_epoch):
            random = np.random.default_rng([self.seed, epoch])
            trajectories = random.permutation(len(self.subset))
            order = np.arange(len(self.groups))
            if np.ptp(self.windows):
                trajectories, order = np.arange(len(self.subset)), random.permutation(order)
            for index in order:
                group, length = trajectories[self.groups[index]], self.lengths[index]
                counts = self.windows[group]
                windows = np.argwhere(np.arange(counts.max()) < counts[:, None])
                windows = windows[random.permutation(len(windows))]
                batches = np.split(windows, np.arange(1, length) * self.batch_size)
                if skipped < length:
                    yield group.tolist(), batches[skipped:]
                skipped = max(0, skipped - length)

    def _batches_from(self, step: int) -> Iterator[Windows]:
        rank, ranks = rank_and_ranks()
        if self.batch_size < ranks:
            raise InputError(f"a batch of {self.batch_size} is too small for {ranks} ranks")
        extra = self.extra._batches_from(step) if self.extra else itertools.repeat(None)
        plan, ahead = itertools.tee(self._plan_from(step))
        blocks = self.subset.blocks(group for group, _ in ahead)
        for (_, batches), (frames, static) in zip(plan, blocks, strict=True):
            # A rank with no window in a short batch still has to join the gradient exchange.
            shares = [batch[rank::ranks] if rank < len(batch) else batch[:1] for batch in batches]
            indices = torch.from_numpy(np.concatenate(shares)).to(frames.device, non_blocking=True)
            offsets = torch.arange(self.length, device=frames.device)
            for batch, share in zip(batches, indices.split(list(map(len, shares))), strict=True):
                sample, start = share.unbind(1)
                window = frames[sample[:, None], start[:, None] + offsets]
                weight = len(batch[rank::ranks]) * ranks / self.batch_size
                past, future = window.tensor_split([self.history], dim=1)
                yield Windows(past, static[sample], future, weight, next(extra))


class EvaluationBatches:
    """Each trajectory on exactly one rank. All ranks get as many blocks, some of them empty."""

    def __init__(self, subset: Subset, *, batch_size: int) -> None:
        self.subset = subset
        self.batch_size = max(1, min(batch_size, GROUP_BYTES // subset.store.trajectory_bytes))

    def __len__(self) -> int:
        return -(-len(self.subset) // (self.batch_size * rank_and_ranks()[1]))

    def __iter__(self) -> Iterator[Block]:
        rank, ranks = rank_and_ranks()
        mine, size = range(rank, len(self.subset), ranks), self.batch_size
        return self.subset.blocks(mine[index * size :][:size] for index in range(len(self)))
