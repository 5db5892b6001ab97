"""The rows for whole pages, as the `tarn` command times them."""

import math
import statistics
import time
from pathlib import Path
from typing import Any

from PIL import Image

from bench.ocr import line_f1, stored_truth, texts_of
from bench.speed import sheets
from bench.speed.children import Failure, python_child
from bench.speed.networks import Outcome
from bench.speed.report import Report, Target
from bench.speed.setting import COMMAND_SECONDS, Setting
from bench.speed.traffic import PAGEABLE_UPLOAD, allocations, waits
from bench.synthetic import MIB

P50 = Target("A page from host pixels, p50", " ms", 2.5)
P99 = Target("A page from host pixels, p99", " ms", 5)
PEAK = Target("Pool's peak, one page at a time", " MiB", 128)
NEW_SIZE = Target("A new page size over a repeated one", "x", 2)
NEW_WIDTH = Target("A new line width over a repeated one", "x", 2)
START = Target("Process start to first result", " s", 2)
ALLOCATIONS = Target("A warm page: driver allocations, mappings", "", 0)
WAITS = Target("A warm page: waits for the device", "", 2)
LEAST_F1 = 0.99
BUDGET_MIB = 2048
OCR_NETWORKS = ("detector", "classifier", "recognizer")
LEAST_LINE_WIDTH = 192  # As configs/ocr-v4.yaml pads them.


def scales_of(row: dict[str, Any], outcomes: dict[str, Outcome]) -> list[float]:
    """A page's input to each OCR network, as a multiple of the input that was timed."""
    sizes = [outcomes[name].network.size for name in OCR_NETWORKS]
    height = sizes[2][1]
    quads = [line["quad"] for line in row["lines"]]
    widths = [height * math.dist(a, b) / math.dist(b, c) for a, b, c, _ in quads]
    pixels = (
        math.prod(Image.open(row["input"]).size),
        len(quads) * math.prod(sizes[1][1:]),
        height * sum(max(width, LEAST_LINE_WIDTH) for width in widths),
    )
    return [count / math.prod(size) for count, size in zip(pixels, sizes, strict=True)]


class Pages:
    def __init__(self, setting: Setting, report: Report) -> None:
        self.setting, self.report = setting, report
        self.crowd = f"--jobs={setting.callers}", f"--budget={BUDGET_MIB}MiB"
        self.readings: list[dict[str, Any]] = []
        self.alone: dict[str, Any] | None = None
        self.calls: list[list[str]] = []  # The driver's, for each page.

    def measure(self, outcomes: dict[str, Outcome]) -> None:
        setting, report = self.setting, self.report
        peer_ms = floor_ms = None
        with report.attempt("reading the pages"):
            self.readings = setting.answers("run", *self.crowd, *setting.pages)
            if all(name in outcomes for name in OCR_NETWORKS):
                peer_ms, floor_ms = self.estimates(outcomes)
        with report.attempt("one caller", P50, P99, PEAK):
            self.alone = alone = setting.bench(setting.pages, 25)
            report.row(P50, alone["p50_ms"], peer_ms, floor_ms)
            report.row(P99, alone["p99_ms"])
            report.row(PEAK, alone["peak_held_bytes"] / MIB)
        self.many_callers(floor_ms)
        count = 12 if setting.on_gpu else 3
        with report.attempt("new sizes", NEW_SIZE):
            self.novelty(NEW_SIZE, sheets.in_new_sizes(setting.folder, setting.pages[0], count))
        with report.attempt("new widths", NEW_WIDTH):
            self.novelty(NEW_WIDTH, sheets.with_new_widths(setting.folder, count))
        with report.attempt("starting", START):
            report.row(START, statistics.median(self.seconds_to_start() for _ in range(3)))
        with report.attempt("counting driver calls", ALLOCATIONS, WAITS):
            self.driver_calls()

    def estimates(self, outcomes: dict[str, Outcome]) -> tuple[float, float]:
        """The peer's time and the floor for the median page's three networks."""
        peers, floors = [], []
        for row in self.readings:
            scales = scales_of(row, outcomes)
            pairs = list(zip((outcomes[name] for name in OCR_NETWORKS), scales, strict=True))
            peers.append(sum(outcome.peer_ms * scale for outcome, scale in pairs))
            floors.append(sum(outcome.work.floor_ms(scale) for outcome, scale in pairs))
        self.report.notes.append(
            "PyTorch's page is an estimate: its three networks alone, scaled to the median page."
        )
        return statistics.median(peers), statistics.median(floors)

    def many_callers(self, floor_ms: float | None) -> None:
        callers = self.setting.callers
        rate = Target(f"Pages from JPEG bytes, {callers} callers", "/s", 1000, at_least=True)
        peak = Target(f"Pool's peak, {callers} callers", " MiB", BUDGET_MIB)
        with self.report.attempt("many callers", rate, peak):
            figures = self.setting.bench(self.setting.pages, 80, "--encoded", *self.crowd)
            self.report.row(rate, figures["per_second"], floor=1e3 / floor_ms if floor_ms else None)
            self.report.row(peak, figures["peak_held_bytes"] / MIB)

    def novelty(self, target: Target, images: list[Path]) -> None:
        """The first image is left out, since everything about it is new."""
        figures = self.setting.bench(images, 9)
        new, repeated = figures["first_ms_by_input"][1:], figures["p50_ms_by_input"][1:]
        ratios = [first / later for first, later in zip(new, repeated, strict=True)]
        self.report.row(target, statistics.median(ratios))
        self.report.notes.append(
            f"{target.title}: {statistics.median(new):.2f} ms against "
            f"{statistics.median(repeated):.2f} ms; the worst of {len(new)} is {max(ratios):.1f}x."
        )

    def seconds_to_start(self) -> float:
        start = time.perf_counter()
        with self.setting.tarn("run", self.setting.pages[0], CUDA_CACHE_DISABLE="1") as child:
            row = child.answer(self.setting.seconds(COMMAND_SECONDS))
            elapsed = time.perf_counter() - start
        if not texts_of(row):
            raise Failure(f"no text was read: {row}")
        return elapsed

    def driver_calls(self) -> None:
        if not self.setting.on_gpu:
            self.report.not_measured(ALLOCATIONS, WAITS)
            return
        with python_child("bench.speed.traced_pages", "calls", self.setting.device) as child:
            self.calls = child.answer(COMMAND_SECONDS)
        self.report.row(ALLOCATIONS, max(map(allocations, self.calls)))
        self.report.row(WAITS, max(map(waits, self.calls)))
        uploads = max(calls.count(PAGEABLE_UPLOAD) for calls in self.calls)
        self.report.notes.append(
            f"The counts are the worst page's; the best waits {min(map(waits, self.calls))} times. "
            f"Up to {uploads} uploads from pageable memory, which may block, are not counted."
        )

    def check_letters(self) -> None:
        """Guards against timing a wrong answer. Spaces do not count, since PP-OCRv4 drops them."""
        if not self.readings:
            return
        truth = stored_truth("pages")
        pairs = ((texts_of(row), truth[Path(row["input"])] or []) for row in self.readings)
        score = line_f1(pairs, gap="")
        if score < LEAST_F1:
            self.report.errors.append(f"the pages were misread: their line F1 is {score:.4f}")
