"""Moves values between a pipeline_call_t and Python. Arrays are copied both ways, so a step may
keep or change those that it is given and those that it returns."""

from collections.abc import Mapping, Sequence
from ctypes import byref, c_double, c_int64, c_size_t, c_void_p
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _dlpack, _structs
from ._hooks import this_thread
from ._library import library

# A port holds one of _structs.PORT_KINDS, or tensors of one type.
PortType = str | np.dtype[Any]
Given = TypeVar("Given")


class CallFailedError(Exception):
    """The library has failed the request, and knows why."""


def _unless_failed(given: Given) -> Given:
    if not given:
        raise CallFailedError
    return given


def _corners(boxes: NDArray[Any]) -> NDArray[Any]:
    """From left, top, right and bottom in the last axis."""
    return boxes[..., [[0, 1], [2, 1], [2, 3], [0, 3]]]


def _c_shape(shape: Sequence[int]) -> tuple[c_size_t, Any]:
    return c_size_t(len(shape)), (c_int64 * len(shape))(*shape)


def _as_points(output: str, kind: str, value: Any) -> NDArray[np.float64]:
    points = np.asarray(value, np.float64)
    if kind == "quad" and points.shape == (4,):
        points = _corners(points)
    if kind == "quad" and points.shape != (4, 2):
        raise ValueError(
            f"{output!r} takes 4 x 2 corners, or left, top, right and bottom, "
            f"but its shape is {points.shape}"
        )
    if points.size and points.shape[1:] != (2,):
        raise ValueError(f"{output!r} takes N x 2 points, but its shape is {points.shape}")
    return np.ascontiguousarray(points.reshape(-1, 2))


def _as_tensor(output: str, dtype: np.dtype[Any], value: Any) -> NDArray[Any]:
    """Floats may be rounded, but whole numbers must fit."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{output!r} takes an array of {dtype}, not of {array.dtype}")
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype, copy=False)
    if converted is not array and dtype.kind != "f" and not np.array_equal(converted, array):
        raise ValueError(f"{output!r} is {dtype}, which cannot hold these {array.dtype} values")
    return converted


class Call:
    """One item's turn in a step. Names are those of inputs, settings and outputs."""

    def __init__(self, address: int | None) -> None:
        self._as_parameter_ = c_void_p(address)

    def batch(self) -> list["Call"]:
        count = c_size_t()
        calls = _unless_failed(library.pipeline_call_batch(self, byref(count)))
        return [Call(address) for address in calls[: count.value]]

    def read(self, name: str, kind: PortType) -> Any:
        key = name.encode()
        if isinstance(kind, np.dtype) or kind == "image":
            tensor = _unless_failed(library.pipeline_call_tensor(self, key)).contents
            dtype, shape = _structs.DTYPES[tensor.dtype], tensor.shape[: tensor.rank]
            return _dlpack.array_at(None, tensor.data or 0, dtype, shape, on_device=False).copy()
        if kind == "number":
            return library.pipeline_call_number(self, key)
        if kind == "text":
            text = library.pipeline_call_text(self, key)
            _unless_failed(text is not None)
            return text.decode(errors="surrogateescape")
        count = c_size_t()
        points = _unless_failed(library.pipeline_call_points(self, key, byref(count)))
        return np.array(points[: 2 * count.value], np.float64).reshape(-1, 2)

    def write(self, name: str, kind: PortType, value: Any) -> None:
        key = name.encode()
        if isinstance(kind, np.dtype):
            array = _as_tensor(name, kind, value)
            to = _unless_failed(library.pipeline_call_new_tensor(self, key, *_c_shape(array.shape)))
            _dlpack.array_at(None, to, kind, array.shape, on_device=False)[...] = array
        elif kind == "number":
            if not hasattr(value, "__float__") or isinstance(value, str) or np.ndim(value):
                raise TypeError(f"{name!r} takes one number, not {type(value).__name__}")
            _unless_failed(library.pipeline_call_set_number(self, key, c_double(float(value))))
        elif kind == "text":
            if not isinstance(value, str):
                raise TypeError(f"{name!r} takes a str, not {type(value).__name__}")
            if "\0" in value:
                raise ValueError(f"the text for {name!r} holds a null character")
            text = value.encode(errors="surrogateescape")
            _unless_failed(library.pipeline_call_set_text(self, key, text))
        else:
            points = _as_points(name, kind, value)
            count = c_size_t(len(points))
            _unless_failed(library.pipeline_call_set_points(self, key, points.ctypes, count))

    def write_all(self, outputs: Mapping[str, PortType], answer: Any) -> None:
        """`answer` is a dict by name, the value of the only output, or a tuple in their order."""
        if answer is None:
            return
        if not isinstance(answer, Mapping):
            values = (answer,) if len(outputs) == 1 else answer
            if not isinstance(values, tuple | list) or len(values) != len(outputs):
                raise TypeError(f"the step must give a dict or a tuple of {', '.join(outputs)}")
            answer = dict(zip(outputs, values, strict=True))
        for name, value in answer.items():
            if name not in outputs:
                raise ValueError(f"there is no output {name!r}; there are {', '.join(outputs)}")
            if value is not None:
                self.write(name, outputs[name], value)

    def add_item(self) -> None:
        _unless_failed(library.pipeline_call_add_item(self))

    def example_shape(self, name: str) -> tuple[int, ...] | None:
        rank = c_size_t()
        sizes = library.pipeline_call_example_shape(self, name.encode(), byref(rank))
        return tuple(sizes[: rank.value]) if sizes else None

    def declare_shape(self, name: str, shape: Sequence[int]) -> None:
        if any(size is None or size < 0 for size in shape):
            raise ValueError(
                f"{name!r} cannot be {shape}; for a size that varies, give a usual one"
            )
        _unless_failed(library.pipeline_call_declare_shape(self, name.encode(), *_c_shape(shape)))


def locate(input: str, points: ArrayLike, *, item: int | None = None) -> NDArray[np.float64]:
    """Within a step, moves points into the request's image from the input of this name, which is an
    image or was computed from one. Before, (0, 0) is that input's top left corner and (1, 1) its
    bottom right.

    The last axis holds x and y, or a box's left, top, right and bottom, which become 4 x 2 corners.
    In a step that takes batches, `item` is the position in the batch.
    """
    if this_thread.call is None:
        raise RuntimeError("tarn.locate works only within a step, on the step's own thread")
    calls = Call(this_thread.call.value).batch()
    if item is None and len(calls) > 1:
        raise TypeError("in a step that takes batches, tarn.locate needs item=")
    moved = np.array(points, np.float64)
    if moved.shape[-1:] == (4,):
        moved = _corners(moved)
    if moved.size and moved.shape[-1:] != (2,):
        raise ValueError(f"points end in an axis of 2, and boxes in one of 4, not {moved.shape}")
    moved, count = np.ascontiguousarray(moved), c_size_t(moved.size // 2)
    _unless_failed(
        library.pipeline_call_locate(calls[item or 0], input.encode(), moved.ctypes, count)
    )
    return moved
