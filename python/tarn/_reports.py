"""Metrics, logs, traces and other reports on the whole process."""

import atexit
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_size_t, c_void_p
from functools import partial
from typing import Any

from . import _log
from ._errors import TarnError
from ._interrupts import drops_locals, uninterrupted
from ._library import StrPath, check, create, library
from ._lifetime import Finalizer, Reference
from ._pipeline import Pipeline
from ._result import Result
from ._session import Session


def _array_and_count(held: list[Reference]) -> tuple[Any, c_size_t]:
    return (c_void_p * len(held))(*[pointer.address for pointer in held]), c_size_t(len(held))


@drops_locals
def metrics(*sources: Pipeline | Session) -> str:
    """These pipelines' and sessions' requests, models and pools, in Prometheus's text format."""
    for source in sources:
        if not isinstance(source, Pipeline | Session):
            raise TypeError(f"metrics takes pipelines and sessions, not a {type(source).__name__}")
    pipelines = [source._held() for source in sources if isinstance(source, Pipeline)]
    sessions = [source._held() for source in sources if isinstance(source, Session)]
    arguments = (*_array_and_count(pipelines), *_array_and_count(sessions))
    return str(Result(create(library.pipeline_metrics_with_sessions, *arguments)).outputs())


def set_log(level: int | None = logging.INFO) -> None:
    """Sends messages of `level` and above to the logger "tarn", or with None stops that."""
    least = sum(known < (level or 0) for known in _log.LEVELS[:-1])
    if level is not None:
        _log.logger.setLevel(level)
    callback = None if level is None else _log.callback
    _log.call_and_log(library.pipeline_set_log, least, callback, None)


# The library's threads must not call into an interpreter that is ending.
atexit.register(set_log, None)


def _discard_trace() -> None:
    timeline = c_void_p()
    library.pipeline_trace_stop(byref(timeline), None)
    library.pipeline_result_release(timeline)


@contextmanager
def trace(path: StrPath) -> Iterator[None]:
    """Writes a timeline of the requests, steps and memory within the block, for Perfetto."""
    with open(path, "ab") as file:
        # Stops a trace that an interrupt has left running, which would refuse all later ones.
        guard = Finalizer(uninterrupted(partial(_discard_trace)))
        try:
            check(library.pipeline_trace_start)
        except TarnError:
            guard.cancel()
            raise
        try:
            yield
        finally:
            timeline = Result(create(library.pipeline_trace_stop))
            guard.cancel()
            file.truncate(0)
            file.write(timeline.json())


def diagnose() -> dict[str, Any]:
    """The driver, libraries and GPUs that were found, as from `tarn doctor --json`."""
    return dict(Result(create(library.pipeline_diagnose)).outputs())
