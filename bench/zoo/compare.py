"""Prints a row's figures as JSON: compare.py NAME MODEL DEVICE PRECISION..."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import onnxruntime

import tarn
from bench.arrays import relative_error
from bench.zoo.catalog import ROWS, Feeds


def references(
    model: str | Path | bytes, cases: list[Feeds], level: str = "ORT_DISABLE_ALL"
) -> list[Feeds]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(None, feeds), strict=True)) for feeds in cases]


def check_forms(got: Feeds, expected: Feeds) -> None:
    forms = [{name: (x.shape, x.dtype) for name, x in side.items()} for side in (got, expected)]
    if forms[0] != forms[1]:
        sys.exit(f"the outputs are {forms[0]}, not {forms[1]}")


def errors(got: Feeds, expected: Feeds) -> list[float]:
    """For each output."""
    check_forms(got, expected)
    return [relative_error(got[name], expected[name]) for name in expected]


def main(name: str, path: str, device: str, *precisions: str) -> None:
    row, random = ROWS[name], np.random.default_rng(1)
    # The last case has the shape of the first, so on a GPU it runs as a graph.
    cases = [row.feeds(random, batch) for batch in (*row.batches, row.batches[0])]
    expected = references(path, cases)
    # Unlike Python's, NumPy's minimum and maximum keep a NaN.
    figures = {"effect": np.min(errors(expected[-1], expected[0]))}
    for precision in precisions:
        with tarn.Session(path, device, precision) as session:
            figures[precision] = np.max(list(map(errors, map(session.run, cases), expected)))
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
