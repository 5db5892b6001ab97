"""Metrics, logs, traces and other reports on the whole process."""

import atexit
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import CFUNCTYPE, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from ._library import StrPath, check, create, library
from ._lifetime import gate
from ._pipeline import Pipeline
from ._result import Result

_LEVELS = [logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR]
_logger = logging.getLogger("tarn")


def metrics(*pipelines: Pipeline) -> str:
    """These pipelines' requests, models and pools, in Prometheus's text format."""
    with ExitStack() as stack:
        held = [stack.enter_context(pipeline._held()) for pipeline in pipelines]
        pointers = (c_void_p * len(held))(*held)
        report = create(library.pipeline_metrics, pointers, c_size_t(len(held)))
    return str(Result(report).outputs())


@CFUNCTYPE(None, c_int, c_char_p, c_void_p)  # type: ignore[misc]
def _on_log(level: int, message: bytes, _: object) -> None:
    _logger.log(_LEVELS[level], "%s", message.decode(errors="replace"))


def set_log(level: int | None = logging.INFO) -> None:
    """Sends messages of `level` and above to the logger "tarn", or with None stops that."""
    least = sum(known < (level or 0) for known in _LEVELS[:-1])
    atexit.unregister(gate.release)
    if level is not None:
        _logger.setLevel(level)
        atexit.register(gate.release, library.pipeline_set_log, 0, None, None)
    library.pipeline_set_log(least, None if level is None else _on_log, None)


@contextmanager
def trace(path: StrPath) -> Iterator[None]:
    """Writes a timeline of the requests, steps and memory within the block, for Perfetto."""
    with open(path, "ab") as file:
        check(library.pipeline_trace_start)
        try:
            yield
        finally:
            timeline = Result(create(library.pipeline_trace_stop)).json()
            file.truncate(0)
            file.write(timeline)


def diagnose() -> dict[str, Any]:
    """The driver, libraries and GPUs that were found, as from `tarn doctor --json`."""
    return dict(Result(create(library.pipeline_diagnose)).outputs())
