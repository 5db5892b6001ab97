"""The Python package's time limits, metrics, logs and traces."""

# ruff: noqa: F811

import json
import logging
import subprocess

import numpy as np
import pytest
from graphs import DEVICE
from test_package import CHAIN, chain, python, through  # noqa: F401

import tarn
from bench.paths import COMMAND

X = np.float32([[1, 2]])


def test_a_request_past_its_time_is_refused_and_the_next_is_right(chain, tmp_path):
    with pytest.raises(tarn.TimedOutError):
        through(chain, timeout=0)
    assert through(chain, timeout=600)["y"] == through(chain)["y"]
    with tarn.Session(tmp_path / "model.onnx", DEVICE) as session:
        with pytest.raises(tarn.TimedOutError):
            session.run({"input0": X}, timeout=0)
        assert session.run({"input0": X}, timeout=600)["MatMul0_0"].tolist() == [[2, 4]]


def test_an_input_named_timeout_is_still_taken_as_a_keyword(chain, tmp_path):
    (tmp_path / "other.yaml").write_text(CHAIN.replace("stream", "timeout"))
    with tarn.Pipeline(tmp_path / "other.yaml", DEVICE) as other:
        assert other.run(timeout=X) == other.run({"timeout": X}, timeout=600) == through(chain)


def test_metrics_cover_each_pipeline_that_is_given(chain, tmp_path):
    (tmp_path / "other.yaml").write_text(CHAIN)
    with tarn.Pipeline(tmp_path / "other.yaml", DEVICE) as other:
        before = tarn.metrics(chain, other)
        through(other)
        assert 'pipeline="chain' in before
        assert 'pipeline="other' in before
        assert tarn.metrics(chain, other) != before
        assert 'pipeline="other' not in tarn.metrics(chain)
    with pytest.raises(ValueError, match="closed"):
        tarn.metrics(chain, other)


def test_messages_reach_the_logger_until_that_is_stopped(chain, caplog):
    for level, is_heard in [(logging.INFO, True), (logging.ERROR, False), (None, False)]:
        caplog.clear()
        tarn.set_log(level)
        chain.reload()
        heard = [(r.name, r.levelno) for r in caplog.records if "chain" in r.getMessage()]
        assert (("tarn", logging.INFO) in heard) == is_heard


def test_a_program_may_exit_with_the_log_on():
    finished = python(
        "import logging; logging.basicConfig(); tarn.set_log(logging.DEBUG)\n"
        "tarn.configure_pool(DEVICE, idle_seconds=0.001)\n"
        "session = tarn.Session(PATH, DEVICE)"
    )
    assert finished.returncode == 0
    assert "Traceback" not in finished.stderr


def test_a_trace_is_written_even_if_its_block_fails(chain, tmp_path):
    path = tmp_path / "trace.json"
    path.write_text("an earlier trace")
    with pytest.raises(tarn.TimedOutError), tarn.trace(path):
        through(chain)
        with pytest.raises(tarn.BusyError), tarn.trace(path):
            pass
        assert path.read_text() == "an earlier trace"
        through(chain, timeout=0)
    assert "y" in {event["name"] for event in json.loads(path.read_text())["traceEvents"]}


@pytest.mark.skipif(DEVICE == "cpu", reason="it needs a GPU")
def test_a_share_of_the_gpu_goes_by_its_whole_memory():
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    total = int(subprocess.check_output(query)) << 20
    assert 0.21 * total < tarn._pool.budget_for_share(0.25) + (768 << 20) <= 0.225 * total


def test_the_diagnosis_is_the_commands():
    report = json.loads(subprocess.check_output([COMMAND, "doctor", "--json"]))
    ours = tarn.diagnose()
    assert ours["device"] == report["device"]
    assert [check["name"] for check in ours["checks"]] == [c["name"] for c in report["checks"]]
