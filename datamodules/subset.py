"""Some samples of a store: held on a device if they fit there, else read as they are needed."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial

import psutil
import torch
from torch import Tensor

from datamodules.store import Block, Store
from zoo.normalisation import Moments, Normalisation

READ_BYTES = 16 * 2**20
STILL = 1e-3
"""The change of a variable that has none, over its scale. At 0 no fine-tuning could move it."""

MOST_HOST_BYTES = 4 * 2**30
"""A job's memory limit is invisible to psutil, so the host's share has a ceiling."""


@dataclass(frozen=True)
class Summary:
    """What one pass over the samples finds."""

    digests: list[str]
    """Of each sample's values."""
    normalisation: Normalisation
    mean_frame: Tensor
    """The mean over samples and time, (moving, *grid); where always masked, the variable's."""
    lengths: list[int]
    """The frames of each sample."""
    masks: Tensor | None
    """(mask, *grid), if there are any and all samples have the same."""


def free_memory(device: torch.device) -> int:
    """The bytes that one process may fill with data on a device."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] // 4
    share = min(1.0, torch.get_num_threads() / (os.cpu_count() or 1))
    return min(MOST_HOST_BYTES, int(psutil.virtual_memory().available * share / 4))


class Subset:
    """The given samples of a store, addressed by their position in `samples`."""

    def __init__(self, store: Store, samples: Sequence[int]) -> None:
        self.store = store
        self.samples = list(samples)
        self.held: Block | None = None

    def __len__(self) -> int:
        return len(self.samples)

    def hold(self, device: torch.device, memory: int | None = None) -> None:
        """Keep the samples on the device, if they take no more than `memory` bytes."""
        memory = free_memory(device) if memory is None else memory
        if self.held is not None or not 0 < len(self) * self.store.trajectory_bytes <= memory:
            return
        self.held = self._read(range(len(self)), device)

    def blocks(self, groups: Iterable[Sequence[int]]) -> Iterator[Block]:
        """A block for each group of positions. The store is read one group ahead."""
        if self.held is not None:
            for group in groups:
                yield Block(*(whole[list(group)] for whole in self.held))
            return
        with ThreadPoolExecutor(1) as reader:
            ahead = None
            for group in groups:
                current, ahead = ahead, reader.submit(self._read, group)
                if current is not None:
                    yield current.result()
            if ahead is not None:
                yield ahead.result()

    @cached_property
    def summary(self) -> Summary:
        """The same to the bit whether the samples are held or streamed."""
        fields = self.store.fields
        moving, fixed = Moments(fields.moving), Moments(fields.static)
        total = torch.zeros(len(fields.moving), *fields.shape, dtype=torch.float64)
        counts = torch.zeros_like(total)
        covered = torch.zeros(len(fields.masked), *fields.shape, dtype=torch.float64)
        digests, lengths = [], []
        for block in self._scan():
            frames, static = block.frames.cpu(), block.static.cpu()
            moving.add(frames.flatten(0, 1))
            fixed.add(static)
            own_lengths = block.lengths()
            whole = not fields.masked and min(own_lengths) == frames.shape[1]
            means = (frames.mean if whole else frames.nanmean)(1, dtype=torch.float64)
            total += means.nansum(0)
            counts += means.isfinite().sum(0)
            covered += static[:, static.shape[1] - len(covered) :].sum(0)
            for index, length in enumerate(own_lengths):
                digest = hashlib.sha256(frames[index, :length].numpy().data)
                digest.update(static[index].numpy().tobytes())
                digests.append(digest.hexdigest()[:16])
            lengths += own_lengths
        first, second = moving.normalisation(), fixed.normalisation()
        normalisation = Normalisation(first.mean | second.mean, first.scale | second.scale)
        overall = total.new_tensor(list(first.mean.values())).view(-1, *[1] * len(fields.axes))
        mean_frame = torch.where(counts > 0, total / counts, overall).float()
        shared = len(covered) > 0 and bool((covered % len(self) == 0).all())
        masks = (covered > 0).float() if shared else None
        return Summary(digests, normalisation, mean_frame, lengths, masks)

    @cached_property
    def change_scale(self) -> dict[str, float]:
        """The root mean square of each variable's change in a frame, up to its own scale."""
        moments = Moments(self.store.fields.moving)
        for block in self._scan():
            change = block.frames.cpu().diff(dim=1).flatten(0, 1)
            moments.add(torch.cat([change, -change]))
        found, most = moments.normalisation(0).scale, self.summary.normalisation.scale
        return {name: min(scale, most[name]) or STILL * most[name] for name, scale in found.items()}

    @property
    def longest(self) -> int:
        """The frames of the longest trajectory."""
        return max(self.summary.lengths)

    def _scan(self) -> Iterator[Block]:
        return self.blocks(self._pieces(range(len(self))))

    def _pieces(self, group: Sequence[int]) -> list[Sequence[int]]:
        size = max(1, READ_BYTES // self.store.trajectory_bytes)
        return [group[start : start + size] for start in range(0, len(group), size)]

    def _read(self, group: Sequence[int], device: torch.device | None = None) -> Block:
        """A piece at a time, since reading makes several copies."""
        store, fields = self.store, self.store.fields
        pieces = [[self.samples[position] for position in piece] for piece in self._pieces(group)]
        if len(pieces) == 1 and device is None:
            return store.read(pieces[0])
        empty = partial(torch.empty, dtype=torch.float32, device=device)
        block = Block(
            empty(len(group), store.frames, len(fields.moving), *fields.shape),
            empty(len(group), len(fields.static), *fields.shape),
        )
        start = 0
        for samples in pieces:
            for whole, part in zip(block, store.read(samples), strict=True):
                whole[start : start + len(samples)] = part
            start += len(samples)
        return block
