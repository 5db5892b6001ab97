"""Turns an array of pixels, or the planes of a video frame, into a pipeline_input_t."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from . import _dlpack, _structs
from ._dlpack import Array
from ._errors import BadInputError

TensorLike = Array | np.generic | _dlpack.Producer
VideoFormat = Literal["nv12_bt601", "nv12_bt709", "i420_bt601", "i420_bt709"]

# Gives a value as an array whose layout passes the test, and the memory in which it lies. The array
# stays alive until the request ends.
Borrow = Callable[[Any, Callable[[Array], bool]], tuple[Array, int]]

_INT32_MAX = 2**31 - 1


@dataclass(frozen=True)
class Pixels:
    """An image with the order of its channels. A bare array is taken as RGB; OpenCV's are BGR.

    A video frame is one array, with its rows of luma and then half as many of chroma, or a tuple of
    its planes: (Y, UV) for NV12, and (Y, U, V) for I420.
    """

    array: TensorLike | Sequence[TensorLike]
    channels: Literal["rgb", "bgr"] | VideoFormat


def is_packed(array: Array) -> bool:
    flags = array.flags
    return bool(flags.c_contiguous and flags.aligned and array.dtype.isnative)


def _has_packed_rows(array: Array) -> bool:
    """So a crop of a larger image needs no copy."""
    if array.ndim < 2 or not array.size:
        return is_packed(array)
    return is_packed(array[0]) and array[0].nbytes <= array.strides[0] <= _INT32_MAX


def _stride(array: Array) -> int:
    return int(array.strides[0] if len(array) > 1 else array[0].nbytes)


def _span(array: Array) -> int:
    return _stride(array) * (len(array) - 1) + int(array[0].nbytes)


def _input(array: Array, memory: int, form: str, height: int) -> _structs.Input:
    return _structs.Input(
        kind=_structs.PIXELS,
        memory=memory,
        data=_dlpack.address_of(array),
        bytes=_span(array),
        width=min(array.shape[1], _INT32_MAX),
        height=min(height, _INT32_MAX),
        stride=_stride(array),
        format=_structs.PIXEL_FORMATS.index(form),
    )


def _image(value: Any, channels: str, borrow: Borrow) -> _structs.Input:
    array, memory = borrow(value, _has_packed_rows)
    formats = {(): "gray", (1,): "gray", (3,): channels, (4,): channels + "x"}
    form = formats.get(array.shape[2:]) if array.ndim > 1 and array.size else None
    if not form or array.dtype != np.uint8:
        raise BadInputError(
            "an image must be uint8, height x width, with 1, 3 or 4 channels last; "
            f"this is {array.dtype} {array.shape}"
        )
    return _input(array, memory, form, len(array))


def _whole_frame(value: Any, form: str, borrow: Borrow) -> _structs.Input:
    # Each row of an I420 array holds two of chroma, so a gap after it would fall unevenly.
    array, memory = borrow(value, _has_packed_rows if form.startswith("nv12") else is_packed)
    if array.ndim != 2 or not array.size or len(array) % 3 or array.dtype != np.uint8:
        raise BadInputError(
            f"an {form[:4].upper()} frame must be uint8, (height x 3 / 2) x width, or a tuple of "
            f"its planes; this is {array.dtype} {array.shape}"
        )
    return _input(array, memory, form, len(array) // 3 * 2)


def _check_planes(luma: Array, chroma: Sequence[Array]) -> None:
    if luma.ndim != 2 or not luma.size or luma.dtype != np.uint8 or any(n % 2 for n in luma.shape):
        raise BadInputError(
            "its luma must be uint8, height x width, with even sides; "
            f"this is {luma.dtype} {luma.shape}"
        )
    rows, columns = luma.shape[0] // 2, luma.shape[1] // 2
    shapes = [(rows, 2 * columns), (rows, columns, 2)] if len(chroma) == 1 else [(rows, columns)]
    for plane in chroma:
        if plane.shape not in shapes or plane.dtype != np.uint8:
            raise BadInputError(
                f"beside luma of {luma.shape}, a plane of chroma must be uint8 "
                f"{' or '.join(map(str, shapes))}; this is {plane.dtype} {plane.shape}"
            )


def _frame_of_planes(planes: Sequence[Any], form: str, borrow: Borrow) -> _structs.Input:
    names = ["Y", "UV"] if form.startswith("nv12") else ["Y", "U", "V"]
    if len(planes) != len(names):
        raise BadInputError(
            f"an {form[:4].upper()} frame has the planes ({', '.join(names)}); "
            f"this has {len(planes)}"
        )
    (luma, *chroma), memories = zip(*(borrow(p, _has_packed_rows) for p in planes), strict=True)
    if len(set(memories)) > 1:
        raise BadInputError("its planes must all be on the host, or all on the GPU")
    _check_planes(luma, chroma)
    if _stride(chroma[0]) != _stride(chroma[-1]):  # The library takes one stride for U and V.
        chroma = [borrow(plane, is_packed)[0] for plane in planes[1:]]
    frame = _input(luma, memories[0], form, len(luma))
    frame.chroma = _dlpack.address_of(chroma[0])
    frame.chroma_v = _dlpack.address_of(chroma[1]) if len(chroma) > 1 else None
    frame.chroma_bytes = _span(chroma[0])
    frame.chroma_stride = _stride(chroma[0])
    return frame


def pixels_input(pixels: Pixels, borrow: Borrow) -> _structs.Input:
    if pixels.channels in ("rgb", "bgr"):
        return _image(pixels.array, pixels.channels, borrow)
    if pixels.channels not in get_args(VideoFormat):
        raise BadInputError(
            "its channels must be 'rgb' or 'bgr', or for video one of "
            f"{', '.join(map(repr, get_args(VideoFormat)))}, not {pixels.channels!r}"
        )
    if isinstance(pixels.array, tuple | list):
        return _frame_of_planes(pixels.array, pixels.channels, borrow)
    return _whole_frame(pixels.array, pixels.channels, borrow)
