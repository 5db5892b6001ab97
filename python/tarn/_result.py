"""Turns a pipeline_result_t into Python's values."""

import json
from ctypes import c_void_p
from functools import partial
from typing import Any

import numpy as np

from . import _dlpack, _structs
from ._dlpack import Array
from ._errors import OutOfMemoryError
from ._handle import Shared
from ._interrupts import drops_locals, uninterrupted
from ._library import library
from ._lifetime import Reference

_NUMBER, _TEXT, _LIST, _RECORD = range(1, 5)


def gpu_of(device: str) -> int | None:
    """`device` is "cpu" or "cuda:N"."""
    return None if device == "cpu" else int(device.removeprefix("cuda:"))


def _release_after(gpu: int, streams: set[int], address: c_void_p) -> None:
    _dlpack.wait_for_streams(gpu, streams)
    library.pipeline_result_release(address)


def _place_tensor(tensors: list[Any], record: dict[str, Any]) -> Any:
    """A field of the user's that has this name holds a float, never an int."""
    return tensors[record["tensor"]] if type(record.get("tensor")) is int else record


def _walk(value: int | None) -> Any:
    kind = library.pipeline_result_kind(c_void_p(value))
    places = range(library.pipeline_result_count(value))
    if kind == _RECORD:
        names = [library.pipeline_result_field_name(value, i) for i in places]
        return {name.decode(): _walk(library.pipeline_result_field(value, name)) for name in names}
    if kind == _LIST:
        return [_walk(library.pipeline_result_item(value, i)) for i in places]
    if kind == _TEXT:
        return library.pipeline_result_text(value).decode()
    return library.pipeline_result_number(value) if kind == _NUMBER else None


class Result:
    """Owns the C result. The tensors that it gives out keep it alive."""

    def __init__(self, pointer: Reference, device: str = "cpu") -> None:
        self._pointer = pointer
        self.device = device
        self._consumer_streams: set[int] = set()

    def outlast(self, stream: int) -> None:
        """Has the release wait for a consumer's stream. A consumer drops a tensor as soon as its
        kernels are queued, and the pool would reuse the memory under them."""
        gpu = gpu_of(self.device)
        if gpu is not None:
            self._consumer_streams.add(stream)
            release = partial(_release_after, gpu, self._consumer_streams, self._pointer.address)
            self._pointer.when_dropped(uninterrupted(release))

    def json(self) -> bytes:
        text: bytes | None = library.pipeline_result_json(self._pointer)
        if text is None:
            raise OutOfMemoryError("out of host memory")
        return text

    def outputs(self) -> Any:
        tensors = [tensor for _, tensor in self.tensors()]
        hook = partial(_place_tensor, tensors) if tensors else None
        return json.loads(self.json(), object_hook=hook)

    def details(self) -> Any:
        return _walk(library.pipeline_result_details(self._pointer))

    def tensors(self) -> list[tuple[str, Any]]:
        found: list[tuple[str, Any]] = []
        while pointer := library.pipeline_result_tensor(self._pointer.address, len(found)):
            tensor = pointer[0]
            dtype, shape = _structs.DTYPES[tensor.dtype], tensor.shape[: tensor.rank]
            on_device = tensor.memory == _structs.DEVICE
            array = _dlpack.array_at(self, tensor.data or 0, dtype, shape, on_device=on_device)
            value = DeviceTensor(self, array) if on_device else array
            found.append((tensor.name.decode(errors="surrogateescape"), value))
        return found


class DeviceTensor(Shared):
    """An output that stayed on the device, for `torch.from_dlpack` and its kin or another request.

    Its values are complete, so any stream may read them. A request's outputs hold pool memory
    together, until the last of them, and of the tensors made from them, is dropped.
    """

    _shared = ("_result", "_array")

    def __init__(self, result: Result, array: Array) -> None:
        self._result, self._array = result, array
        self.shape: tuple[int, ...] = array.shape
        self.dtype: np.dtype[Any] = array.dtype
        self.device = result.device

    def __repr__(self) -> str:
        return f"DeviceTensor(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def __dlpack_device__(self) -> tuple[int, int]:
        gpu = gpu_of(self.device)
        return (_dlpack.CPU, 0) if gpu is None else (_dlpack.CUDA, gpu)

    @drops_locals
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The capsule is of the unversioned kind, which every consumer takes."""
        device = self.__dlpack_device__()
        if copy or dl_device not in (None, device):
            raise BufferError(f"a DeviceTensor is only lent as it is, on {self.device}")
        self._result.outlast(stream or _dlpack.LEGACY_STREAM)
        return _dlpack.lend(self._array, device)
