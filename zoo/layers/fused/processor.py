"""The processor that the loops are compiled for."""

import functools
from typing import Any

from llvmlite import binding  # type: ignore[import-untyped]


@functools.cache
def features() -> str:
    """Its instruction sets, as "+avx2,-avx512f,…"."""
    try:
        return binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot read them on every system.
        return ""


def machine() -> Any:
    """A new one each time, since an engine takes it over."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(binding.get_host_cpu_name(), features(), jit=True)
