"""An ordered run of requests that share state."""

import itertools
import threading
from functools import partial

from . import _structs
from ._library import library
from ._lifetime import Finalizer, Reference
from ._runner import Runner

_numbers = itertools.count(1)


class _Opening:
    """A sequence's name in the library, which is closed when the last copy lets go of this."""

    def __init__(self, pipeline: Reference) -> None:
        self.name = f"python-{next(_numbers)}".encode()
        self.has_started = False
        self.starting = threading.Lock()
        self.closer = Finalizer(partial(library.pipeline_close_sequence, pipeline, self.name))


class Sequence(Runner):
    """Made by Pipeline.sequence. Its requests share the state of steps such as `track`, in the
    order of their calls, and one that fails leaves the state as it was.

    Closing it frees the state. So does going unused for the config's `idle_seconds`, after which
    `run` raises BadInputError until `restart` is called.
    """

    _shared = (*Runner._shared, "_opening")

    def __init__(self, pipeline: Runner) -> None:
        self._pointer = pipeline._held()
        self._opening: _Opening | None = _Opening(self._pointer)
        self._inputs = pipeline._inputs
        self.device = pipeline.device

    def restart(self) -> None:
        """Has the next request begin afresh, with no state."""
        opening = self._opened()
        with opening.starting:
            opening.has_started = False

    def close(self) -> None:
        """Frees the state, once calls under way have finished and any copies are closed too."""
        self._opening = None
        super().close()

    def _opened(self) -> _Opening:
        opening = self._opening
        if opening is None:
            raise ValueError("this Sequence is closed")
        return opening

    def _send(self, request: _structs.Request) -> Reference:
        """Until a request has succeeded there is no state, so each may start the sequence again."""
        opening = self._opened()
        request.sequence = opening.name
        with opening.starting:
            if not opening.has_started:
                request.starts_sequence = True
                result = super()._send(request)
                opening.has_started = True
                return result
        return super()._send(request)
