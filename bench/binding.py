"""The C API through ctypes, as far as the benchmarks and tests need it."""

import ctypes
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.paths import LIBRARY

Array = NDArray[Any]
DTYPES = [np.dtype(name) for name in ("float32", "float16", "int64", "int32", "uint8", "bool")]
HOST, DEVICE = 0, 1
PIXELS_INPUT, TENSOR_INPUT = 1, 2
OVER_BUDGET, OUT_OF_MEMORY = 6, 7
POOL_FIGURES = (
    "budget",
    "held",
    "peak_held",
    "weight",
    "scratch",
    "edge",
    "slack",
    "idle",
    "outside",
    "pinned",
    "host_budget",
    "host",
    "host_pinned",
    "driver_objects",
)


class Error(ctypes.Structure):
    _fields_ = (("status", c_int), ("message", ctypes.c_char * 1020))


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("device", c_char_p),
        ("name", c_char_p),
        ("precision", c_char_p),
    )


class PipelineOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("device", c_char_p))


class PoolOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("budget", c_uint64),
        ("host_budget", c_uint64),
        ("idle_seconds", c_double),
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
        ("reserved", c_int),
        ("stream", c_void_p),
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


library.pipeline_result_json.restype = c_char_p


class TarnError(Exception):
    def __init__(self, error: Error) -> None:
        super().__init__(error.message.decode(errors="replace"))
        self.status = error.status


def check(function: str, *arguments: object) -> None:
    """Calls a function whose last parameter is `error`."""
    error = Error()
    if getattr(library, function)(*arguments, byref(error)):
        raise TarnError(error)


def call(function: str, *arguments: object) -> c_void_p:
    """Calls a function whose last two parameters are `out` and `error`."""
    out = c_void_p()
    check(function, *arguments, byref(out))
    return out


def take_json(result: c_void_p) -> Any:
    outputs = json.loads(library.pipeline_result_json(result))
    library.pipeline_result_release(result)
    return outputs


def pool_stats(device: str) -> dict[str, int]:
    stats = (c_uint64 * (1 + len(POOL_FIGURES)))()
    stats[0] = ctypes.sizeof(stats)
    check("pipeline_pool_stats", device.encode(), stats)
    return dict(zip(POOL_FIGURES, stats[1:], strict=True))


def configure_pool(device: str, budget: int = 0, host_budget: int = 0) -> None:
    options = PoolOptions(ctypes.sizeof(PoolOptions), budget, host_budget)
    check("pipeline_pool_configure", device.encode(), byref(options))


def trim_pool(device: str) -> None:
    check("pipeline_pool_trim", device.encode())


def shut_down(release_context: bool) -> None:
    check("pipeline_shutdown", (c_uint64 * 2)(16, release_context))


def pixels_input(rgb: Array) -> Input:
    """Borrows the array, which may be a crop of a larger one."""
    height, width, _ = rgb.shape
    span = (height - 1) * rgb.strides[0] + width * 3
    return Input(
        ctypes.sizeof(Input),
        None,
        PIXELS_INPUT,
        HOST,
        rgb.ctypes.data,
        span,
        width,
        height,
        rgb.strides[0],
    )


def tensor_input(
    name: str, address: int, dtype: np.dtype[Any], shape: Sequence[int], memory: int
) -> Input:
    size = int(np.prod(shape)) * dtype.itemsize
    given = Input(ctypes.sizeof(Input), name.encode(), TENSOR_INPUT, memory, address, size)
    given.dtype = DTYPES.index(dtype)
    given.rank = len(shape)
    given.shape = (c_int64 * len(shape))(*shape)
    return given


def request_for(inputs: Sequence[Input], output_memory: int, stream: int | None = None) -> Request:
    return Request(
        ctypes.sizeof(Request),
        (Input * len(inputs))(*inputs),
        len(inputs),
        output_memory,
        0,
        stream,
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
        return self.run_request(request_for(inputs, HOST))

    def run_request(self, request: Request) -> list[Array]:
        result = call("pipeline_session_run", self.handle, byref(request))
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


class Pipeline:
    def __init__(self, handle: c_void_p) -> None:
        self.handle = handle

    def run(self, given: Input) -> Any:
        return take_json(call("pipeline_run", self.handle, byref(request_for([given], HOST))))

    def swap(self, model: str, path: Path) -> None:
        check("pipeline_swap_model", self.handle, model.encode(), bytes(path), None)

    def accounts(self) -> Any:
        return take_json(call("pipeline_accounts", self.handle))


@contextmanager
def load_pipeline(path: Path, device: str) -> Iterator[Pipeline]:
    options = PipelineOptions(ctypes.sizeof(PipelineOptions), device.encode())
    handle = call("pipeline_load", bytes(path), byref(options))
    try:
        yield Pipeline(handle)
    finally:
        library.pipeline_release(handle)


def relative_error(got: Array, expected: Array) -> float:
    """In the L2 norm."""
    reference = expected.astype(np.float64)
    return float(np.linalg.norm(got - reference) / max(float(np.linalg.norm(reference)), 1e-30))
