"""Gets a row's file, and prints its figures as JSON: compare.py NAME FOLDER DEVICE PRECISION..."""

import json
import math
import sys
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import tarn
from bench.published.catalog import ROWS
from bench.published.sources import Order, seeded_cases
from bench.zoo.catalog import Feeds
from bench.zoo.compare import check_forms, errors, references


def file_of(folder: Path, name: str) -> Path:
    path, row = folder / f"{name}.onnx", ROWS[name]
    if not path.exists():
        unfinished = folder / f"{name}.partial.onnx"
        cases = partial(seeded_cases, row.cases)
        with redirect_stdout(sys.stderr):
            row.source(Order(unfinished, folder / "downloads", cases, partial(file_of, folder)))
        unfinished.rename(path)
    return path


def nudged(path: Path) -> bytes:
    """The model with each of its float weights moved to the next float, which changes it as much
    as adding in another order does. Single numbers stay, since a mask's 1 must be exactly that."""
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and math.prod(tensor.dims) > 1:
            moved = np.nextafter(onnx.numpy_helper.to_array(tensor), np.float32(np.inf))
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(moved), tensor.name))
    return bytes(model.SerializeToString())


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
    expected = references(path, cases)
    if not all(x.size for x in expected[0].values()):
        sys.exit("an output is empty, so the row would show nothing")
    figures = {}
    if ROWS[name].rounds:
        figures["spread"] = largest_error(references(path, cases, "ORT_ENABLE_ALL"), expected)
        figures["nudged"] = largest_error(references(nudged(path), cases), expected)
    for precision in precisions:
        with tarn.Session(path, device, precision) as session:
            figures[precision] = largest_error(list(map(session.run, cases)), expected)
            start = time.perf_counter()
            session.run(cases[0])
            figures["ms"] = 1e3 * (time.perf_counter() - start)
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
