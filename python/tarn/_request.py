"""Turns Python's values into a pipeline_request_t."""

import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_char_p, c_int64
from functools import lru_cache
from typing import Any

import numpy as np

from . import _dlpack, _structs
from ._dlpack import Array
from ._document import Document, FileLike, Page
from ._errors import BadInputError
from ._library import StrPath, c_text
from ._options import Priority, c_priority
from ._pixels import Pixels, TensorLike, is_packed, pixels_input
from ._result import gpu_of

_FILE_LIMIT = 1 << 30
_PIECE_BYTES = 1 << 16
_NUMPY_VALUE = np.ndarray | np.generic


ImageLike = FileLike | Page | Pixels | TensorLike
InputLike = ImageLike | Sequence[Sequence[Any]]


def _plain(value: object) -> object:
    if isinstance(value, _NUMPY_VALUE):
        return value.tolist()
    raise BadInputError(f"a setting cannot be a {type(value).__name__}")


def _read_file(path: StrPath) -> bytes:
    """A read reserves all that it asks for, so this asks for the file's size. A pipe has none, and
    a file may be growing, so anything more is read in pieces."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            pieces = [file.read(size)] if size <= _FILE_LIMIT else []
            while size <= _FILE_LIMIT and (piece := file.read(_PIECE_BYTES)):
                pieces.append(piece)
                size += len(piece)
    except OSError as error:
        raise BadInputError(f"cannot read {os.fspath(path)!r}: {error.strerror}") from error
    if size > _FILE_LIMIT:
        raise BadInputError(f"{os.fspath(path)!r} is over the limit of 1 GiB")
    return b"".join(pieces)


def _box_rows(value: Any) -> Array:
    try:
        return np.asarray(value, np.float32)
    except (TypeError, ValueError) as error:
        raise BadInputError(f"boxes must be rows of numbers on the host: {error}") from error


@lru_cache(maxsize=256)
def _tensor_form(
    name: str, dtype: np.dtype[Any], shape: tuple[int, ...], memory: int
) -> _structs.Input:
    """All of a tensor's input but its address. Requests copy it, and leave it as it is."""
    if dtype not in _structs.DTYPES:
        names = ", ".join(map(str, _structs.DTYPES))
        raise BadInputError(f"its type is {dtype}, and Tarn takes {names}")
    return _structs.Input(
        name=c_text(name),
        kind=_structs.TENSOR,
        memory=memory,
        bytes=math.prod(shape) * dtype.itemsize,
        dtype=_structs.DTYPES.index(dtype),
        rank=len(shape),
        shape=(c_int64 * len(shape))(*shape),
    )


class Request:
    """Keeps alive all that its struct points to."""

    def __init__(
        self,
        device: str,
        on_device: bool,
        stream: int | None,
        timeout: float | None = None,
        priority: Priority | None = None,
        arrays: bool = False,
    ) -> None:
        self._struct = struct = _structs.Request()
        if priority is not None:
            struct.priority = c_priority(priority, BadInputError)
        if arrays:
            struct.tensors_by_reference = True
        if timeout is not None:
            struct.timeout_seconds = timeout or 1e-9  # In C, 0 is no limit.
        if stream is not None:
            # PyTorch and CuPy call the default stream 0, which DLPack and the C API do not take.
            struct.stream = stream or _dlpack.LEGACY_STREAM
        if on_device:
            struct.output_memory = _structs.DEVICE
        self._device = device
        self._inputs: list[_structs.Input] = []
        self._borrowed: list[object] = []

    def add(self, name: str, value: Any, kind: str = "tensor") -> None:
        try:
            if kind == "image":
                given = self._image(value)
                given.name = c_text(name)
            else:
                given = self._tensor(name, _box_rows(value) if kind == "boxes" else value)
        except BadInputError as error:
            raise BadInputError(f"input {name!r}: {error}") from error.__cause__
        self._inputs.append(given)

    def override(self, settings: Mapping[str, object]) -> None:
        overrides = (_structs.Override * len(settings))()
        for i, (name, value) in enumerate(settings.items()):
            text = json.dumps(value, ensure_ascii=False, default=_plain)
            overrides[i] = _structs.Override(name=c_text(name), value=text.encode())
        self._struct.overrides, self._struct.override_count = overrides, len(overrides)

    def choose(self, outputs: Sequence[str]) -> None:
        if isinstance(outputs, str) or not outputs:
            raise BadInputError(f"outputs must be a list of one name or more, not {outputs!r}")
        self._struct.outputs = (c_char_p * len(outputs))(*map(c_text, outputs))
        self._struct.output_count = len(outputs)

    def struct(self) -> _structs.Request:
        self._struct.input_count = count = len(self._inputs)
        self._struct.inputs = (_structs.Input * count)(*self._inputs)
        return self._struct

    def _tensor(self, name: str, value: Any) -> _structs.Input:
        array, memory = self._array(value, is_packed)
        form = _tensor_form(name, array.dtype, array.shape, memory)
        self._borrowed += array, form
        given = _structs.Input.from_buffer_copy(form)
        given.data = _dlpack.address_of(array)
        return given

    def _image(self, value: Any) -> _structs.Input:
        if isinstance(value, str | os.PathLike):
            value = _read_file(value)
        if isinstance(value, bytes | bytearray | memoryview):
            data = np.frombuffer(bytes(value), np.uint8)
            self._borrowed.append(data)
            address = _dlpack.address_of(data)
            return _structs.Input(kind=_structs.ENCODED, data=address, bytes=data.nbytes)
        if isinstance(value, Document):
            raise BadInputError("it is a Document; pass its pages, one to a request")
        if isinstance(value, Page):
            value = value.pixels()
        pixels = value if isinstance(value, Pixels) else Pixels(value, "rgb")
        return pixels_input(pixels, self._borrow)

    def _borrow(self, value: Any, is_usable: Callable[[Array], bool]) -> tuple[Array, int]:
        array, memory = self._array(value, is_usable)
        self._borrowed.append(array)
        return array, memory

    def _array(self, value: Any, is_usable: Callable[[Array], bool]) -> tuple[Array, int]:
        """The value's memory if its layout is usable, else a packed copy; and where that lies."""
        if isinstance(value, _NUMPY_VALUE):
            array = np.asarray(value)
        elif not hasattr(value, "__dlpack__"):
            raise BadInputError(f"it is a {type(value).__name__}, not a NumPy or DLPack array")
        else:
            try:
                if value.__dlpack_device__()[0] not in (_dlpack.CPU, _dlpack.CUDA_HOST):
                    return self._gpu_array(value, is_usable), _structs.DEVICE
                array = np.from_dlpack(value)
            except (BufferError, RuntimeError) as error:
                raise BadInputError(f"it cannot be taken through DLPack: {error}") from error
        if not is_usable(array):
            array = array.astype(array.dtype.newbyteorder("="), order="C")
        return array, _structs.HOST

    def _gpu_array(self, value: Any, is_usable: Callable[[Array], bool]) -> Array:
        kind, gpu = value.__dlpack_device__()
        if kind not in (_dlpack.CUDA, _dlpack.CUDA_MANAGED):
            raise BadInputError(f"it is on a DLPack device of type {kind}, which is not CUDA's")
        if gpu != gpu_of(self._device):
            raise BadInputError(f"it is on cuda:{gpu}, but this runs on {self._device}")
        self._struct.stream = stream = self._struct.stream or _dlpack.LEGACY_STREAM
        array = _dlpack.borrow(value, stream)
        # DLPack cannot ask for a layout. These are PyTorch's and CuPy's ways to pack an array.
        pack = getattr(value, "contiguous", None) or getattr(value, "copy", None)
        if pack and not is_usable(array):
            array = _dlpack.borrow(pack(), stream)
        if not is_usable(array):
            raise BadInputError("it is on the GPU and is not contiguous; pass a contiguous copy")
        return array
