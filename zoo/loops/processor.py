"""The processors that the loops are compiled for, and a CPU's threads."""

import ctypes
import functools
import os
import sys
from typing import Any

import torch

#: The lowest compute capability, which is that of CUDA 13.
OLDEST_GPU = 7, 5


@functools.cache
def is_supported() -> bool:
    """Whether the loops are known to be right and fast here: on Linux, with AVX2 or AVX-512.

    Without torch's OpenMP they would have one thread, and the torch code all of them.
    """
    return sys.platform == "linux" and _capability() in ("AVX2", "AVX512") and bool(openmp())


def is_gpu(x: torch.Tensor) -> bool:
    """Whether `x` lies on a GPU that runs loops: one of NVIDIA's, under Linux.

    The user must ask for them, since they have been tested without a GPU only.
    """
    return x.is_cuda and os.environ.get("FIELDZOO_GPU_LOOPS") == "1" and _serves(x.get_device())


@functools.cache
def has_avx512() -> bool:
    """Matrix products need its masks and its 32 registers."""
    return _capability() == "AVX512"


@functools.cache
def has(instructions: str) -> bool:
    """Whether the loops may use an instruction set, by LLVM's name for it."""
    return f"+{instructions}" in _features().split(",")


@functools.cache
def openmp() -> Any:
    """How torch's OpenMP starts a team, if it can be found. A second pool would compete with it."""
    parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    if parallel:
        parallel.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint
        parallel.restype = None
    return parallel


def machine() -> Any:
    """A new one each time, since an engine takes it over."""
    from llvmlite import binding  # type: ignore[import-untyped]

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(binding.get_host_cpu_name(), _features(), jit=True)


@functools.cache
def _serves(device: int) -> bool:
    nvidia = sys.platform == "linux" and torch.version.cuda is not None
    return nvidia and torch.cuda.get_device_capability(device) >= OLDEST_GPU


def _capability() -> str:
    """What torch uses, which `ATEN_CPU_CAPABILITY` can lower."""
    return torch.backends.cpu.get_cpu_capability()


def _features() -> str:
    """As "+avx2,-avx512f,…"."""
    from llvmlite import binding

    features = binding.get_host_cpu_features().flatten()
    if has_avx512():
        return features
    return features.replace("+avx512", "-avx512").replace("+avx10", "-avx10")
