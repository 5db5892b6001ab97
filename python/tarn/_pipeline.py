"""A YAML graph of models and steps."""

from collections.abc import Mapping, Sequence
from ctypes import byref
from dataclasses import dataclass
from typing import Any

from . import _structs
from ._errors import BadInputError
from ._handle import Handle
from ._interrupts import drops_locals
from ._library import StrPath, c_text, check, create, library
from ._options import Priority, c_priority
from ._request import InputLike, Request
from ._result import Result


class Outputs(dict[str, Any]):
    """A request's outputs, as in the JSON of `tarn run`.

    In `details`, "models" gives the SHA-256 of each model that answered, "cut_short" lists the
    steps whose limit dropped items, and "milliseconds" gives each step's time.
    """

    details: dict[str, Any]


@dataclass
class _Inputs:
    """A pipeline's copies share one, so that each sees a reload by another."""

    # None from the start of a reload until one succeeds, since an interrupt may come before or
    # after the change.
    declared: dict[str, Any] | None


def _type_of(name: str, declared: dict[str, Any]) -> str:
    if name not in declared:
        names = ", ".join(map(repr, declared))
        raise BadInputError(f"there is no input named {name!r}; the inputs are {names}")
    return str(declared[name]["type"])


class Pipeline(Handle):
    """A checked config with its models loaded and warm.

    A relative model path is looked for beside the YAML file, then in `model_folder`, whose default
    is $TARN_MODELS, else tarn/models in the user's cache. An input may be a PDF only with
    `allow_pdf`.

    `name`, `priority`, `refuse_late`, `precision` and `lazy`, if set, stand over the config's keys
    of those names.
    """

    _shared = (*Handle._shared, "_inputs")

    @drops_locals
    def __init__(
        self,
        path: StrPath,
        device: str = "auto",
        *,
        model_folder: StrPath | None = None,
        allow_pdf: bool = False,
        name: str | None = None,
        priority: Priority | None = None,
        refuse_late: bool = False,
        precision: str | None = None,
        lazy: bool = False,
    ) -> None:
        options = _structs.Options(
            device=c_text(device),
            model_folder=c_text(model_folder),
            allow_pdf=bool(allow_pdf),
            name=c_text(name),
            priority=c_priority(priority),
            refuse_late=bool(refuse_late),
            precision=c_text(precision),
            lazy=bool(lazy),
        )
        self._pointer = create(
            library.pipeline_load, c_text(path), byref(options), release=library.pipeline_release
        )
        description = self.describe()
        self.device: str = description["device"]
        self._inputs = _Inputs(description["inputs"])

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
        declared = self._inputs.declared or self.describe()["inputs"]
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
        pointer = create(library.pipeline_run, self._held(), byref(request.struct()))
        result = Result(pointer, self.device)
        answer = Outputs(result.outputs())
        answer.details = result.details()
        return answer

    @drops_locals
    def swap_model(
        self,
        model: str,
        path: StrPath,
        *,
        classes: StrPath | None = None,
        gallery: StrPath | None = None,
        ids: StrPath | None = None,
    ) -> None:
        """Replaces one model while requests go on; if that fails, the old one keeps serving.
        `classes` is a file of labels or an alphabet for the steps that decode its output, and
        `gallery` and `ids` are for those that match it."""
        options = _structs.SwapOptions(
            classes_path=c_text(classes), gallery_path=c_text(gallery), ids_path=c_text(ids)
        )
        check(
            library.pipeline_swap_model, self._held(), c_text(model), c_text(path), byref(options)
        )

    @drops_locals
    def swap_gallery(self, step: str, path: StrPath, ids: StrPath | None = None) -> None:
        """Likewise for the .npy gallery of a `match` step. Its ids are in the text file `ids`, by
        default `path` with the extension ".txt"."""
        check(library.pipeline_swap_gallery, self._held(), c_text(step), c_text(path), c_text(ids))

    @drops_locals
    def reload(self, path: StrPath | None = None) -> None:
        """Likewise for the whole config and its files, from the same path or another."""
        self._inputs.declared = None
        check(library.pipeline_reload, self._held(), c_text(path))
        self._inputs.declared = self.describe()["inputs"]

    def describe(self) -> dict[str, Any]:
        """The device, and the inputs, models, steps and outputs as they were checked."""
        return dict(self._report(library.pipeline_describe))

    def accounts(self) -> dict[str, Any]:
        """The pool's figures and each model's account, as `tarn run --stats` writes them."""
        return dict(self._report(library.pipeline_accounts))

    def accounts_table(self) -> str:
        """The same, for people."""
        return str(self._report(library.pipeline_accounts_table))

    @drops_locals
    def _report(self, function: Any) -> Any:
        return Result(create(function, self._held())).outputs()
