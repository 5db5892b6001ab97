"""What the soak's scenarios share."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from PIL import Image

from bench.arrays import Array
from bench.gauges import Driver, resident_bytes
from bench.ocr import squeezed, texts_of
from bench.paths import MODELS, OCR_DATA, V4_CONFIG
from tarn import Pipeline, pool_stats

PLAIN_TEXT = ["Receipt48213", "Amount97.50", "Guarantee"]
STAGING_MEBIBYTES = 96


def load_rgb(name: str) -> Array:
    return np.asarray(Image.open(OCR_DATA / name).convert("RGB"))


def read(pipeline: Pipeline, rgb: Array) -> list[str]:
    return squeezed(texts_of(pipeline.run(page=rgb)))


def second_version(folder: Path) -> Path:
    """Other content, so it is loaded afresh, that reads the same text."""
    model = onnx.load(MODELS / "ppocr-v4/rec.onnx")
    model.metadata_props.add(key="version", value="2")
    onnx.save(model, folder / "rec.onnx")
    return folder / "rec.onnx"


def on_threads(
    threads: ThreadPoolExecutor, width: int, count: int, work: Callable[[int], Any]
) -> None:
    def share(first: int) -> None:
        for index in range(first, count, width):
            work(index)

    list(threads.map(share, range(width)))


@dataclass
class Setting:
    device: str
    short: bool
    folder: Path
    minutes: float | None = None
    failed: bool = False

    @property
    def on_gpu(self) -> bool:
        return self.device == "cuda"

    @cached_property
    def driver(self) -> Driver:
        return Driver()

    def count(self, long: int, short: int) -> int:
        return short if self.short else long

    def device_bytes(self) -> int:
        """By the driver's count. The CPU's memory shows in the resident figure instead."""
        return self.driver.used_bytes() if self.on_gpu else 0

    def host_bytes(self) -> int:
        """Resident memory beside the staging area. That grows once, whenever requests first happen
        to overflow it, which may be at any point of a scenario, so it has a limit of its own."""
        staging: int = pool_stats(self.device)["host_staging_bytes"]
        if staging > STAGING_MEBIBYTES << 20:  # Silent otherwise, since it is read within tables.
            self.require_within(staging, STAGING_MEBIBYTES, "the staging area")
        return resident_bytes() - staging

    def light_config(self) -> Path:
        """The OCR pipeline, without enlarging small images."""
        path = self.folder / "light.yaml"
        path.write_text(V4_CONFIG.read_text().replace("min_side: 736", "min_side: 32"))
        return path

    def require(self, holds: object, what: str) -> None:
        self.failed |= not holds
        print(f"  {'ok  ' if holds else 'FAIL'} {what}", flush=True)

    def require_on_gpu(self, growth: int, mebibytes: int, when: str) -> None:
        if self.on_gpu:
            self.require_within(growth, mebibytes, f"on the GPU {when}")

    def require_within(self, growth: int, mebibytes: int, what: str) -> None:
        self.require(
            growth <= mebibytes << 20, f"{what}: {growth / 2**20:+.2f} MiB (limit {mebibytes})"
        )
