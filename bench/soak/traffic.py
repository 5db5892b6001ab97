"""Scenarios of long traffic: many runs, many sizes, many swaps and tight budgets."""

import math
import random
import threading
import time
from array import array
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import tarn
from bench import gauges
from bench.arrays import Array
from bench.paths import MODELS, OCR_DATA, V4_CONFIG
from bench.soak.setting import PLAIN_TEXT, Setting, load_rgb, on_threads, read, second_version
from tarn import Pipeline, TarnError, pool_stats, trim_pool

MIB = 1 << 20
CALLERS = 4
MOST_WARM_UPS = 10


def graphs_built(pipeline: Pipeline) -> int:
    return sum(model["graphs_built"] for model in pipeline.accounts()["models"].values())


def many_runs(setting: Setting) -> None:
    page = load_rgb("awkward/plain.png")[:70]
    runs = setting.count(100000, 200)
    answers: Counter[tuple[str, ...]] = Counter()
    with (
        Pipeline(setting.light_config(), setting.device) as pipeline,
        ThreadPoolExecutor(CALLERS) as threads,
    ):

        def work(_: int) -> None:
            answers[tuple(read(pipeline, page))] += 1

        # A lane's graphs are built once callers happen to meet on it, which takes no fixed time.
        for _ in range(MOST_WARM_UPS):
            graphs = graphs_built(pipeline)
            on_threads(threads, CALLERS, setting.count(2000, 60), work)
            if graphs_built(pipeline) == graphs:
                break
        graphs, warm = graphs_built(pipeline), setting.host_bytes()
        on_threads(threads, CALLERS, runs, work)
        growth, late_graphs = setting.host_bytes() - warm, graphs_built(pipeline) - graphs
    setting.require_within(growth, 1, f"resident after {runs} runs that built {late_graphs} graphs")
    setting.require(list(answers) == [(PLAIN_TEXT[0],)], "every answer is right")


def sheet_of_words() -> Array:
    """A crop of 2000 x 2000 pixels holds 500 of them."""
    sheet = Image.new("RGB", (6000, 2000), "white")
    font = ImageFont.load_default(24)
    for index in range(37 * 40):
        ImageDraw.Draw(sheet).text(
            (20 + index % 37 * 160, 12 + index // 37 * 50), f"Item{index}", "black", font
        )
    return np.asarray(sheet)


def random_size(index: int, longest: int) -> tuple[int, int]:
    chance = random.Random(index)
    height, width = (
        round(math.exp(chance.uniform(math.log(8), math.log(longest)))) for _ in range(2)
    )
    if index % 200 == 0:
        return longest, longest
    return (min(height, longest // 8), 3 * longest) if index % 20 == 0 else (height, width)


def many_sizes(setting: Setting) -> None:
    sheet, count = sheet_of_words(), setting.count(10000, 60)
    budget = (256 if setting.on_gpu else 512) * MIB
    tarn.configure_pool(setting.device, budget=budget)
    found, objects = set(), []
    with (
        Pipeline(setting.light_config(), setting.device) as pipeline,
        ThreadPoolExecutor(CALLERS) as threads,
    ):
        trim_pool(setting.device)
        baseline = pool_stats(setting.device)

        def half(first: int) -> tuple[int, int]:
            def work(index: int) -> None:
                height, width = random_size(first + index, setting.count(2000, 500))
                found.add(len(read(pipeline, sheet[:height, :width])))

            on_threads(threads, CALLERS, count // 2, work)
            objects.append(pool_stats(setting.device)["driver_objects"])  # A trim drops graphs.
            trim_pool(setting.device)
            return setting.host_bytes(), setting.device_bytes()

        with setting.driver.watching_peak() if setting.on_gpu else nullcontext([0]) as peak:
            middle, end = half(0), half(count // 2)
        stats = pool_stats(setting.device)
    setting.require(
        min(found) == 0 and max(found) >= setting.count(500, 25),
        f"{count} sizes, with {min(found)} to {max(found)} lines",
    )
    setting.require(
        stats["peak_held_bytes"] <= budget,
        f"the pool's peak is {stats['peak_held_bytes'] // MIB} of {budget // MIB} MiB",
    )
    if setting.on_gpu:
        setting.require_within(
            peak[0] - stats["outside_bytes"], budget // MIB, "the pool's peak by the driver"
        )
        setting.require(max(objects) < 700, f"{max(objects)} streams, events and graphs")
    setting.require(
        stats["held_bytes"] <= baseline["held_bytes"],
        f"a trim returns to {stats['held_bytes'] // MIB} MiB",
    )
    setting.require_within(end[0] - middle[0], 32, "resident, over the second half")
    setting.require_on_gpu(end[1] - middle[1], 32, "over the second half")


class Traffic:
    """Threads that read pages without pause, and time each."""

    def __init__(self, pipeline: Pipeline, pages: list[Array], threads: int) -> None:
        self.pipeline, self.pages = pipeline, pages
        self.expected = [read(pipeline, page) for page in pages]
        self.seconds = array("f")
        self.faults: list[object] = []
        self.stopping = False
        self.threads = [
            threading.Thread(target=self.keep_reading, args=(i,)) for i in range(threads)
        ]
        for thread in self.threads:
            thread.start()

    def keep_reading(self, turn: int) -> None:
        while not self.stopping and not self.faults:
            turn = (turn + 1) % len(self.pages)
            start = time.perf_counter()
            try:
                if read(self.pipeline, self.pages[turn]) != self.expected[turn]:
                    self.faults.append(f"another text for page {turn}")
            except TarnError as error:
                self.faults.append(error)
            self.seconds.append(time.perf_counter() - start)

    def p99_during(self, work: Callable[[], None]) -> float:
        first = len(self.seconds)
        work()
        return float(np.percentile(self.seconds[first:] or [0], 99)) * 1e3

    def stop(self) -> None:
        self.stopping = True
        for thread in self.threads:
            thread.join()


def many_swaps(setting: Setting) -> None:
    versions = [second_version(setting.folder), MODELS / "ppocr-v4/rec.onnx"]
    names = (
        ["awkward/plain.png"] if setting.short else [f"pages/page-{i:02}.jpg" for i in range(24)]
    )
    swaps = setting.count(1000, 6)
    with Pipeline(
        setting.light_config() if setting.short else V4_CONFIG, setting.device
    ) as pipeline:

        def swap(count: int) -> None:
            for turn in range(count):
                pipeline.swap_model("recognizer", versions[turn % 2])

        def settled_figures() -> tuple[int, int, int]:
            time.sleep(0.3)  # A thread that Python has joined may not have ended yet.
            trim_pool(setting.device)
            return setting.device_bytes(), setting.host_bytes(), gauges.process_figure("Threads")

        def with_traffic(work: Callable[[], None]) -> float:
            traffic = Traffic(pipeline, [load_rgb(name) for name in names], 16)
            start = time.perf_counter()
            time.sleep(setting.count(2, 0))
            p99 = traffic.p99_during(work)
            traffic.stop()
            setting.require(
                not traffic.faults,
                f"{len(traffic.seconds)} requests in {time.perf_counter() - start:.0f} s, "
                f"faults: {traffic.faults[:1]}",
            )
            return p99

        calm = with_traffic(lambda: time.sleep(setting.count(8, 1)))
        with_traffic(lambda: swap(setting.count(50, 2)))
        before = settled_figures()
        swapping = with_traffic(lambda: swap(swaps))
        device, resident, threads = (b - a for a, b in zip(before, settled_figures(), strict=True))
    setting.require_on_gpu(device, 16, f"after {swaps} swaps")
    setting.require_within(resident, 32, f"resident after {swaps} swaps")
    setting.require(threads <= 0, f"threads: {threads:+}")
    if not setting.short:
        setting.require(
            swapping <= 2 * calm, f"p99 is {swapping:.1f} ms with swaps and {calm:.1f} ms without"
        )


def tight_budgets(setting: Setting) -> None:
    """Every budget, by the pool's granule, down to the first that is refused."""
    names = sorted(path.name for path in (OCR_DATA / "pages").glob("*.jpg"))
    pages = (
        [load_rgb("awkward/plain.png")] * 3
        if setting.short
        else [load_rgb(f"pages/{name}") for name in names]
    )
    config = setting.light_config() if setting.short else V4_CONFIG
    with Pipeline(config, setting.device) as pipeline:
        expected = [read(pipeline, page) for page in pages]
    budget = setting.count(96 if setting.on_gpu else 160, 34)
    most_different = evictions = 0
    while True:
        tarn.shutdown()
        tarn.configure_pool(setting.device, budget=budget * MIB)
        try:
            with (
                Pipeline(config, setting.device) as pipeline,
                ThreadPoolExecutor(8) as threads,
            ):
                got = list(threads.map(lambda page: read(pipeline, page), pages))
                evictions = sum(
                    model["evictions"] for model in pipeline.accounts()["models"].values()
                )
        except TarnError as error:
            refusal = error
            break
        different = sum(
            (Counter(a) - Counter(b)).total() + abs(len(a) - len(b))
            for a, b in zip(got, expected, strict=True)
        )
        most_different = max(most_different, different)
        if pool_stats(setting.device)["peak_held_bytes"] > budget * MIB:
            setting.require(False, f"the pool stays within {budget} MiB")
        budget -= 2
    setting.require(
        most_different <= 2 * setting.on_gpu,
        f"down to {budget + 2} MiB on 8 threads, {most_different} lines differ at most",
    )
    setting.require(evictions > 0, f"{evictions} evictions at the last")
    has_numbers = all(
        part in str(refusal) for part in ("needs", f"budget is {budget} MiB", "held by")
    )
    setting.require(
        isinstance(refusal, tarn.OverBudgetError) and has_numbers, f"below that: {refusal}"
    )


SCENARIOS: dict[str, Callable[[Setting], None]] = {
    "many_runs": many_runs,
    "many_sizes": many_sizes,
    "many_swaps": many_swaps,
    "tight_budgets": tight_budgets,
}
