"""Takes and gives GPU memory through DLPack.

An array here is a NumPy array even when its memory is a GPU's. It then only describes the memory
and keeps its owner alive, and must never be read. So NumPy makes the capsules, with deleters in C
that are safe on any thread and after the interpreter has ended.
"""

import ctypes
import time
from collections.abc import Collection, Sequence
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p
from functools import cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ._errors import BadInputError, DeviceLostError

Array = NDArray[Any]

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
LEGACY_STREAM = 1
_HEADER_BYTES = object.__basicsize__
_TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}


class Producer(Protocol):
    def __dlpack__(self) -> Any: ...

    def __dlpack_device__(self) -> tuple[int, int]: ...


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _DeviceArray(np.ndarray[Any, np.dtype[Any]]):
    """Debuggers and tracebacks print local variables, which must not read the elements."""

    def __repr__(self) -> str:
        return f"<{self.dtype} {self.shape} on the device>"

    __str__ = __repr__


class _Memory(ctypes.Structure):
    """A buffer from some address on, longer than any array, that keeps an owner alive."""

    __slots__ = ("owner",)
    _fields_ = (("_", c_uint8 * (1 << 48)),)


def array_at(
    owner: object,
    address: int,
    dtype: np.dtype[Any],
    shape: Sequence[int],
    strides: tuple[int, ...] | None = None,
    on_device: bool = True,
) -> Array:
    # A negative stride reaches before the first element, and the buffer must hold that too.
    before = 0
    if strides:
        before = sum(max(-step * (size - 1), 0) for step, size in zip(strides, shape, strict=True))
    memory: Any = _Memory.from_address(address - before)  # NumPy's types name few kinds of buffer.
    memory.owner = owner
    return (_DeviceArray if on_device else np.ndarray)(shape, dtype, memory, before, strides)


def address_of(array: Array) -> int:
    """The same as `array.ctypes.data`, which takes a tenth of a small model's run. NumPy's ABI has
    the address right after the object's header."""
    return c_size_t.from_address(id(array) + _HEADER_BYTES).value


def borrow(producer: Any, stream: int) -> Array:
    """The producer puts its pending work before anything later on `stream`. The capsule is left
    unconsumed, so it gives the memory back when the array goes."""
    capsule = producer.__dlpack__(stream=stream)
    tensor = _capsule_pointer(capsule, b"dltensor").contents
    name = f"{_TYPE_NAMES.get(tensor.code, 'other')}{tensor.bits}".replace("bool8", "bool")
    if name not in np.sctypeDict or np.dtype(name).kind not in "biufc" or tensor.lanes != 1:
        raise BadInputError(f"its type, {name}, is not one that Tarn takes")
    dtype = np.dtype(name)
    strides = None
    if tensor.strides:
        strides = tuple(stride * dtype.itemsize for stride in tensor.strides[: tensor.ndim])
    address = (tensor.data or 0) + tensor.byte_offset
    return array_at(capsule, address, dtype, tensor.shape[: tensor.ndim], strides)


def lend(array: Array, device: tuple[int, int]) -> Any:
    capsule = array.__dlpack__()
    tensor = _capsule_pointer(capsule, b"dltensor").contents
    tensor.device_type, tensor.device_id = device
    return capsule


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def wait_for_streams(gpu: int, streams: Collection[int]) -> None:
    """Any stream but the default one may have been destroyed by now, so for those this waits for
    the whole GPU, as cudaFree does. The driver refuses that while a graph is being captured."""
    being_captured = 900
    cuda = _driver()
    device, context = ctypes.c_int(), c_void_p()
    status = cuda.cuDeviceGet(byref(device), gpu)
    status = status or cuda.cuDevicePrimaryCtxRetain(byref(context), device)
    if not status:
        cuda.cuCtxPushCurrent_v2(context)
        if set(streams) == {LEGACY_STREAM}:
            status = cuda.cuStreamSynchronize(c_void_p(LEGACY_STREAM))
        else:
            deadline = time.monotonic() + 5
            while (status := cuda.cuCtxSynchronize()) == being_captured:
                if time.monotonic() > deadline:
                    break
                time.sleep(0.001)
        cuda.cuCtxPopCurrent_v2(byref(context))
        cuda.cuDevicePrimaryCtxRelease_v2(device)
    if status:
        raise DeviceLostError(f"cannot wait for the users of an output: CUDA error {status}")
