"""Changing the process's pool for the length of one test."""

import contextlib
import gc

from graphs import DEVICE

import tarn


@contextlib.contextmanager
def pool_with(device=DEVICE, **settings):
    gc.collect()
    before = tarn.pool_stats(device)
    tarn.configure_pool(device, **settings)
    try:
        yield
    finally:
        tarn.configure_pool(
            device, budget=before["budget_bytes"], host_budget=before["host_budget_bytes"]
        )


def evict_without_copies(device=DEVICE):
    """Every model's weights must then be built again from its files."""
    with pool_with(device, budget=1):
        tarn.trim_pool(device)
