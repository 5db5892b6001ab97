"""Times Tarn beside ONNX Runtime on the CPU, with as many threads, and prints a Markdown table.

The rows are the zoo's, and the published models that compute in floats. Their files come from
`./dev zoo` and `./dev published`; a row whose file is not there yet is passed over.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime

import tarn
from bench.published import catalog as published
from bench.published.sources import seeded_cases
from bench.zoo import catalog as zoo
from bench.zoo.__main__ import print_cells

LEAST_TURNS = 5


def rows(cache: Path) -> Iterator[tuple[str, Path, Callable[[Path], zoo.Feeds]]]:
    def first_of_zoo(row: zoo.Row) -> Callable[[Path], zoo.Feeds]:
        return lambda _: row.feeds(np.random.default_rng(1), 1)

    def first_case(row: published.Row) -> Callable[[Path], zoo.Feeds]:
        return lambda path: seeded_cases(row.cases, path)[0]

    for name, row in zoo.ROWS.items():
        yield f"zoo/{name}", cache / "zoo" / name / "model.onnx", first_of_zoo(row)
    for name, file in published.ROWS.items():
        if not file.rounds and "-bit" not in name:
            yield f"published/{name}", cache / f"published/{name}.onnx", first_case(file)


def median_seconds(runs: list[Callable[[], object]], seconds: float) -> list[float]:
    """The sides take turns, so that a machine whose speed drifts treats them alike. Each turn
    starts with an untimed run, and so finds its own data in the cache and its threads awake.
    """
    times: list[list[float]] = [[] for _ in runs]
    end = time.perf_counter() + seconds
    while len(times[0]) < LEAST_TURNS or time.perf_counter() < end:
        for run, taken in zip(runs, times, strict=True):
            run()
            start = time.perf_counter()
            run()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def measure(path: Path, feeds: zoo.Feeds, threads: int, seconds: float) -> list[float]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    # Its threads spin as usual while it runs, but not on into Tarn's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    peer = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    with tarn.Session(path, "cpu") as session:
        return median_seconds([lambda: session.run(feeds), lambda: peer.run(None, feeds)], seconds)


def main() -> int:
    parser = argparse.ArgumentParser(prog="host-speed", description=__doc__)
    add = parser.add_argument
    add("words", nargs="*", metavar="WORD", help="only the rows whose names contain one of these")
    add("--threads", type=int, default=1, help="for each side (default: 1)")
    add("--seconds", type=float, default=1, help="the least time for each row (default: 1)")
    options = parser.parse_args()
    os.environ["TARN_THREADS"] = str(options.threads)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tarn"
    print_cells("model", "Tarn, ms", "ONNX Runtime, ms", "ratio")
    print_cells(*["---"] * 4)
    ratios = {}
    for name, path, feeds_for in rows(cache):
        if path.exists() and any(word in name for word in options.words or [""]):
            ours, theirs = measure(path, feeds_for(path), options.threads, options.seconds)
            ratios[name] = ours / theirs
            print_cells(name, f"{ours * 1e3:.3f}", f"{theirs * 1e3:.3f}", f"{ratios[name]:.2f}")
    if not ratios:
        sys.exit("no row has its file; run ./dev zoo and ./dev published first")
    mean = statistics.geometric_mean(ratios.values())
    worst = max(ratios, key=ratios.__getitem__)
    print(
        f"\n{len(ratios)} rows: {mean:.2f} as a geometric mean, "
        f"and {ratios[worst]:.2f} at worst, for {worst}."
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
