"""The ways in which a request can be sent. The package has no pipeline_submit, since Python's own
threads serve for that, so it is called here through ctypes."""

import itertools
import threading
from ctypes import CFUNCTYPE, POINTER, byref, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

from tarn import Pipeline, TarnError, _structs
from tarn._errors import BY_STATUS
from tarn._library import check, library
from tarn._lifetime import Reference
from tarn._options import Priority
from tarn._request import Request
from tarn._result import Result


@dataclass(frozen=True)
class Manner:
    priority: Priority | None = None
    timeout: float | None = None
    submitted: bool = False
    cancel_after: float | None = None  # Seconds; only for a submitted request.


class Submission:
    def __init__(self) -> None:
        self.ended = threading.Event()
        self.result = Reference(library.pipeline_result_release)
        # Not an exception, whose traceback would make a cycle that keeps the pipeline alive.
        self.status, self.message = 0, ""


_numbers = itertools.count(1)
_waiting: dict[int, Submission] = {}
# The numbers of submissions whose callback ran twice, or ran although they were refused.
stray_callbacks: list[int] = []


def _end(result: int | None, error: Any, number: int) -> None:
    submission = _waiting.pop(number, None)
    if submission is None:
        stray_callbacks.append(number)
        return
    submission.result.address.value = result
    if error:
        submission.status = error.contents.status
        submission.message = error.contents.message.decode(errors="replace")
    submission.ended.set()


_callback = CFUNCTYPE(None, c_void_p, POINTER(_structs.Error), c_void_p)(_end)


def send(pipeline: Pipeline, manner: Manner, name: str, value: Any, kind: str) -> Any:
    """Gives the outputs for one input of the kind "image" or "tensor", or raises the error."""
    if not manner.submitted:
        return pipeline.run(
            {name: value}, timeout=manner.timeout, priority=manner.priority, arrays=True
        )
    request = Request(pipeline.device, False, None, manner.timeout, manner.priority, arrays=True)
    request.add(name, value, kind)
    number, request_id, held = next(_numbers), c_uint64(), pipeline._held()
    submission = _waiting[number] = Submission()
    arguments = byref(request.struct()), _callback, c_void_p(number), byref(request_id)
    try:
        check(library.pipeline_submit, held, *arguments)
    except TarnError:
        del _waiting[number]
        raise
    if not submission.ended.wait(manner.cancel_after):
        library.pipeline_cancel(held, request_id)
        submission.ended.wait()
    if submission.status:
        raise BY_STATUS[submission.status](submission.message)
    return Result(submission.result, pipeline.device).outputs()
