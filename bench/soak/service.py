"""A service's life: four pipelines in a tight budget, 32 threads, random sizes, swaps, reloads,
bad inputs and short time limits. Half of the good requests go through pipeline_submit, and some of
those are cancelled. Priorities are random. Every answer is checked: within a tolerance or by its
meaning where a model has `batching`, and bit for bit in the pipeline that has none.

The time is split into rounds. After each the threads pause, the pool is trimmed, and the process is
measured. A trim drops plans and spare seats, but the allocator's and the driver's own caches fill
during the first rounds, so those are not judged."""

import faulthandler
import itertools
import random
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from statistics import median
from typing import NamedTuple

import numpy as np

import tarn
from bench import gauges
from bench.paths import OCR_DATA
from bench.soak.clients import (
    Client,
    Dense,
    DenseModels,
    ExactDense,
    Painter,
    Reader,
    WrongAnswerError,
)
from bench.soak.sending import Manner, stray_callbacks
from bench.soak.setting import Setting
from bench.synthetic import MIB
from tarn._options import Priority

THREADS = 32
BUDGET = 64 * MIB
DENSE_MEBIBYTES = 20
SECONDS_BETWEEN_CHANGES = 0.2
SECONDS_TO_MEET = 60
SECONDS_TO_HANG = 120
PRIORITIES: list[Priority | None] = [None, "low", "normal", "high"]


class Figures(NamedTuple):
    """Bytes are those beyond what the pool holds."""

    device: int
    resident: int
    heap: int
    threads: int
    descriptors: int
    driver_objects: int


def await_idle_queues() -> None:
    """The threads that answer submissions end soon after their last. If they never do, that is a
    hang like any other."""
    while {"tarn runner", "tarn watcher"} & set(gauges.thread_names()):
        time.sleep(0.05)


def measure(setting: Setting) -> Figures:
    await_idle_queues()
    tarn.trim_pool(setting.device)
    stats = tarn.pool_stats(setting.device)
    held = stats["held_bytes"]
    return Figures(
        setting.device_bytes() - held if setting.on_gpu else 0,
        setting.host_bytes() - (0 if setting.on_gpu else stats["weight_bytes"]),
        gauges.heap_bytes(),
        gauges.process_figure("Threads"),
        len(gauges.open_files()),
        stats["driver_objects"],
    )


def refused(refusal: type[tarn.TarnError], call: Callable[[], object]) -> None:
    with suppress(refusal):
        call()
        raise WrongAnswerError(f"no {refusal.__name__}")


class Service:
    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.reader, self.painter = Reader(setting), Painter(setting)
        heavy = DenseModels(setting.folder, DENSE_MEBIBYTES)
        self.dense, self.narrow_rows = Dense(setting, heavy), heavy.rows[:, 1:]
        self.clients: list[Client] = [
            self.reader,
            self.painter,
            self.dense,
            ExactDense(setting, heavy),
        ]
        self.photo = (OCR_DATA / "pages/page-00.jpg").read_bytes()
        self.vast = np.zeros((2400, 2400), np.uint8)
        self.junk = setting.folder / "junk.onnx"
        self.junk.write_text("<html>")
        self.changes = itertools.count()
        self.lock = threading.Lock()
        self.counts: Counter[str] = Counter()
        self.faults: list[str] = []

    def send_bad(self, chance: random.Random) -> None:
        read, paint = self.reader.pipeline.run, self.painter.pipeline.run
        cut = chance.randrange(len(self.photo) * 3 // 4)
        calls: list[tuple[type[tarn.TarnError], Callable[[], object]]] = [
            (tarn.BadInputError, lambda: read(page=self.photo[:cut])),
            (tarn.BadInputError, lambda: read(page=b"\x89PNG" + chance.randbytes(cut % 999))),
            (tarn.BadInputError, lambda: paint()),
            (tarn.BadInputError, lambda: paint(page=self.vast, overrides={"boxes.unclip": "x"})),
            (tarn.BadInputError, lambda: self.dense.pipeline.run(rows=self.narrow_rows)),
            (tarn.OverBudgetError, lambda: paint(page=self.vast)),
        ]
        refused(*chance.choice(calls))

    def request(self, chance: random.Random) -> str:
        client, kind = chance.choice(self.clients), chance.random()
        if kind < 0.1:
            self.send_bad(chance)
            return "refused"
        is_hurried, is_withdrawn = kind < 0.15, kind > 0.9
        manner = Manner(
            priority=chance.choice(PRIORITIES),
            timeout=10 ** chance.uniform(-4, 0) if is_hurried else None,
            submitted=is_withdrawn or chance.random() < 0.45,
            cancel_after=10 ** chance.uniform(-5, -1) if is_withdrawn else None,
        )
        try:
            client.ask(chance, manner)
        except tarn.TimedOutError:
            if not is_hurried:
                raise
            return "timed out"
        except tarn.CancelledError:
            if not is_withdrawn:
                raise
            return "cancelled"
        return "submitted" if manner.submitted else "called"

    def change(self, _: random.Random) -> str:
        time.sleep(SECONDS_BETWEEN_CHANGES)
        lap, which = divmod(next(self.changes), len(self.clients))
        client = self.clients[which]
        if lap % 5 == 1:
            refused(tarn.BadModelError, lambda: client.pipeline.swap_model(client.model, self.junk))
        if lap % 5 == 3:
            client.pipeline.reload()
        else:
            client.swap(1 - lap % 2)
        return "changes"

    def serve(self, rounds: int, seconds: float) -> list[Figures]:
        """The same threads serve throughout, so that a count of threads is exact."""
        turn = threading.Barrier(THREADS + 2)
        going = threading.Event()

        def keep_on(act: Callable[[random.Random], str], seed: int) -> None:
            chance = random.Random(seed)
            for _ in range(rounds):
                turn.wait()
                while True:
                    self.record(act, chance)
                    if not going.is_set():
                        break
                turn.wait()
            turn.wait()

        acts = [self.change] + [self.request] * THREADS
        threads = [threading.Thread(target=keep_on, args=(a, i)) for i, a in enumerate(acts)]
        for thread in threads:
            thread.start()
        figures, start = [], time.monotonic()
        print("   seconds  requests   GPU MiB   RSS MiB  heap MiB  threads  files  driver objects")
        for number in range(1, rounds + 1):
            faulthandler.dump_traceback_later(seconds + SECONDS_TO_HANG, exit=True)
            going.set()
            turn.wait()
            time.sleep(max(start + number * seconds - time.monotonic(), 0))
            if number == rounds:
                self.await_a_batch()
            going.clear()
            turn.wait()
            for client in self.clients:
                client.swap(0)  # Pipelines share a model's files only while their versions agree.
            figures.append(measure(self.setting))
            self.show(time.monotonic() - start, figures[-1])
        faulthandler.cancel_dump_traceback_later()
        turn.wait()
        for thread in threads:
            thread.join()
        return figures

    def await_a_batch(self) -> None:
        """In a short run on busy cores, no two requests may have met at a model yet."""
        deadline = time.monotonic() + SECONDS_TO_MEET
        while max(map(requests_a_run, self.clients)) == 1 and time.monotonic() < deadline:
            time.sleep(0.2)

    def record(self, act: Callable[[random.Random], str], chance: random.Random) -> None:
        try:
            outcome = act(chance)
        except Exception as error:
            outcome = "faults"
            if len(self.faults) < 5:
                self.faults.append(repr(error))
        with self.lock:
            self.counts[outcome] += 1

    def show(self, seconds: float, now: Figures) -> None:
        requests = self.counts.total() - self.counts["changes"]
        sizes = "".join(f"{size / MIB:10.1f}" for size in (now.device, now.resident, now.heap))
        counts = f"{now.threads:9}{now.descriptors:7}{now.driver_objects:16}"
        print(f"{seconds:10.0f}{requests:10}{sizes}{counts}", flush=True)


def judge_growth(setting: Setting, figures: list[Figures]) -> None:
    """The last third of the rounds against the middle third."""
    third = len(figures) // 3
    earlier, later = (
        Figures(*(round(median(column)) for column in zip(*part, strict=True)))
        for part in (figures[third:-third], figures[-third:])
    )
    if not (setting.short and setting.on_gpu):  # The driver's graphs are still being built.
        setting.require_on_gpu(later.device - earlier.device, 32, "beyond the pool")
        setting.require_within(later.resident - earlier.resident, 32, "resident")
    setting.require(
        later.threads <= earlier.threads, f"threads: {later.threads - earlier.threads:+}"
    )
    more = later.descriptors - earlier.descriptors
    setting.require(more <= 0, f"descriptors: {more:+}")


def requests_a_run(client: Client) -> float:
    """From the metrics, since those carry on through swaps and reloads."""
    text = tarn.metrics(client.pipeline)
    series = re.findall(r"^tarn_model_batch_requests_(sum|count)\S* (\d+)$", text, re.MULTILINE)
    requests, runs = (sum(int(n) for name, n in series if name == x) for x in ("sum", "count"))
    return requests / runs


def judge_answers(setting: Setting, served: Service) -> None:
    counts = served.counts
    kinds = "called", "submitted", "cancelled", "refused", "changes"
    setting.require(
        not served.faults and all(counts[kind] for kind in kinds),
        f"{counts['called']} calls and {counts['submitted']} submissions answered rightly, "
        f"{counts['refused']} bad requests refused, {counts['timed out']} timed out, "
        f"{counts['cancelled']} cancelled, {counts['changes']} swaps and reloads, "
        f"and {counts['faults']} faults {served.faults or ''}",
    )
    setting.require(not stray_callbacks, f"{len(stray_callbacks)} callbacks too many")
    sizes = [requests_a_run(client) for client in served.clients]
    setting.require(
        max(sizes) > 1 and sizes[-1] == 1,
        f"requests to a run: {', '.join(f'{size:.2f}' for size in sizes)}; "
        "the last pipeline has no batching",
    )


def service(setting: Setting) -> None:
    tarn.configure_pool(setting.device, budget=BUDGET)
    served = Service(setting)
    rounds = setting.count(12, 3)
    minutes = setting.minutes or (0.05 if setting.short else 5 if setting.on_gpu else 10)
    figures = served.serve(rounds, minutes * 60 / rounds)
    judge_answers(setting, served)
    accounts = [client.pipeline.accounts() for client in served.clients]
    evictions = sum(model["evictions"] for each in accounts for model in each["models"].values())
    peak = accounts[0]["pool"]["peak_held_bytes"]
    setting.require(
        peak <= BUDGET and evictions,
        f"the pool's peak is {peak // MIB} of {BUDGET // MIB} MiB, with {evictions} evictions of "
        "the models now loaded",
    )
    judge_growth(setting, figures)
    for client in served.clients:
        client.pipeline.close()
    tarn.trim_pool(setting.device)
    setting.require(tarn.pool_stats(setting.device)["held_bytes"] == 0, "the pool ends empty")


SCENARIOS: dict[str, Callable[[Setting], None]] = {"service": service}
