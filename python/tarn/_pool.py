"""The pool: one for each device, shared by the whole process."""

from ctypes import byref

from . import _structs
from ._errors import OverBudgetError
from ._library import c_text, check, library
from ._options import c_bytes, c_count

# A process's CUDA context and libraries take about this much of a GPU, outside its pool.
_CONTEXT_BYTES = 768 << 20


def pool_stats(device: str = "auto") -> dict[str, int]:
    """The members of pipeline_pool_stats_t, such as `budget_bytes` and `held_bytes`."""
    stats = _structs.PoolStats()
    check(library.pipeline_pool_stats, c_text(device), byref(stats))
    return stats.members()


def configure_pool(
    device: str = "auto",
    *,
    budget: int | str | None = None,
    host_budget: int | str | None = None,
    idle_seconds: float | None = None,
    decode_budget: int | str | None = None,
    max_image_pixels: int | None = None,
) -> None:
    """Sizes are bytes, or text such as "512MiB". None leaves a setting as it is.

    A lower budget evicts what it must. `host_budget` is for copies of evicted weights. What goes
    unused for `idle_seconds` is given back, and a negative time means never.

    `decode_budget` bounds the host memory of decoded images, and an image of more than
    `max_image_pixels` is refused. These two are for the whole process, whichever device is named.
    """
    options = _structs.PoolOptions(
        budget_bytes=c_bytes(budget),
        host_budget_bytes=c_bytes(host_budget),
        idle_seconds=idle_seconds or 0,
        decode_budget_bytes=c_bytes(decode_budget),
        max_image_pixels=c_count("max_image_pixels", max_image_pixels, bits=64),
    )
    check(library.pipeline_pool_configure, c_text(device), byref(options))


def budget_for_share(share: float) -> int:
    """A budget that keeps this process within a share of cuda:0. It goes by the whole memory, since
    what is free depends on which of the sharers started first."""
    allowed = int(0.9 * share * pool_stats("cuda:0")["device_bytes"])
    if allowed <= _CONTEXT_BYTES:
        raise OverBudgetError(
            f"{share} of this GPU allows {allowed >> 20} MiB, and {_CONTEXT_BYTES >> 20} MiB are "
            "kept for a process's CUDA context; use a larger share, or give a budget"
        )
    return allowed - _CONTEXT_BYTES


def trim_pool(device: str = "auto") -> None:
    """Gives idle memory back to the driver, and empties the host cache and the plans."""
    check(library.pipeline_pool_trim, c_text(device))


def shutdown(*, release_context: bool = False) -> None:
    """Frees every pool, stream and thread; the next call starts afresh. It raises BusyError while
    a pipeline, a session or a DeviceTensor exists. A program need not call it before it exits.

    `release_context` also destroys each GPU's primary context, and all else that lives there.
    """
    options = _structs.ShutdownOptions(release_context=release_context)
    check(library.pipeline_shutdown, byref(options))
