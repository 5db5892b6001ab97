"""Large sets and graphs get the right answers, and arithmetic stays on Tarn's own threads."""

import json

import numpy as np
import pytest
from graphs import DEVICE, Graph
from test_package import python

import tarn

NMS = """
version: 1
inputs: {boxes: boxes}
steps: {kept: {op: nms, from: boxes, max_boxes: 100000}}
outputs: {kept: kept.index}
"""
ASSIGN = """
version: 1
inputs: {lines: boxes, areas: boxes}
steps: {regions: {op: assign, from: lines, regions: areas}}
outputs: {regions: regions.score, held: {fields: {by: regions.score, line: regions.item_score}}}
"""
# It has a product on four of OpenBLAS's threads, to show that they can be seen to wake.
SHARES_OPENBLAS = """
import ctypes, json, os, pathlib, re
os.environ.update(TARN_THREADS="1", OPENBLAS_THREAD_TIMEOUT="4")
others = set(os.listdir("/proc/self/task"))
blas = ctypes.CDLL("libopenblas.so.0")
blas.openblas_set_num_threads(4)
tasks = [pathlib.Path("/proc/self/task", t) for t in set(os.listdir("/proc/self/task")) - others]

def sleeps():
    while True:
        text = "".join((task / "status").read_text() for task in tasks)
        if text.count("(sleeping)") == len(tasks):
            return sum(map(int, re.findall(r"\\nvoluntary_ctxt_switches:\\s*(\\d+)", text)))

x = np.ones((500, 500), np.float32)
with tarn.Session(MODEL, "cpu") as session:
    before = sleeps()
    session.run({"input0": x, "input1": x})
    by_tarn = sleeps() - before
one, out = ctypes.c_float(1), x.copy()
layout, operand = (101, 111, 111, 500, 500, 500), (x.ctypes, 500)
blas.cblas_sgemm(*layout, one, *operand, *operand, one, out.ctypes, 500)
print(json.dumps([by_tarn, sleeps() > before, blas.openblas_get_num_threads()]))
"""


def written(folder, config):
    (folder / "config.yaml").write_text(config)
    return folder / "config.yaml"


def test_nms_keeps_the_better_of_each_of_50_000_pairs(tmp_path):
    pair = np.arange(100_000) // 2
    left, top = pair % 250 * 20 + np.arange(100_000) % 2, pair // 250 * 20
    scores = np.random.default_rng(0).permutation(100_000)
    boxes = np.stack([left, top, left + 10, top + 10, scores], axis=1)
    with tarn.Pipeline(written(tmp_path, NMS), DEVICE) as pipeline:
        kept = pipeline.run(boxes=boxes)["kept"]
    assert kept == (2 * np.arange(50_000) + scores.reshape(-1, 2).argmax(axis=1)).tolist()


def test_nms_stops_at_the_time_limit(tmp_path):
    """Thin quads that all cross at one point must be measured in pairs, which would take more of
    the processor than the program is allowed."""
    finished = python(f"""
import resource
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
turns = np.exp(1j * np.linspace(0, np.pi, 100_000))[:, None]
corners = turns * (np.array([-1, 1, 1, -1]) * 1e4 + np.array([-1, -1, 1, 1]) * 0.01j)
with tarn.Pipeline({str(written(tmp_path, NMS))!r}, DEVICE) as pipeline:
    pipeline.run(boxes=np.stack([corners.real, corners.imag], axis=2), timeout=0.5)
""")
    assert "TimedOutError" in finished.stderr


def test_assign_places_thousands_of_lines_and_empty_regions(tmp_path):
    """Down the page come a picture and then its caption, which two equal regions hold."""
    count = 20_000
    numbers = np.arange(count)

    def boxes(top, height, scores):
        tops = 100 * numbers + top
        return np.stack([0 * tops, tops, 0 * tops + 200, tops + height, scores], axis=1)

    pictures, captions = boxes(0, 50, 2 * numbers), boxes(55, 30, 2 * numbers + 1)
    shuffled = np.random.default_rng(0).permutation(np.concatenate([pictures, captions]))
    areas = np.concatenate([shuffled, boxes(55, 30, -1 - numbers)])
    with tarn.Pipeline(written(tmp_path, ASSIGN), DEVICE) as pipeline:
        outputs = pipeline.run(lines=boxes(60, 20, numbers), areas=areas)
    assert outputs["regions"] == list(range(2 * count))
    assert outputs["held"] == [{"by": 2 * i + 1, "line": i} for i in range(count)]


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("outer", range(4))
@pytest.mark.parametrize("inner", range(4))
def test_concatenations_nest_on_any_axes(tmp_path, rows, outer, inner):
    g = Graph(tmp_path)
    x = g.input(rows, 8, 3, 5)
    parts = [g.conv(x, 8, 8) for _ in range(3)]
    first = g.Concat(parts[0], parts[1], axis=inner)
    second = g.Concat(parts[2], parts[0], axis=inner)
    whole = g.Concat(first, second, first, axis=outer)
    g.check([g.Neg(whole), g.Abs(parts[0]), g.Abs(second)])


def test_thousands_of_concatenations_nest(tmp_path):
    g = Graph(tmp_path)
    x = g.conv(g.input(1, 8, 1, 2), 8, 8)
    whole = g.Neg(x)
    for i in range(2000):
        whole = g.Concat(whole, g.Add(x, float(i)), axis=1)
    g.check(g.Neg(whole))


@pytest.mark.parametrize("sides", [(130, 70, 200), (1, 5000, 65), (65, 1, 3), (3, 100_000, 2)])
@pytest.mark.parametrize("turned", [False, True])
def test_a_product_of_many_pieces_is_right(tmp_path, sides, turned):
    g = Graph(tmp_path)

    def matrix(rows, columns):
        if turned:
            return g.Transpose(g.input(2, columns, rows, scale=1), perm=[0, 2, 1])
        return g.input(2, rows, columns, scale=1)

    g.check(g.MatMul(matrix(*sides[:2]), matrix(*sides[1:])))


@pytest.mark.skipif(DEVICE != "cpu", reason="only the CPU uses OpenBLAS")
def test_openblas_keeps_its_setting_and_its_threads_get_no_work(tmp_path):
    g = Graph(tmp_path)
    g.save(g.MatMul(g.input(500, 500), g.input(500, 500)))
    finished = python(f"MODEL = {str(g.path)!r}\n{SHARES_OPENBLAS}")
    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout) == [0, True, 4]
