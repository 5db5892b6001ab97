"""One model, with no YAML."""

from collections.abc import Mapping
from ctypes import byref
from typing import Any, Literal, overload

from . import _structs
from ._dlpack import Array
from ._handle import Handle
from ._interrupts import drops_locals
from ._library import StrPath, c_text, check, create, library
from ._options import Priority, c_bytes, c_count, c_priority
from ._pixels import TensorLike
from ._request import Request
from ._result import DeviceTensor, Result


class Session(Handle):
    """A loaded ONNX model. It shares the weights of any other with the same content and options.

    The CPU always computes in fp32. `name` is that of its account and its NVTX range, and `graphs`
    allows CUDA graphs.

    `quota`, `pinned`, `lazy` and `batching` are as for a model in a config. `batch_max_rows` and
    `batch_wait_seconds` each turn batching on. `priority` and `refuse_late` are as for a Pipeline.
    """

    @drops_locals
    def __init__(
        self,
        path: StrPath,
        device: str = "auto",
        precision: str = "fp32",
        *,
        name: str | None = None,
        graphs: bool = True,
        quota: int | str | None = None,
        pinned: bool = False,
        lazy: bool = False,
        batching: bool = False,
        batch_max_rows: int | None = None,
        batch_wait_seconds: float = 0,
        priority: Priority | None = None,
        refuse_late: bool = False,
    ) -> None:
        options = _structs.SessionOptions(
            device=c_text(device),
            name=c_text(name),
            precision=c_text(precision),
            graphs=b"on" if graphs else b"off",
            quota_bytes=c_bytes(quota),
            pinned=bool(pinned),
            lazy=bool(lazy),
            batching=bool(batching),
            batch_max_rows=c_count("batch_max_rows", batch_max_rows, bits=32),
            batch_wait_seconds=batch_wait_seconds,
            priority=c_priority(priority),
            refuse_late=bool(refuse_late),
        )
        self._pointer = create(
            library.pipeline_session_open,
            c_text(path),
            byref(options),
            release=library.pipeline_session_release,
        )
        self.device: str = self.describe()["device"]

    @overload
    def run(
        self,
        inputs: Mapping[str, TensorLike],
        *,
        on_device: Literal[False] = False,
        stream: int | None = None,
        timeout: float | None = None,
        priority: Priority | None = None,
    ) -> dict[str, Array]: ...

    @overload
    def run(
        self,
        inputs: Mapping[str, TensorLike],
        *,
        on_device: Literal[True],
        stream: int | None = None,
        timeout: float | None = None,
        priority: Priority | None = None,
    ) -> dict[str, DeviceTensor]: ...

    @drops_locals
    def run(
        self,
        inputs: Mapping[str, TensorLike],
        *,
        on_device: bool = False,
        stream: int | None = None,
        timeout: float | None = None,
        priority: Priority | None = None,
    ) -> dict[str, Any]:
        """Returns the outputs by name, in the model's order. The request comes after the work that
        makes its GPU inputs, and after what is already on the CUDA stream `stream`."""
        request = Request(self.device, on_device, stream, timeout, priority)
        for name, value in inputs.items():
            request.add(name, value)
        pointer = create(library.pipeline_session_run, self._held(), byref(request.struct()))
        return dict(Result(pointer, self.device).tensors())

    @drops_locals
    def describe(self) -> dict[str, Any]:
        """The device, and the type and shape of each input and output, as for a Pipeline."""
        return dict(Result(create(library.pipeline_session_describe, self._held())).outputs())

    @drops_locals
    def account(self) -> dict[str, Any]:
        """The members of pipeline_model_stats_t, such as `weight_bytes`, `runs` and `resident`."""
        stats = _structs.ModelStats()
        check(library.pipeline_session_account, self._held(), byref(stats))
        return stats.members() | {"resident": bool(stats.resident), "pinned": bool(stats.pinned)}


def inspect(path: StrPath) -> dict[str, Any]:
    """A model's inputs, outputs, weights, unsupported operators and fused plan, as from
    `tarn inspect --json`. It uses no device."""
    return dict(Result(create(library.pipeline_session_inspect, c_text(path))).outputs())
