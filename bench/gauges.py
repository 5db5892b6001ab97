"""The kernel's and the driver's own figures, and the little of the driver that tests need."""

import ctypes
import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import byref, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any

from bench.arrays import Array
from tarn import _dlpack


def process_figure(name: str) -> int:
    line = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(name)
    )
    return int(line.split()[1]) * (1024 if line.endswith("kB") else 1)


def resident_bytes() -> int:
    return process_figure("VmRSS")


def heap_bytes() -> int:
    """What malloc has handed out and not been given back."""

    class Figures(ctypes.Structure):
        _fields_ = (("values", c_size_t * 10),)

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Figures
    values = mallinfo().values
    mapped, in_arenas = values[4], values[7]
    return int(mapped + in_arenas)


def thread_names() -> list[str]:
    names = []
    for task in Path("/proc/self/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # It has ended meanwhile.
            names.append((task / "comm").read_text().strip())
    return names


def mapped_files() -> str:
    return Path("/proc/self/maps").read_text()


def open_files() -> list[str]:
    return [os.readlink(link) for link in list(Path("/proc/self/fd").iterdir()) if link.exists()]


def gpu_bytes_without_a_context() -> int:
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(query)) << 20


class GpuBlock:
    """Offers memory of GPU 0 through DLPack, and does nothing to order it with any stream."""

    def __init__(self, address: int, like: Array) -> None:
        self.array = _dlpack.array_at(None, address, like.dtype, like.shape, like.strides)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CUDA, 0

    def __dlpack__(self, stream: int | None = None) -> Any:
        return _dlpack.lend(self.array, self.__dlpack_device__())


class Driver:
    """A second user of the primary context of GPU 0."""

    def __init__(self) -> None:
        self.cuda = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)
        self.context = c_void_p()

    def call(self, name: str, *arguments: object) -> None:
        result = getattr(self.cuda, name)(*arguments)
        if result:
            raise RuntimeError(f"{name} failed with CUDA error {result}")

    def has_context(self) -> bool:
        active = c_int()
        self.call("cuDevicePrimaryCtxGetState", 0, byref(c_uint()), byref(active))
        return bool(active.value)

    def enter(self) -> None:
        if not self.context:
            self.call("cuDevicePrimaryCtxRetain", byref(self.context), 0)
        self.call("cuCtxSetCurrent", self.context)

    def used_bytes(self) -> int:
        self.enter()
        free, total = c_size_t(), c_size_t()
        self.call("cuMemGetInfo_v2", byref(free), byref(total))
        return total.value - free.value

    @contextmanager
    def stream(self) -> Iterator[c_void_p]:
        self.enter()
        stream = c_void_p()
        self.call("cuStreamCreate", byref(stream), 1)
        yield stream
        self.call("cuStreamDestroy_v2", stream)

    @contextmanager
    def all_memory_taken(self) -> Iterator[None]:
        self.enter()
        blocks = []
        for power in range(34, 20, -1):
            while not self.cuda.cuMemAlloc_v2(byref(block := c_void_p()), c_size_t(1 << power)):
                blocks.append(block)
        yield
        for block in blocks:
            self.call("cuMemFree_v2", block)

    @contextmanager
    def watching_peak(self) -> Iterator[list[int]]:
        """The list's one entry is the most that was in use, sampled every half millisecond."""
        peak = [self.used_bytes()]
        done = threading.Event()

        def watch() -> None:
            while not done.wait(0.0005):
                peak[0] = max(peak[0], self.used_bytes())

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield peak
        finally:
            done.set()
            watcher.join()
