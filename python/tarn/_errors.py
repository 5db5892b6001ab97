"""One exception for each pipeline_status_t."""

from typing import ClassVar


class TarnError(Exception):
    status: ClassVar[int]


class BadInputError(TarnError, ValueError):
    """This call's arguments or data are wrong; others will work."""

    status = 1


class BadConfigError(TarnError):
    """Mend the YAML, a file that it names, or an option."""

    status = 2


class BadModelError(TarnError):
    """The model is missing, damaged or not ONNX."""

    status = 3


class UnsupportedError(TarnError):
    """Valid, but this build or this machine cannot run it."""

    status = 4


class OverQuotaError(TarnError):
    """A model needs more than its quota."""

    status = 5


class OverBudgetError(TarnError):
    """The work cannot fit in the pool's budget."""

    status = 6


class OutOfMemoryError(TarnError):
    """The driver or the system refused memory; a retry may work."""

    status = 7


class BusyError(TarnError):
    """Something is in use; try again later."""

    status = 8


class TimedOutError(TarnError):
    """A deadline passed."""

    status = 9


class DeviceLostError(TarnError):
    """The device failed; only a new process recovers."""

    status = 10


class CancelledError(TarnError):
    """The caller withdrew the request."""

    status = 11


BY_STATUS = {error.status: error for error in TarnError.__subclasses__()}
