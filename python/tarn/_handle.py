"""What pipelines and sessions share: one reference to an object of the library's."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_void_p
from typing import Any, TypeVar

from ._lifetime import gate, release_with

Owner = TypeVar("Owner", bound="Handle")
Returned = TypeVar("Returned")


class Handle:
    def __init__(self, pointer: c_void_p, retain: Any, release: Any) -> None:
        self._pointer: c_void_p | None = pointer
        self._retain, self._release = retain, release
        self._release_own = release_with(self, release, pointer)
        self._lock = threading.RLock()

    @contextmanager
    def _held(self) -> Iterator[c_void_p]:
        """Each call holds a reference of its own, so another thread may close meanwhile."""
        with self._lock:
            pointer = self._pointer
            if pointer is None:
                raise ValueError(f"this {type(self).__name__} is closed")
            self._retain(pointer)
        try:
            yield pointer
        finally:
            gate.release(self._release, pointer)

    def _call(self, caller: Callable[..., Returned], function: Any, *arguments: object) -> Returned:
        with self._held() as pointer:
            return caller(function, pointer, *arguments)

    def close(self) -> None:
        """Frees the weights that nothing else uses. Calls under way on other threads finish first
        and keep the weights until then; later calls raise ValueError. Outputs stay valid."""
        with self._lock:
            self._pointer = None
        self._release_own()

    def __enter__(self: Owner) -> Owner:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
