"""Some samples of a store: held on a device if they fit there, else read as they are needed."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import psutil
import torch
from torch import Tensor

from datamodules.store import Block, Store
from zoo.normalisation import Moments, Normalisation

READ_BYTES = 16 * 2**20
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
        held, start = None, 0
        for block in self._scan():
            held = held or Block(
                *(part.new_empty(len(self), *part.shape[1:], device=device) for part in block)
            )
            for whole, part in zip(held, block, strict=True):
                whole[start : start + len(part)] = part
            start += len(block.frames)
        self.held = held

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
        found, most = moments.normalisation().scale, self.summary.normalisation.scale
        return {name: min(scale, most[name]) for name, scale in found.items()}

    @property
    def longest(self) -> int:
        """The frames of the longest trajectory."""
        return max(self.summary.lengths)

    def _scan(self) -> Iterator[Block]:
        size = max(1, READ_BYTES // self.store.trajectory_bytes)
        positions = range(len(self))
        return self.blocks(positions[start : start + size] for start in positions[::size])

    def _read(self, group: Sequence[int]) -> Block:
        if len(group):
            return self.store.read([self.samples[position] for position in group])
        fields = self.store.fields
        return Block(
            torch.empty(0, self.store.frames, len(fields.moving), *fields.shape),
            torch.empty(0, len(fields.static), *fields.shape),
        )
