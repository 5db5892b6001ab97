"""Many callers with huge images, in a process whose memory is capped."""

import json
import resource
import subprocess

import pytest
from PIL import Image

from bench.paths import HOME

CONFIG = """
version: 1
inputs: {page: image}
steps: {small: {op: to_tensor, from: page, height: 1, width: 1}}
outputs: {small: small}
"""
CALLERS = 32
CAP = 2 << 30


def cap_addresses():
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))


@pytest.mark.long
def test_all_callers_get_an_answer_under_a_cap_of_2_gib(tmp_path):
    (tmp_path / "small.yaml").write_text(CONFIG)
    Image.new("1", (16000, 16000), 1).save(tmp_path / "huge.png")
    command = [
        HOME.resolve() / "bin/tarn",
        "run",
        "small.yaml",
        "--device=cpu",
        f"--jobs={CALLERS}",
    ]
    done = subprocess.run(
        command + ["huge.png"] * CALLERS,
        cwd=tmp_path,
        preexec_fn=cap_addresses,
        capture_output=True,
        text=True,
        check=False,
    )
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [row.get("error") for row in rows] == [None] * CALLERS, done.stderr
    assert all(row == rows[0] for row in rows)
    assert done.returncode == 0
