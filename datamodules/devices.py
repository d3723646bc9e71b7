"""What this machine computes on."""

import ctypes
import os
import platform

import torch

from zoo.errors import require_range

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def count_gpus() -> int:
    """Those that work: torch also counts a card whose driver is too old for it."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def best_device() -> torch.device:
    return torch.device("cuda" if count_gpus() else "cpu")


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpu = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return str(cpu.get("cpu_name") or platform.processor() or platform.machine())


def has_bfloat16(device: torch.device) -> bool:
    """Whether it computes in bfloat16. Emulated, that is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.cpu._is_avx512_bf16_supported()


def count_devices(devices: int | None) -> int:
    """The GPUs if there are any, else this process's cores: all, or as many as asked for."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if devices is None:
        return count_gpus() or cores or 1
    require_range("the number of devices", devices, 1, count_gpus() or 1024)
    return devices


def keep_freed_memory() -> None:
    """Make glibc reuse the tensors of one step in the next, rather than fault in new pages."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 * 2**20)  # the most that it accepts
        mallopt(M_TRIM_THRESHOLD, 2**30)
