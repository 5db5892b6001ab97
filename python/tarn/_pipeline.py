"""A YAML graph of models and steps."""

from ctypes import byref
from typing import Any

from . import _structs
from ._interrupts import drops_locals
from ._library import StrPath, c_text, check, create, library
from ._options import Priority, c_priority
from ._runner import Inputs, Runner
from ._sequence import Sequence


class Pipeline(Runner):
    """A checked config with its models loaded and warm.

    A relative model path is looked for beside the YAML file, then in `model_folder`, whose default
    is $TARN_MODELS, else tarn/models in the user's cache. An input may be a PDF only with
    `allow_pdf`.

    `name`, `priority`, `refuse_late`, `precision` and `lazy`, if set, stand over the config's keys
    of those names.
    """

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
        self.device = description["device"]
        self._inputs = Inputs(description["inputs"])

    def sequence(self) -> Sequence:
        """A new sequence, such as one camera's frames, whose requests share state."""
        return Sequence(self)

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
