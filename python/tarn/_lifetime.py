"""When the library may be called, and when its objects are released."""

import atexit
import os
import threading
from ctypes import c_void_p
from functools import partial
from typing import Any

from ._errors import UnsupportedError
from ._interrupts import Job, per_thread, run_job


class Gate:
    """Keeps threads out of the library when the process can no longer serve them.

    Exiting unloads OpenBLAS and CUDA under any daemon thread, so its call is waited for, and its
    next one ends it quietly. A fork copies neither the library's threads nor CUDA's state.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._daemons_inside = 0
        self._exiting = False
        self._is_used = False
        self._is_inherited = False
        # Runs a job that releases something. The main thread is no daemon, so it can skip the gate
        # and the bytecode in which it could be interrupted.
        self.release = per_thread(self._release_within)
        self._let_main_thread_skip(threading.current_thread())

    def _let_main_thread_skip(self, thread: threading.Thread) -> None:
        if thread is threading.main_thread() and not (thread.daemon or self._exiting):
            self.release.function = run_job

    def end_skipping(self) -> None:
        self.release.function = self._release_within

    def note_fork(self) -> None:
        self._is_inherited = self._is_used
        self.end_skipping()

    def __enter__(self) -> None:
        if self._is_inherited:
            raise UnsupportedError(
                "this process was forked from one that had used Tarn; start it with 'spawn'"
            )
        self._is_used = True
        if self.release.function is run_job:
            return  # This is the main thread, which is never waited for.
        thread = threading.current_thread()
        self._let_main_thread_skip(thread)
        if thread.daemon:
            with self._changed:
                if self._exiting:
                    raise SystemExit
                self._daemons_inside += 1

    def __exit__(self, *_: object) -> None:
        if self._daemons_inside and threading.current_thread().daemon:
            with self._changed:
                self._daemons_inside -= 1
                self._changed.notify_all()

    def shut(self) -> None:
        self.end_skipping()
        if not self._is_inherited:
            with self._changed:
                self._exiting = True
                self._changed.wait_for(lambda: not self._daemons_inside)

    def _release_within(self, job: Job) -> None:
        """At exit, and in a forked child, the system takes everything back."""
        if not self._exiting and not self._is_inherited:
            with self:
                job()


gate = Gate()
atexit.register(gate.shut)
os.register_at_fork(after_in_child=gate.note_fork)


class Finalizer:
    """Runs a job when it is dropped. The job must be written in C, or be `uninterrupted`."""

    # Python finds the finalizer in this slot, so no method has to run in order to call it.
    __slots__ = ("__del__",)

    def __init__(self, job: Job) -> None:
        self.when_dropped(job)

    def when_dropped(self, job: Job) -> None:
        """Replaces the job."""
        self.__del__ = partial(gate.release, job)

    def cancel(self) -> None:
        self.when_dropped(partial(bool))


class Reference(Finalizer):
    """Owns an object of the library's, for whose pointer it stands in calls.

    It is made empty, and the library writes `address`, so the object is never without an owner.
    `borrowed` is kept alive until the object has been released.
    """

    __slots__ = ("_as_parameter_", "address", "borrowed")

    def __init__(self, release: Any, borrowed: object = None) -> None:
        self.address = self._as_parameter_ = c_void_p()
        self.borrowed = borrowed
        self.when_dropped(partial(release, self.address))
