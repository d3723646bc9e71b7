"""The few calls of NVIDIA's driver that load a kernel and queue it on torch's current stream."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_size_t, c_void_p
from typing import Any

import torch

#: The keys of `cuLaunchKernel`'s last argument, which then takes all parameters in one buffer.
_END, _BUFFER, _BUFFER_SIZE = 0, 1, 2


class Kernel:
    """The function `name` of some PTX, on one device. Each of its parameters has 64 bits."""

    def __init__(self, assembly: str, name: str, device: int) -> None:
        self.device, self.context, self.function = device, c_void_p(), c_void_p()
        handle, module = ctypes.c_int(), c_void_p()
        _call("cuDeviceGet", byref(handle), device)
        _call("cuDevicePrimaryCtxRetain", byref(self.context), handle)
        self._in_context("cuModuleLoadData", byref(module), assembly.encode())
        self._in_context("cuModuleGetFunction", byref(self.function), module, name.encode())

    def launch(self, blocks: int, threads: int, words: Sequence[int]) -> None:
        buffer, size = (ctypes.c_int64 * len(words))(*words), c_size_t(8 * len(words))
        extra = (c_void_p * 5)(
            _BUFFER, ctypes.addressof(buffer), _BUFFER_SIZE, ctypes.addressof(size), _END
        )
        stream = c_void_p(torch._C._cuda_getCurrentRawStream(self.device))
        shape = blocks, 1, 1, threads, 1, 1
        self._in_context("cuLaunchKernel", self.function, *shape, 0, stream, None, extra)

    def _in_context(self, name: str, *arguments: Any) -> None:
        """Autograd's threads may have no current context, and others that of another device."""
        _call("cuCtxPushCurrent_v2", self.context)
        try:
            _call(name, *arguments)
        finally:
            _call("cuCtxPopCurrent_v2", byref(c_void_p()))


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        reason = c_char_p()
        _library().cuGetErrorString(status, byref(reason))
        raise RuntimeError(f"CUDA error in {name}: {(reason.value or b'unknown').decode()}")
