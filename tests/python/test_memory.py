"""The short forms of the soak's scenarios."""

import os
import subprocess
import sys

import pytest
from graphs import DEVICE

from bench.soak.__main__ import SCENARIOS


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
