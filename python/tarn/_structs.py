"""The types of <tarn/pipeline.h>."""

import ctypes
from collections.abc import Sequence
from ctypes import (
    POINTER,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any, ClassVar

import numpy as np

ENCODED, PIXELS, TENSOR = range(3)
HOST, DEVICE = range(2)
PRIORITIES = (None, "low", "normal", "high")
PIXEL_FORMATS = ["rgb", "bgr", "rgbx", "bgrx", "gray", "nv12_bt601", "nv12_bt709"]
PIXEL_FORMATS += ["i420_bt601", "i420_bt709"]
PORT_KINDS = {"number": 1, "text": 2, "quad": 3, "image": 4, "points": 6}
PORT_TENSOR = 5
DTYPES = [np.dtype(name) for name in ("float32", "float16", "int64", "int32", "uint8", "bool")]
DTYPES += [np.dtype(name) for name in ("int8", "int16", "float64", "uint16")]


class Error(ctypes.Structure):
    _fields_ = (("status", c_int), ("message", ctypes.c_char * 1020))


class Sized(ctypes.Structure):
    """Subclasses give the members that follow `size`."""

    _fields_: ClassVar[Sequence[Any]] = (("size", c_size_t),)

    def __init__(self, **members: object) -> None:
        self.size = ctypes.sizeof(self)
        for name, value in members.items():
            setattr(self, name, value)

    def members(self) -> dict[str, Any]:
        """All but `size`, by name."""
        return {name: getattr(self, name) for name, _ in self._fields_}


class Input(Sized):
    _fields_ = (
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
        ("page", c_size_t),
        ("dpi", c_double),
        ("chroma", c_void_p),
        ("chroma_v", c_void_p),
        ("chroma_bytes", c_size_t),
        ("chroma_stride", c_size_t),
    )


class DocumentOptions(Sized):
    _fields_ = (("allow_pdf", c_uint64), ("dpi", c_double))


class Override(Sized):
    _fields_ = (("name", c_char_p), ("value", c_char_p))


class Request(Sized):
    _fields_ = (
        ("inputs", POINTER(Input)),
        ("input_count", c_size_t),
        ("output_memory", c_int),
        ("reserved", c_int),
        ("stream", c_void_p),
        ("overrides", POINTER(Override)),
        ("override_count", c_size_t),
        ("outputs", POINTER(c_char_p)),
        ("output_count", c_size_t),
        ("timeout_seconds", c_double),
        ("priority", c_int),
        ("tensors_by_reference", c_uint32),
        ("sequence", c_char_p),
        ("starts_sequence", c_uint32),
        ("ends_sequence", c_uint32),
    )


class Tensor(Sized):
    _fields_ = (
        ("name", c_char_p),
        ("dtype", c_int),
        ("memory", c_int),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
        ("data", c_void_p),
        ("bytes", c_size_t),
    )


class Options(Sized):
    _fields_ = (
        ("device", c_char_p),
        ("model_folder", c_char_p),
        ("queue_size", c_size_t),
        ("threads", c_size_t),
        ("allow_pdf", c_uint64),
        ("name", c_char_p),
        ("priority", c_int),
        ("refuse_late", c_uint32),
        ("precision", c_char_p),
        ("lazy", c_uint64),
    )


class SwapOptions(Sized):
    _fields_ = (("classes_path", c_char_p), ("gallery_path", c_char_p), ("ids_path", c_char_p))


class Port(Sized):
    _fields_ = (("name", c_char_p), ("kind", c_int), ("dtype", c_int))


class Setting(Sized):
    _fields_ = (
        ("name", c_char_p),
        ("kind", c_int),
        ("required", c_uint32),
        ("default_number", c_double),
        ("low", c_double),
        ("high", c_double),
        ("default_text", c_char_p),
    )


class Step(Sized):
    _fields_ = (
        ("name", c_char_p),
        ("inputs", POINTER(Port)),
        ("input_count", c_size_t),
        ("outputs", POINTER(Port)),
        ("output_count", c_size_t),
        ("settings", POINTER(Setting)),
        ("setting_count", c_size_t),
        ("makes_set", c_uint64),
        ("run", c_void_p),
        ("run_cuda", c_void_p),
        ("context", c_void_p),
        ("create", c_void_p),
        ("destroy", c_void_p),
        ("declare_shapes", c_void_p),
        ("max_batch", c_size_t),
        ("replaces", c_uint64),
    )


class SessionOptions(Sized):
    _fields_ = (
        ("device", c_char_p),
        ("name", c_char_p),
        ("precision", c_char_p),
        ("graphs", c_char_p),
        ("quota_bytes", c_uint64),
        ("pinned", c_uint32),
        ("lazy", c_uint32),
        ("batching", c_uint32),
        ("batch_max_rows", c_uint32),
        ("batch_wait_seconds", c_double),
        ("queue_size", c_size_t),
        ("threads", c_size_t),
        ("priority", c_int),
        ("refuse_late", c_uint32),
    )


class ModelStats(Sized):
    _fields_ = (
        ("weight_bytes", c_uint64),
        ("scratch_bytes", c_uint64),
        ("peak_bytes", c_uint64),
        ("quota_bytes", c_uint64),
        ("host_bytes", c_uint64),
        ("runs", c_uint64),
        ("loads", c_uint64),
        ("file_loads", c_uint64),
        ("prefetches", c_uint64),
        ("evictions", c_uint64),
        ("graphs_built", c_uint64),
        ("wait_seconds", c_double),
        ("resident", c_uint32),
        ("pinned", c_uint32),
        ("rows", c_uint64),
        ("batched_requests", c_uint64),
        ("hits", c_uint64),
        ("misses", c_uint64),
        ("plan_bytes", c_uint64),
    )


class PoolOptions(Sized):
    _fields_ = (
        ("budget_bytes", c_uint64),
        ("host_budget_bytes", c_uint64),
        ("idle_seconds", c_double),
        ("decode_budget_bytes", c_uint64),
        ("max_image_pixels", c_uint64),
    )


POOL_FIGURES = (
    "budget_bytes",
    "held_bytes",
    "peak_held_bytes",
    "weight_bytes",
    "scratch_bytes",
    "edge_bytes",
    "slack_bytes",
    "idle_bytes",
    "outside_bytes",
    "pinned_bytes",
    "host_budget_bytes",
    "host_bytes",
    "host_pinned_bytes",
    "driver_objects",
    "host_staging_bytes",
    "host_plan_bytes",
    "device_bytes",
    "decode_budget_bytes",
    "decode_bytes",
)


class PoolStats(Sized):
    _fields_ = tuple((name, c_uint64) for name in POOL_FIGURES)


class ShutdownOptions(Sized):
    _fields_ = (("release_context", c_uint64),)
