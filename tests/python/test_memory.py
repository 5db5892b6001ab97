"""Memory over time: the short forms of the soak's scenarios, and swapping."""

import contextlib
import os
import subprocess
import sys

import pytest
from graphs import DEVICE
from pools import pool_with

import tarn
from bench.arrays import relative_error
from bench.soak.__main__ import SCENARIOS
from bench.synthetic import MIB, expected_output, rows, write_model


@pytest.mark.whole_gpu
@pytest.mark.models("ppocr-v4")
@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name):
    command = [
        sys.executable,
        "-m",
        "bench.soak",
        "--short",
        "--device",
        DEVICE.split(":")[0],
        name,
    ]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    finished = subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "  ok " in finished.stdout


def test_weights_that_are_evicted_in_part_come_back_whole(tmp_path):
    """Each model is three pieces, of which the other leaves it one or two."""
    x = rows(3)
    with pool_with(budget=112 * MIB, host_budget=256 * MIB), contextlib.ExitStack() as stack:
        sessions = []
        for seed in range(2):
            write_model(tmp_path / f"{seed}.onnx", 70, seed)
            sessions.append(stack.enter_context(tarn.Session(tmp_path / f"{seed}.onnx", DEVICE)))
        for seed in [0, 1] * 3:
            (got,) = sessions[seed].run({"0": x}).values()
            assert relative_error(got, expected_output(x, 70, seed)) < 1e-5
        assert sessions[0].account()["evictions"] >= 3
