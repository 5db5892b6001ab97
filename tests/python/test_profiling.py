"""The OCR pipeline in the timeline, and in Nsight Compute."""

import json
import os
import shutil
import subprocess
from collections import Counter

import pytest
from graphs import DEVICE
from test_command import STRIP, tarn

from bench.paths import COMMAND, CONFIG


def timeline_of(folder, *arguments, **environment):
    path = folder / "trace.json"
    tarn("run", CONFIG, *arguments, "--device", DEVICE, "--trace", path, **environment)
    return json.loads(path.read_text())["traceEvents"]


def test_the_timeline_nests_on_each_thread_and_agrees_with_the_accounts(tmp_path):
    events = timeline_of(tmp_path, *[STRIP] * 3, "--jobs=2", "--stats", tmp_path / "stats.json")
    stats = json.loads((tmp_path / "stats.json").read_text())
    threads = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    ends, runs = {thread: [] for thread in threads}, Counter()
    for event in (e for e in events if e["ph"] == "X"):
        around, end = ends[event["tid"]], event["ts"] + event["dur"]
        while around and around[-1] < end:
            assert around.pop() <= event["ts"], event
        around.append(end)
        if event["cat"] == "model" and "args" in event:
            runs[event["name"]] += 1
    assert runs == {name: model["runs"] for name, model in stats["models"].items()}
    assert {"tarn", "tarn job 0"} <= set(threads.values())
    assert "operator" not in {event.get("cat") for event in events}

    def peak(name):
        return max(e["args"]["bytes"] for e in events if e["name"] == f"{stats['device']} {name}")

    assert peak("pool held") == stats["pool"]["peak_held_bytes"]
    for name, model in stats["models"].items():
        assert peak(f"model '{name}'") == model["weight_bytes"]
        assert peak(f"model '{name}'") + peak(f"running model '{name}'") == model["peak_bytes"]


@pytest.mark.skipif(DEVICE == "cpu", reason="the CPU has no graphs")
def test_a_shape_that_recurs_is_captured_unless_operators_are_traced(tmp_path):
    def categories(operators):
        events = timeline_of(tmp_path, *[STRIP] * 3, TARN_TRACE_OPERATORS=operators)
        return {event.get("cat") for event in events} & {"capture", "operator"}

    assert (categories("0"), categories("1")) == ({"capture"}, {"operator"})


@pytest.mark.skipif(DEVICE == "cpu" or not shutil.which("ncu"), reason="needs a GPU and ncu")
def test_nsight_compute_profiles_one_models_kernels_by_its_range(tmp_path):
    # One pass takes this metric, so no kernel is replayed.
    metric, log = "gpu__time_duration.sum", tmp_path / "ncu.txt"
    choice = ["--nvtx", "--nvtx-include", "tarn@letters/recognizer", "--launch-count", "4"]
    options = ["--metrics", metric, "--clock-control", "none", "--log-file", log]
    finished = subprocess.run(
        ["ncu", *choice, *options, COMMAND, "run", CONFIG, STRIP, "--device", DEVICE],
        capture_output=True,
        text=True,
        env=os.environ | {"TARN_TRACE_OPERATORS": "1"},
        timeout=120,
    )
    report = log.read_text()
    if "ERR_NVGPUCTRPERM" in report:
        pytest.skip("this user may not read the GPU's counters")
    assert finished.returncode == 0, report + finished.stderr
    assert "Receipt" in finished.stdout
    *kernels, _ = report.split(metric)
    assert len(kernels) == 4, report
    for kernel in kernels:
        assert all(name in kernel for name in ("ocr.yaml", "letters", "recognizer")), report
    assert "detector" not in report
    assert "Conv " in kernels[-1] or "Conv " in kernels[-2], report
