"""Ways to keep a KeyboardInterrupt, or any other exception from a signal handler, from doing harm.

Python runs signal handlers on the main thread only, and only between two bytecodes. An exception
that one raises in a finalizer or a ctypes callback is printed and dropped, and the rest of that
function is skipped. So the main thread runs no bytecode in either: they are put together from
callables that are written in C, such as `partial`, `property` and ctypes functions.
"""

import ctypes
import threading
import traceback
from collections.abc import Callable
from functools import partial, wraps
from operator import attrgetter
from typing import Any, ParamSpec, TypeVar

Job = partial[Any]
Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

run_job = partial.__call__


def per_thread(default: Callable[..., object]) -> Any:
    """A callable that passes its arguments on to its attribute `function`, which each thread may
    set for itself. It runs no bytecode of its own."""

    class PerThread(threading.local):
        function = staticmethod(default)
        __call__ = property(attrgetter("function"))

    return PerThread()


_libc = ctypes.CDLL(None)
_thread_main = ctypes.CFUNCTYPE(None, ctypes.py_object)(run_job)


def uninterrupted(job: Job) -> Job:
    """For a job that is written in Python. The returned one runs it, once, on a new thread, and
    waits for that in C. If no thread can be started, it does nothing."""
    thread = ctypes.c_void_p()
    start = partial(
        _libc.pthread_create, ctypes.byref(thread), None, _thread_main, ctypes.py_object(job)
    )
    join = partial(_libc.pthread_join, thread, None)
    return partial(any, map(run_job, (start, join)))


def drops_locals(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Keeps an exception from holding on to the local variables of `function` and what it calls.
    Notebooks, futures and logs keep exceptions, and would keep pool memory in use with them."""

    @wraps(function)
    def wrapper(*arguments: Parameters.args, **named: Parameters.kwargs) -> Returned:
        try:
            return function(*arguments, **named)
        except BaseException as error:
            del arguments, named
            traceback.clear_frames(error.__traceback__)
            raise

    return wrapper
