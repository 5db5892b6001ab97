"""The benchmark's own logic. No test here depends on how long anything takes."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from graphs import DEVICE
from test_command import STRIP, tarn

from bench.arrays import relative_error
from bench.ocr import edit_distance, line_f1, read_images, word_error_rate
from bench.paths import CONFIG, V4_CONFIG
from bench.speed import sheets, traffic
from bench.speed.breakdown import print_kernels
from bench.speed.catalog import NETWORKS, WIDER, network_for
from bench.speed.children import Child, Failure
from bench.speed.floor import Work, work_of
from bench.speed.networks import Outcome, add_row
from bench.speed.report import Report, Target

Capture = pytest.CaptureFixture[str]


def test_the_command_times_encoded_images_and_each_input(tmp_path: Path) -> None:
    options = "--device", DEVICE, "--rounds=3", "--json", "--encoded"
    figures = json.loads(tarn("bench", CONFIG, STRIP, STRIP, *options).stdout)
    assert figures["requests"] == 6
    assert len(figures["first_ms_by_input"]) == len(figures["p50_ms_by_input"]) == 2
    assert figures["first_pass_p50_ms"] == min(figures["first_ms_by_input"])
    (tmp_path / "notes.png").write_text("hello")
    assert "JPEG" in tarn("bench", CONFIG, tmp_path / "notes.png", *options, status=1).stderr
    assert "No such file" in tarn("bench", CONFIG, tmp_path / "absent", *options, status=1).stderr
    assert json.loads(tarn("bench", CONFIG, f"page={STRIP}", *options).stdout)["requests"] == 3


@pytest.mark.parametrize(
    ("ours", "peer", "difference", "verdict", "warns"),
    [
        (0.27, 0.83, 0.01, "met", False),
        (0.28, 0.83, 0.01, "missed", False),
        (0.3, 0.95, 0.01, "met", True),
        (0.4, 0.83, 0.5, "wrong output", False),
        (0.4, 0.83, float("nan"), "wrong output", False),
    ],
)
def test_only_a_wrong_output_is_an_error(
    capsys: Capture, ours: float, peer: float, difference: float, verdict: str, warns: bool
) -> None:
    report = Report()
    add_row(report, Outcome(NETWORKS["detector"], ours, peer, difference, Work(1, 1, 1, 1)))
    assert capsys.readouterr().out.endswith(f"  {verdict}\n")
    assert bool(report.errors) == (verdict == "wrong output")
    assert bool(report.notes) == warns


def test_a_failure_costs_only_the_rows_still_owed(capsys: Capture) -> None:
    report, first, second = Report(), Target("first", "", 2), Target("second", "", 2)
    with report.attempt("both", first, second):
        report.row(first, 3)
        raise Failure("it broke")
    _, *rows = capsys.readouterr().out.splitlines()
    assert [row.split("  ")[-1] for row in rows] == ["missed", "not measured"]
    assert report.errors == ["both: it broke"]


@pytest.mark.parametrize(
    ("program", "seconds", "reason"),
    [("input()", 0, "out of time"), ("raise SystemExit('no luck')", 60, "status 1\n.*no luck")],
)
def test_a_child_that_hangs_or_dies_is_a_failure(program: str, seconds: int, reason: str) -> None:
    with Child(sys.executable, "-c", program) as child, pytest.raises(Failure, match=reason):
        child.answer(seconds)
    assert child.process.returncode


def test_driver_calls_are_told_apart() -> None:
    free = ["cuGraphLaunch", "cuStreamWaitEvent", "cuEventQuery", "cuMemGetInfo", traffic.DOWNLOAD]
    waiting = ["cuStreamSynchronize", "cuCtxSynchronize_v2", "cuMemcpyDtoH_v2_ptds"]
    polling = ["cuCtxPushCurrent_v2", "cuStreamQuery", "cuCtxPopCurrent_v2"] * 5
    taking = ["cuMemCreate", "cuMemMap", "cuMemAlloc_v2", "cuMemHostRegister_v2"]
    calls = [traffic.plain_name(name) for name in free + waiting + polling + taking]
    assert traffic.waits([*calls, traffic.PAGEABLE_DOWNLOAD]) == 5
    assert traffic.allocations(calls) == 4


def test_scores_count_spaces_and_order() -> None:
    pages = [(["c d", "ab"], ["a b", "c d"])]
    assert (line_f1(pages), line_f1(pages, gap="")) == (0.5, 1)
    assert word_error_rate(pages) == 3 / 4
    assert edit_distance(list("kitten"), list("sitting")) == 3
    assert (edit_distance([], ["a"]), edit_distance(["a", "b"], [])) == (1, 2)


def test_overlapping_work_counts_once(capsys) -> None:
    spans = [("c", 30, 35), ("a", 0, 10), ("b", 2, 4), ("b", 8, 12)]
    print_kernels("kernel", [(name, start * 10**6, end * 10**6) for name, start, end in spans], 1)
    rows = map(str.split, capsys.readouterr().out.splitlines()[2:])
    assert {name: float(ms) for name, _, ms in rows} == {"a": 10, "b": 2, "c": 5, "all": 17}


@pytest.mark.models("ppocr-v4")
def test_each_sheet_has_one_line_of_a_new_width(tmp_path: Path) -> None:
    steps = []
    for row in read_images(sheets.with_new_widths(tmp_path, 12), DEVICE, config=V4_CONFIG):
        (line,) = row["lines"]
        width, height, *_ = np.linalg.norm(np.diff(line["quad"], axis=0), axis=1)
        steps.append(np.ceil(max(48 * width / height, 320) / 64))
    assert len(set(steps)) == len(steps)


def test_the_floor_counts_each_product_once() -> None:
    torch = pytest.importorskip("torch")
    from bench.speed.peer import trace

    layers = torch.nn.Conv2d(4, 6, 3, groups=2), torch.nn.ReLU(), torch.nn.Linear(5, 2, bias=False)
    work = work_of(trace(torch.nn.Sequential(*layers), torch.ones(1, 4, 9, 7)))
    weights, values = 108 + 6 + 10, 252 + 210 + 210 + 84
    assert work == Work(2, 2 * weights, 2 * values, 2 * (210 * 18 + 84 * 5))


@pytest.mark.skipif(DEVICE != "cpu", reason="it uses no GPU")
@pytest.mark.parametrize("name", [*NETWORKS, *(name for name in WIDER if name.endswith("@1"))])
def test_the_peer_is_one_graph_that_agrees_with_onnx_runtime(name: str, tmp_path: Path) -> None:
    torch = pytest.importorskip("torch")
    pytest.importorskip("torchvision")
    pytest.importorskip("transformers")
    from bench.speed import peer
    from bench.zoo.compare import references

    network = network_for(name, "cpu")
    path, feeds = network.path(tmp_path), network.feeds()
    if network.in_zoo:
        path.parent.mkdir()
        command = [sys.executable, "-m", "bench.zoo.export", network.model, str(path.parent)]
        subprocess.run(command, check=True)
    expected = references(str(path), [feeds])[0].values()
    inputs = list(map(torch.from_numpy, feeds.values()))
    with torch.no_grad():
        eager = peer.eager_network(network, tmp_path, inputs)
        traced = peer.trace(eager, *inputs)
        torch.compiler.reset()
        module = eager if network.in_zoo else traced
        got = torch.compile(module, backend="eager", fullgraph=True)(*inputs)
    for ours, theirs in zip(torch.utils._pytree.tree_leaves(got), expected, strict=True):
        assert relative_error(ours.numpy(), theirs) < 1e-3
    assert ("batch_norm" in traced.code) == (network.model in ("densenet121", "iresnet50"))
    assert "scaled_dot_product_attention" in traced.code or network.model != "vit-b"
