"""How a network's run is timed, on either side."""

import statistics
import time
from collections.abc import Callable
from ctypes import byref, c_void_p
from typing import Any

import tarn
from tarn import _structs
from tarn._library import library
from tarn._request import Request


def median_ms(run: Callable[[], object], device: str) -> float:
    untimed, timed = (1, 1) if device == "cpu" else (100, 200)
    times = []
    for _ in range(untimed + timed):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[untimed:]) * 1e3


def session_call(session: tarn.Session, inputs: dict[str, Any]) -> Callable[[], None]:
    """As a C program would make it. The inputs must be complete, and outputs stay on the device."""
    request = Request(session.device, on_device=True, stream=None)
    for name, x in inputs.items():
        request.add(name, x)
    struct, result, error = request.struct(), c_void_p(), _structs.Error()
    struct.stream = None
    arguments = session._pointer, byref(struct), byref(result), byref(error)
    run, release = library.pipeline_session_run, library.pipeline_result_release

    def call(_alive: object = (session, request)) -> None:
        if run(*arguments):
            raise RuntimeError(error.message.decode(errors="replace"))
        release(result)

    return call
