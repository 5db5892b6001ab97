"""Loads libtarn, and calls it. ctypes releases the GIL for each call."""

import ctypes
import os
from ctypes import POINTER, byref, c_char_p, c_double, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from . import _structs
from ._errors import BY_STATUS, BadInputError, TarnError
from ._lifetime import Reference, gate
from ._log import call_and_log

StrPath = str | os.PathLike[str]

# A wheel has lib/ and share/ inside the package, and a build has them beside python/.
_PACKAGE = Path(__file__).resolve().parent
_HOME = _PACKAGE if (_PACKAGE / "lib").exists() else _PACKAGE.parents[1]
CONFIGS = _HOME / "share/tarn"
library = ctypes.CDLL(os.path.realpath(os.environ.get("TARN_LIBRARY", _HOME / "lib/libtarn.so.0")))

# The rest return a status or nothing, and are given only pointers.
for _name, (_returns, *_takes) in dict[str, list[Any]](
    pipeline_version=[c_char_p],
    pipeline_document_page_count=[c_size_t, c_void_p],
    pipeline_result_json=[c_char_p, c_void_p],
    pipeline_result_tensor=[POINTER(_structs.Tensor), c_void_p, c_size_t],
    pipeline_result_details=[c_void_p, c_void_p],
    pipeline_result_count=[c_size_t, c_void_p],
    pipeline_result_item=[c_void_p, c_void_p, c_size_t],
    pipeline_result_field=[c_void_p, c_void_p, c_char_p],
    pipeline_result_field_name=[c_char_p, c_void_p, c_size_t],
    pipeline_result_number=[c_double, c_void_p],
    pipeline_result_text=[c_char_p, c_void_p],
).items():
    getattr(library, _name).restype = _returns
    getattr(library, _name).argtypes = _takes


def check(function: Any, *arguments: object) -> None:
    """Calls a function whose last parameter is `error`, and raises what it reports."""
    error = _structs.Error()
    with gate:
        status = call_and_log(function, *arguments, byref(error))
    if status:
        raise BY_STATUS.get(status, TarnError)(error.message.decode(errors="replace"))


def create(
    function: Any, *arguments: object, release: Any = None, borrowed: object = None
) -> Reference:
    """Calls a function whose last two parameters are `out` and `error`. `out` is a result, unless
    `release` names the function that releases it."""
    out = Reference(release or library.pipeline_result_release, borrowed)
    check(function, *arguments, byref(out.address))
    return out


def c_text(text: StrPath | None) -> bytes | None:
    if text is None:
        return None
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise BadInputError(f"{text!r} holds a null character")
    return encoded
