"""The pool: one for each device, shared by the whole process."""

from ctypes import CDLL, byref, c_int, c_size_t, c_uint64

from . import _structs
from ._errors import OverBudgetError, UnsupportedError
from ._library import c_text, check, library

# A process's CUDA context and libraries take about this much of a GPU, outside its pool.
_CONTEXT_BYTES = 768 << 20


def pool_stats(device: str = "auto") -> dict[str, int]:
    """The members of pipeline_pool_stats_t, such as `budget_bytes` and `held_bytes`."""
    stats = _structs.PoolStats()
    check(library.pipeline_pool_stats, c_text(device), byref(stats))
    return {name: getattr(stats, name) for name in _structs.POOL_FIGURES}


def _bytes_of(size: int | str | None) -> int:
    parsed = c_uint64()
    if size is not None:
        check(library.pipeline_parse_size, c_text(str(size)), byref(parsed))
    return parsed.value


def configure_pool(
    device: str = "auto",
    *,
    budget: int | str | None = None,
    host_budget: int | str | None = None,
    idle_seconds: float | None = None,
) -> None:
    """Sizes are bytes, or text such as "512MiB". None leaves a setting as it is.

    A lower budget evicts what it must. `host_budget` is for copies of evicted weights. What goes
    unused for `idle_seconds` is given back, and a negative time means never.
    """
    options = _structs.PoolOptions(
        budget_bytes=_bytes_of(budget),
        host_budget_bytes=_bytes_of(host_budget),
        idle_seconds=idle_seconds or 0,
    )
    check(library.pipeline_pool_configure, c_text(device), byref(options))


def _memory_of_first_gpu() -> int:
    pool_stats("cuda:0")  # It starts the driver, or says why it cannot.
    cuda, device, total = CDLL("libcuda.so.1"), c_int(), c_size_t()
    status = cuda.cuDeviceGet(byref(device), 0) or cuda.cuDeviceTotalMem_v2(byref(total), device)
    if status:
        raise UnsupportedError(f"cannot read the size of the GPU's memory: CUDA error {status}")
    return total.value


def budget_for_share(share: float) -> int:
    """A budget that keeps this process within a share of cuda:0. It goes by the whole memory, since
    what is free depends on which of the sharers started first."""
    allowed = int(0.9 * share * _memory_of_first_gpu())
    if allowed <= _CONTEXT_BYTES:
        raise OverBudgetError(
            f"{share} of this GPU allows {allowed >> 20} MiB, and {_CONTEXT_BYTES >> 20} MiB are "
            "kept for a process's CUDA context; use a larger share, or give a budget"
        )
    return allowed - _CONTEXT_BYTES


def trim_pool(device: str = "auto") -> None:
    """Gives idle memory back to the driver, and empties the host cache."""
    check(library.pipeline_pool_trim, c_text(device))


def shutdown(*, release_context: bool = False) -> None:
    """Frees every pool, stream and thread; the next call starts afresh. It raises BusyError while
    a pipeline, a session or a DeviceTensor exists. A program need not call it before it exits.

    `release_context` also destroys each GPU's primary context, and all else that lives there.
    """
    options = _structs.ShutdownOptions(release_context=release_context)
    check(library.pipeline_shutdown, byref(options))
