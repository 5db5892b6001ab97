"""Loads libtarn, and calls it. ctypes releases the GIL for each call."""

import ctypes
import os
from ctypes import POINTER, byref, c_bool, c_char_p, c_double, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from . import _structs
from ._errors import BY_STATUS, BadInputError, TarnError
from ._hooks import call_with_steps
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

# These are given every argument in its C type.
for _name, _returns in dict[str, Any](
    add_item=c_bool,
    batch=POINTER(c_void_p),
    declare_shape=c_bool,
    example_shape=POINTER(c_int64),
    locate=c_bool,
    new_tensor=c_void_p,
    number=c_double,
    points=POINTER(c_double),
    set_number=c_bool,
    set_points=c_bool,
    set_text=c_bool,
    state=c_void_p,
    tensor=POINTER(_structs.Tensor),
    text=c_char_p,
).items():
    getattr(library, f"pipeline_call_{_name}").restype = _returns


def check(function: Any, *arguments: object) -> None:
    """Calls a function whose last parameter is `error`, and raises what it reports."""
    error = _structs.Error()
    with gate:
        status, cause = call_and_log(call_with_steps, function, *arguments, byref(error))
    if status:
        kind, message = BY_STATUS.get(status, TarnError), error.message.decode(errors="replace")
        if cause is not None:
            raise kind(message) from cause
        raise kind(message)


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
