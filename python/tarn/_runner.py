"""What a pipeline and its sequences have in common: running a request."""

from collections.abc import Mapping, Sequence
from ctypes import byref
from dataclasses import dataclass
from typing import Any, ClassVar

from . import _structs
from ._errors import BadInputError
from ._handle import Handle
from ._interrupts import drops_locals
from ._library import create, library
from ._lifetime import Reference
from ._options import Priority
from ._request import InputLike, Request
from ._result import Result


class Outputs(dict[str, Any]):
    """A request's outputs, as in the JSON of `tarn run`.

    In `details`, "models" gives the SHA-256 of each model that answered, "cut_short" lists the
    steps whose limit dropped items, and "milliseconds" gives each step's time.
    """

    details: dict[str, Any]


@dataclass
class Inputs:
    """A pipeline's copies share one, so that each sees a reload by another."""

    # None from the start of a reload until one succeeds, since an interrupt may come before or
    # after the change.
    declared: dict[str, Any] | None


def _type_of(name: str, declared: dict[str, Any]) -> str:
    if name not in declared:
        names = ", ".join(map(repr, declared))
        raise BadInputError(f"there is no input named {name!r}; the inputs are {names}")
    return str(declared[name]["type"])


class Runner(Handle):
    """Holds a pipeline of the library's, and sends it requests."""

    _shared: ClassVar[tuple[str, ...]] = (*Handle._shared, "_inputs")
    device: str
    _inputs: Inputs

    @drops_locals
    def run(
        self,
        inputs: Mapping[str, InputLike] | None = None,
        /,
        *,
        overrides: Mapping[str, object] | None = None,
        outputs: Sequence[str] | None = None,
        on_device: bool = False,
        stream: int | None = None,
        timeout: float | None = None,
        priority: Priority | None = None,
        arrays: bool | None = None,
        **named: InputLike,
    ) -> Outputs:
        """Takes inputs as keywords, or in a mapping where a name cannot be one.

        An image is the path or the bytes of a file of one page, a Page of a Document, or an array
        of pixels. `overrides` changes settings for this request, as in {"lines.threshold": 0.4}.
        With `outputs`, only those are computed. Tensors come as nested lists, or with `arrays` as
        NumPy arrays. With `on_device`, tensors and pixels come as DeviceTensors. The request comes
        after the work that makes its GPU inputs, and after what is on the CUDA stream `stream`.
        After `timeout` seconds it raises TimedOutError, once the step under way has ended.
        `priority` stands over the pipeline's.
        """
        declared = self._inputs.declared or self._report(library.pipeline_describe)["inputs"]
        if not isinstance(inputs, Mapping | None):
            raise TypeError(f"give inputs by name, as in run({next(iter(declared))}=...)")
        options: dict[str, Any] = {"timeout": timeout, "priority": priority, "arrays": arrays}
        options = {name: value for name, value in options.items() if value is not None}
        # A keyword that names both an option and an input is the input, unless the mapping has it.
        for name in (options.keys() & declared.keys()).difference(inputs or {}):
            named[name] = options.pop(name)
        request = Request(self.device, on_device, stream, **options)
        for name, value in [*(inputs or {}).items(), *named.items()]:
            request.add(name, value, _type_of(name, declared))
        request.override(overrides or {})
        if outputs is not None:
            request.choose(outputs)
        result = Result(self._send(request.struct()), self.device)
        answer = Outputs(result.outputs())
        answer.details = result.details()
        return answer

    def _send(self, request: _structs.Request) -> Reference:
        return create(library.pipeline_run, self._held(), byref(request))

    @drops_locals
    def _report(self, function: Any) -> Any:
        return Result(create(function, self._held())).outputs()
