"""The ranks of a DDP run that neither torchrun nor SLURM started, as workers of this process.

Lightning's own ranks outlive a killed first rank, and end without a word when another dies.
"""

import functools
import os
from collections.abc import Callable
from contextlib import closing
from typing import Any

import torch
from lightning import Trainer
from torch.distributed import TCPStore

from datamodules.devices import count_gpus
from datamodules.workers import STOPPED, Ended, Job, Send, preload, spread
from zoo.errors import InputError


def lacks_ranks(trainer: Trainer) -> bool:
    cluster: Any = getattr(trainer.strategy, "cluster_environment", None)
    return trainer.world_size > 1 and not cluster.creates_processes_externally


def run_ranks(trainer: Trainer, job: Job, receive: Callable[[Any], None]) -> None:
    """Do the job on each of the Trainer's devices here. The first rank to fail ends them all."""
    cluster, count = trainer.strategy.cluster_environment, trainer.num_devices  # type: ignore[attr-defined]
    shared = {"MASTER_ADDR": cluster.main_address, "MASTER_PORT": str(cluster.main_port)}
    if trainer.num_nodes == 1:
        # A port that is free now may be taken by the time a rank has started. So, like torchrun,
        # hold the ranks' meeting place here.
        meeting = TCPStore(cluster.main_address, 0, is_master=True, wait_for_workers=False)
        shared |= {"MASTER_PORT": str(meeting.port), "TORCHELASTIC_USE_AGENT_STORE": "True"}
    threads = max(1, torch.get_num_threads() // count)
    jobs = [
        functools.partial(_as_rank, job, shared | {"LOCAL_RANK": str(rank)}, threads)
        for rank in range(count)
    ]
    preload("recipes.preloaded")
    with closing(spread(jobs, [range(count_gpus())] * count, linked=True)) as messages:
        for index, message in messages:
            if not isinstance(message, Ended):
                receive(message)
            elif message.error == STOPPED:
                raise KeyboardInterrupt
            elif message.error:
                raise InputError(f"rank {cluster.node_rank() * count + index}: {message.error}")


def _as_rank(job: Job, environment: dict[str, str], threads: int, send: Send) -> None:
    os.environ.update(environment)
    torch.set_num_threads(threads)
    job(send)
