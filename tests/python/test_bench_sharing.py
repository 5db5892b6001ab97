"""The sharing benchmark and its load generator, on tiny sizes and always on the CPU. No test here
depends on how long anything takes."""

import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import tarn
from bench.arrays import relative_error
from bench.sharing import images
from bench.sharing.__main__ import ROWS
from bench.sharing.checks import check_letters, check_scores
from bench.sharing.generator import Generator
from bench.sharing.report import SharingReport
from bench.sharing.resnets import MODEL, Design, Family
from bench.sharing.setting import TINY
from bench.speed.children import Failure
from bench.speed.report import Target


@pytest.fixture
def generator(tmp_path):
    """Its fleet 0 is three models, with two inputs."""
    family = Family(TINY, tmp_path / "models")
    configs = [family.config(family.model(seed)) for seed in range(3)]
    with Generator("cpu") as generator:
        opened = generator.open(configs, images.tiles(tmp_path, TINY.side, 2), models=[MODEL])
        assert opened == {"fleet": 0, "models_held": 3}
        yield generator


@pytest.mark.models("ppocr-v4")
def test_the_rehearsal_measures_every_target():
    options = "--device=cpu", "--seconds=0.1", "--warm-up=0", "--settle=0.01"
    finished = subprocess.run(
        [sys.executable, "-m", "bench.sharing", *options],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    lines = finished.stdout.splitlines()
    for target in (target for _, targets in ROWS.values() for target in targets):
        (line,) = (line for line in lines if line.startswith(target.title) and str(target) in line)
        # A share of the pages' rate needs a page to have ended within the measurement.
        assert line.endswith(("  met", "  missed")) or "pages' rate" in line


def test_arrivals_keep_their_rate_and_the_warm_up_is_not_counted(generator):
    stream = {"fleet": 0, "per_second": 400, "choice": "zipf", "priority": "high"}
    (figures,) = generator.measure(0.25, 0.5, [stream])["streams"]
    assert figures["failures"] == 0
    assert 160 < figures["requests"] < 240  # The schedule is seeded, and ignores the answers.
    assert 0 < figures["p50_ms"] < figures["p99_ms"] <= figures["p999_ms"] == figures["worst_ms"]


def test_both_closed_loops_run_at_once(generator):
    streams = [{"fleet": 0, "callers": 3}, {"fleet": 0, "in_flight": 3}]
    for figures in generator.measure(0, 0.05, streams)["streams"]:
        assert figures["requests"] >= 3 and figures["failures"] == 0
        assert any(answer and answer["label"].isdigit() for answer in figures["answers"])


def test_a_full_queue_counts_as_failures(generator):
    (figures,) = generator.measure(0, 0.01, [{"fleet": 0, "per_second": 1e6}])["streams"]
    assert figures["failures"] > 0 and "queue" in figures["first_failure"]


@pytest.mark.parametrize(
    ("stream", "reason"),
    [
        ({"fleet": 1, "callers": 1}, "no fleet 1"),
        ({"fleet": 0, "callers": 1, "per_second": 5}, "just one of"),
        ({"fleet": 0, "callers": 1, "priority": "urgent"}, "cannot be 'urgent'"),
        ({"fleet": 0, "caller": 1}, "left unpacked: caller"),
    ],
)
def test_a_mistaken_order_is_refused(generator, stream, reason):
    with pytest.raises(Failure, match=reason):
        generator.measure(0, 0.01, [stream])


@pytest.mark.parametrize(("depth", "parameters"), [(18, 11_684_712), (50, 25_530_472)])
def test_the_resnets_are_as_large_as_torchvisions_with_norms_folded(tmp_path, depth, parameters):
    family = Family(Design(depth), tmp_path / "models")
    assert family.parameters == parameters
    onnx.checker.check_model(family.model())


@pytest.mark.parametrize(("depth", "stored"), [(18, "float16"), (50, "float32")])
def test_the_resnets_agree_with_onnx_runtime(tmp_path, depth, stored):
    path = Family(Design(depth, 8, 32, 10, stored), tmp_path / "models").model()
    feeds = {"image": np.random.default_rng(0).standard_normal((2, 3, 32, 32), np.float32)}
    (expected,) = onnxruntime.InferenceSession(path).run(None, feeds)
    with tarn.Session(path, "cpu") as session:
        (got,) = session.run(feeds).values()
    assert relative_error(got, expected) < (1e-2 if stored == "float16" else 1e-4)


def test_failures_and_wrong_answers_meet_no_target(tmp_path):
    def figures(*answers, failures=0):
        return {"answers": answers, "failures": failures}

    report, alone = SharingReport(), figures({"score": 2.0})
    right, wrong = figures({"score": 2.01}), figures({"score": 2.1})
    misread = figures({"lines": [{"text": "cat"}]})
    check_scores(report, "right", right, alone)
    check_scores(report, "wrong", wrong, alone)
    check_letters(report, "misread", misread, {tmp_path: ["cut"]})
    for source in (right, wrong, misread, figures(failures=1)):
        report.judge(Target("time", " ms", 2), 1, source)
    verdicts = [line.split("  ")[-1] for line in report.verdicts]
    assert verdicts == ["met", "wrong output", "wrong output", "requests failed"]
    assert len(report.errors) == 2
