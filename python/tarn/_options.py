"""Checks the values of options, and turns them into those of the C API's structs."""

import operator
from ctypes import byref, c_uint64
from typing import Literal

from . import _structs
from ._errors import BadConfigError, TarnError
from ._library import c_text, check, library

Priority = Literal["low", "normal", "high"]


def c_priority(priority: Priority | None, refusal: type[TarnError] = BadConfigError) -> int:
    if not isinstance(priority, str | None) or priority not in _structs.PRIORITIES:
        raise refusal(f"priority must be 'low', 'normal' or 'high', not {priority!r}")
    return _structs.PRIORITIES.index(priority)


def c_bytes(size: int | str | None) -> int:
    """From a number of bytes, or text such as "512MiB". None gives 0."""
    parsed = c_uint64()
    if size is not None:
        check(library.pipeline_parse_size, c_text(str(size)), byref(parsed))
    return parsed.value


def c_count(option: str, count: int | None, bits: int) -> int:
    """None gives 0. A count is capped at what `bits` can hold, since ctypes would wrap it."""
    if count is None:
        return 0
    if operator.index(count) < 1:
        raise BadConfigError(f"{option} must be 1 or more, not {count}")
    return min(count, (1 << bits) - 1)
