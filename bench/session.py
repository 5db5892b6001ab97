"""The part of the C API that runs one model, through ctypes."""

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.paths import LIBRARY

Array = NDArray[Any]
DTYPES = [np.dtype(name) for name in ("float32", "float16", "int64", "int32", "uint8", "bool")]
HOST, DEVICE = 0, 1
TENSOR_INPUT = 2


class Error(ctypes.Structure):
    _fields_ = (("status", c_int), ("message", ctypes.c_char * 1020))


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("device", c_char_p),
        ("name", c_char_p),
        ("precision", c_char_p),
    )


class Input(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("kind", c_int),
        ("memory", c_int),
        ("data", c_void_p),
        ("bytes", c_size_t),
        ("width", c_int),
        ("height", c_int),
        ("stride", c_size_t),
        ("format", c_int),
        ("dtype", c_int),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
    )


class Request(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("inputs", POINTER(Input)),
        ("input_count", c_size_t),
        ("output_memory", c_int),
    )


class Tensor(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("dtype", c_int),
        ("memory", c_int),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
        ("bytes", c_size_t),
    )


library = ctypes.CDLL(str(LIBRARY.resolve()))
library.pipeline_result_tensor.restype = POINTER(Tensor)


class TarnError(Exception):
    pass


def call(function: str, *arguments: object) -> c_void_p:
    """Calls a function whose last two parameters are `out` and `error`."""
    out, error = c_void_p(), Error()
    if getattr(library, function)(*arguments, byref(out), byref(error)):
        raise TarnError(error.message.decode(errors="replace"))
    return out


def tensor_input(
    name: str, address: int, dtype: np.dtype[Any], shape: Sequence[int], memory: int
) -> Input:
    size = int(np.prod(shape)) * dtype.itemsize
    given = Input(ctypes.sizeof(Input), name.encode(), TENSOR_INPUT, memory, address, size)
    given.dtype = DTYPES.index(dtype)
    given.rank = len(shape)
    given.shape = (c_int64 * len(shape))(*shape)
    return given


def request_for(inputs: Sequence[Input], output_memory: int) -> Request:
    return Request(
        ctypes.sizeof(Request), (Input * len(inputs))(*inputs), len(inputs), output_memory
    )


class Session:
    def __init__(self, handle: c_void_p) -> None:
        self.handle = handle

    def run_and_discard(self, request: Request) -> None:
        library.pipeline_result_release(call("pipeline_session_run", self.handle, byref(request)))

    def run(self, feeds: Mapping[str, Array]) -> list[Array]:
        arrays = {name: np.require(array, requirements="C") for name, array in feeds.items()}
        inputs = [
            tensor_input(name, x.ctypes.data, x.dtype, x.shape, HOST) for name, x in arrays.items()
        ]
        result = call("pipeline_session_run", self.handle, byref(request_for(inputs, HOST)))
        outputs: list[Array] = []
        while pointer := library.pipeline_result_tensor(result, c_size_t(len(outputs))):
            tensor = pointer.contents
            flat = np.frombuffer(ctypes.string_at(tensor.data, tensor.bytes), DTYPES[tensor.dtype])
            outputs.append(flat.reshape(tensor.shape[: tensor.rank]))
        library.pipeline_result_release(result)
        return outputs


@contextmanager
def open_session(path: Path, device: str, precision: str = "fp32") -> Iterator[Session]:
    options = Options(ctypes.sizeof(Options), device.encode(), None, precision.encode())
    handle = call("pipeline_session_open", bytes(path), byref(options))
    try:
        yield Session(handle)
    finally:
        library.pipeline_session_release(handle)


def relative_error(got: Array, expected: Array) -> float:
    """In the L2 norm."""
    reference = expected.astype(np.float64)
    return float(np.linalg.norm(got - reference) / max(float(np.linalg.norm(reference)), 1e-30))
