"""Carries the library's messages to the logger "tarn"."""

import logging
from ctypes import CFUNCTYPE, c_char_p, c_int
from typing import Any

from ._interrupts import per_thread

LEVELS = [logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR]
logger = logging.getLogger("tarn")


class _Level(c_int):
    """ctypes makes a new one for each message, so it can be that message's key in a dict."""

    __hash__ = object.__hash__


def _write(level: _Level, message: bytes) -> None:
    logger.log(LEVELS[level.value], "%s", message.decode(errors="replace"))


_listener = per_thread(_write)
# A pipeline_log_function_t, which ignores its last argument.
callback = CFUNCTYPE(None, _Level, c_char_p)(_listener)


def call_and_log(function: Any, *arguments: object) -> Any:
    """Calls the library, and logs that call's messages once it has returned, where an interrupt
    can be raised. Messages on the library's own threads are logged at once."""
    messages: dict[_Level, bytes] = {}
    try:
        _listener.function = messages.__setitem__
        return function(*arguments)
    finally:
        _listener.function = _write
        for level, message in messages.items():
            _write(level, message)
