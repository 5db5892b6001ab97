"""Gets a row's file, and prints its figures as JSON: compare.py NAME FOLDER DEVICE PRECISION..."""

import json
import sys
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

import tarn
from bench.published.catalog import ROWS
from bench.published.sources import Order, seeded_cases
from bench.zoo.catalog import Feeds
from bench.zoo.compare import check_forms, errors


def file_of(folder: Path, name: str) -> Path:
    path, row = folder / f"{name}.onnx", ROWS[name]
    if not path.exists():
        unfinished = folder / f"{name}.partial.onnx"
        cases = partial(seeded_cases, row.cases)
        with redirect_stdout(sys.stderr):
            row.source(Order(unfinished, folder / "downloads", cases, partial(file_of, folder)))
        unfinished.rename(path)
    return path


def references(path: Path, cases: list[Feeds], level: str) -> list[Feeds]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(None, feeds), strict=True)) for feeds in cases]


def largest_error(got: list[Feeds], expected: list[Feeds]) -> float:
    """Of any output, over all the cases together, since one case may be a single score."""
    for one, wanted in zip(got, expected, strict=True):
        check_forms(one, wanted)
    joined = [
        {name: np.concatenate([case[name].ravel() for case in side]) for name in side[0]}
        for side in (got, expected)
    ]
    return float(np.max(errors(*joined)))  # Unlike Python's, NumPy's maximum keeps a NaN.


def main(name: str, folder: str, device: str, *precisions: str) -> None:
    path = file_of(Path(folder), name)
    cases = seeded_cases(ROWS[name].cases, path)
    cases.append(cases[0])  # On a GPU, this one runs as graphs.
    expected = references(path, cases, "ORT_DISABLE_ALL")
    if not all(x.size for x in expected[0].values()):
        sys.exit("an output is empty, so the row would show nothing")
    figures = {}
    if ROWS[name].rounds:
        figures["spread"] = largest_error(references(path, cases, "ORT_ENABLE_ALL"), expected)
    for precision in precisions:
        with tarn.Session(path, device, precision) as session:
            figures[precision] = largest_error(list(map(session.run, cases)), expected)
            start = time.perf_counter()
            session.run(cases[0])
            figures["ms"] = 1e3 * (time.perf_counter() - start)
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
