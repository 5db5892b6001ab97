"""How the library calls steps that are written in Python, and how what they raise gets back.

A Ctrl-C that comes while the library works is raised at the first bytecode of the next callback,
before any `try` in it, where ctypes would print and drop it. So a callback starts no function: it
resumes a generator that is already waiting inside a `try`. That can be sent only one value, so a
callback takes only its first argument, the pipeline_call_t.
"""

import threading
from collections.abc import Callable, Generator
from ctypes import CFUNCTYPE, c_int, c_void_p, cast
from typing import Any

from ._errors import CancelledError, UnsupportedError
from ._interrupts import per_thread


class Address(c_void_p):
    """Of a pipeline_call_t. Each callback has a subclass, which says what it stands for."""

    hook: "Hook"


Hook = Callable[[Address], int]


class _Thread(threading.local):
    call: Address | None = None  # The one that a step is serving.
    cause: BaseException | None = None  # The exception with which a step last failed.


this_thread = _Thread()
_listener = per_thread(lambda call: call.hook(call))
_callbacks: list[Any] = []  # A step is never unregistered, so none is ever freed.


def callback(hook: Hook) -> c_void_p:
    """A pipeline_step_function_t. `hook` returns a status, and lets only interrupts escape."""
    address = type("Address", (Address,), {"hook": staticmethod(hook)})
    _callbacks.append(CFUNCTYPE(c_int, address)(_listener))
    return cast(_callbacks[-1], c_void_p)


class _Service:
    """Of the steps within one call of the library."""

    def __init__(self) -> None:
        # Taken out to be raised, since its traceback would otherwise hold it in a cycle.
        self.interrupts: list[BaseException] = []
        self.is_over = False


def _serve(service: _Service) -> Generator[int, Address, None]:
    try:
        call = yield 0
        while True:
            call = yield call.hook(call)
    except GeneratorExit:
        return
    except BaseException as error:
        service.interrupts.append(error)
    while not service.is_over:  # The interrupt may have come in place of GeneratorExit.
        yield CancelledError.status


def call_with_steps(function: Any, *arguments: object) -> tuple[int, BaseException | None]:
    """Gives the status of a call of the library, and the exception that a step failed it with, if
    any. An interrupt that came within a step is raised."""
    if not _callbacks:
        return function(*arguments), None
    if this_thread.call is not None:
        raise UnsupportedError(
            "a step cannot use Tarn, which might wait for the step's own request; "
            "make the model another step of the config"
        )
    service = _Service()
    server, before = _serve(service), _listener.function
    try:
        next(server)
        _listener.function = server.send
        return function(*arguments), this_thread.cause
    finally:
        _listener.function = before
        this_thread.call = this_thread.cause = None
        service.is_over = True
        server.close()
        if service.interrupts:
            raise service.interrupts.pop()
