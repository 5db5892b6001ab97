"""Drives the load generator, whose orders and figures are described in bench/load/."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bench.paths import LOAD_GENERATOR
from bench.speed.children import Child

Figures = dict[str, Any]
PATIENCE_SECONDS = 30  # What an order may take, beyond the time that it asks for.
PATIENCE_A_MEMBER = 0.1


class Generator(Child):
    """One process, and so one pool. With `cores`, it may use only that many."""

    def __init__(self, device: str, cores: int | None = None) -> None:
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, sorted(allowed)[:cores])
        try:
            super().__init__(LOAD_GENERATOR, device)
        finally:
            os.sched_setaffinity(0, allowed)

    def __enter__(self) -> "Generator":
        return self

    def order(self, seconds: float = 0, **order: object) -> Figures:
        self.tell(order)
        answer: Figures = self.answer(seconds + PATIENCE_SECONDS)
        return answer

    def pool(self, **budgets: int) -> Figures:
        return self.order(pool=budgets)

    def open(self, paths: list[Path], inputs: Iterable[Path], **options: object) -> Figures:
        fleet = {"paths": paths, "inputs": list(inputs), **options}
        return self.order(len(paths) * PATIENCE_A_MEMBER, open=fleet)

    def measure(self, warm_up: float, seconds: float, streams: Iterable[Figures]) -> Figures:
        measurement = {"warm_up": warm_up, "seconds": seconds, "streams": list(streams)}
        return self.order(warm_up + seconds, measure=measurement)
