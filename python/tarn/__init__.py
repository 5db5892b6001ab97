"""Runs ONNX models, and YAML graphs of them, on one device from one memory pool.

    with tarn.Pipeline(tarn.CONFIGS / "ocr.yaml") as ocr:
        lines = ocr.run(page="scan.jpg")["lines"]

Everything may be called from any thread, and releases the GIL while the library works.
"""

from ._document import Document, Page
from ._errors import (
    BadConfigError,
    BadInputError,
    BadModelError,
    BusyError,
    CancelledError,
    DeviceLostError,
    OutOfMemoryError,
    OverBudgetError,
    OverQuotaError,
    TarnError,
    TimedOutError,
    UnsupportedError,
)
from ._library import CONFIGS
from ._library import library as _c
from ._options import Priority
from ._pipeline import Pipeline
from ._pixels import Pixels
from ._pool import configure_pool, pool_stats, shutdown, trim_pool
from ._reports import diagnose, metrics, set_log, trace
from ._result import DeviceTensor
from ._runner import Outputs
from ._sequence import Sequence
from ._session import Session, inspect
from ._step_call import locate
from ._steps import load_plugin, step

__version__: str = _c.pipeline_version().decode()

__all__ = [
    "CONFIGS",
    "BadConfigError",
    "BadInputError",
    "BadModelError",
    "BusyError",
    "CancelledError",
    "DeviceLostError",
    "DeviceTensor",
    "Document",
    "OutOfMemoryError",
    "Outputs",
    "OverBudgetError",
    "OverQuotaError",
    "Page",
    "Pipeline",
    "Pixels",
    "Priority",
    "Sequence",
    "Session",
    "TarnError",
    "TimedOutError",
    "UnsupportedError",
    "configure_pool",
    "diagnose",
    "inspect",
    "load_plugin",
    "locate",
    "metrics",
    "pool_stats",
    "set_log",
    "shutdown",
    "step",
    "trace",
    "trim_pool",
]
