"""The Python package's names, priorities, arrays, and the options and accounts of sessions."""

# ruff: noqa: F811

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graphs import DEVICE
from test_package import CHAIN, chain, scaling_model, through  # noqa: F401

import tarn

X = np.float32([[1, 2]])
ECHO = """
version: 1
inputs: {x: {type: float32, shape: [n]}, ids: {type: int64, shape: [n, 2]}}
steps: {twice: {op: scale, from: x, factor: 2}}
outputs: {x: x, both: {fields: {twice: twice, ids: ids}}}
"""


@pytest.fixture
def model(tmp_path):
    return scaling_model(tmp_path, 2)


def doubled(session, x=X, **options):
    return session.run({"input0": x}, **options)["MatMul0_0"].tolist()


def names_in(metrics):
    return set(re.findall(r'pipeline="([^"]*)"', metrics))


@pytest.mark.parametrize("length", [0, 5, 1_000_000])
def test_arrays_keep_every_value_and_outlive_the_pipeline(tmp_path, length):
    (tmp_path / "echo.yaml").write_text(ECHO)
    x = np.resize(np.float32([np.inf, -np.inf, np.nan, 0.1, -3]), length)
    ids = np.int64([[2**62 + 1, -1]])
    given = x.copy()
    with tarn.Pipeline(tmp_path / "echo.yaml", DEVICE) as echo:
        outputs = echo.run(x=given, ids=ids, arrays=True)
        assert echo.run(x=X[0], ids=ids)["x"] == [1, 2]
    given[:] = 0
    np.testing.assert_array_equal(outputs["x"], x, strict=True)
    np.testing.assert_array_equal(outputs["both"]["twice"], 2 * x, strict=True)
    np.testing.assert_array_equal(outputs["both"]["ids"], ids, strict=True)


@pytest.mark.parametrize("name", ["priority", "arrays"])
def test_an_input_with_an_options_name_is_still_taken_as_a_keyword(chain, tmp_path, name):
    (tmp_path / "other.yaml").write_text(CHAIN.replace("stream", name))
    with tarn.Pipeline(tmp_path / "other.yaml", DEVICE) as other:
        assert other.run(**{name: X}) == through(chain)


def test_pipelines_and_sessions_have_their_names_in_the_metrics(chain, tmp_path):
    with (
        tarn.Pipeline(tmp_path / "chain.yaml", DEVICE, name="front") as front,
        tarn.Session(tmp_path / "model.onnx", DEVICE, name="alone") as alone,
    ):
        assert names_in(tarn.metrics(alone, front)) == {"front", "alone"}
        before = tarn.metrics(alone)
        doubled(alone)
        assert names_in(before) == {"alone"}
        assert tarn.metrics(alone) != before
    with pytest.raises(TypeError, match="not a str"):
        tarn.metrics("front")


@pytest.mark.parametrize("priority", ["low", "normal", "high"])
def test_every_priority_gets_the_same_answer(chain, tmp_path, priority):
    options = {"priority": priority, "refuse_late": True}
    with tarn.Pipeline(tmp_path / "chain.yaml", DEVICE, **options) as other:
        assert through(other, timeout=600) == through(chain, priority=priority) == through(chain)
    with tarn.Session(tmp_path / "model.onnx", DEVICE, **options) as session:
        assert doubled(session, timeout=600) == doubled(session, priority="low") == [[2, 4]]


@pytest.mark.parametrize("priority", ["urgent", 3, X])
def test_an_unknown_priority_is_refused(chain, tmp_path, priority):
    with pytest.raises(tarn.BadInputError, match="'low', 'normal' or 'high'"):
        through(chain, priority=priority)
    with pytest.raises(tarn.BadConfigError, match="'low', 'normal' or 'high'"):
        tarn.Pipeline(tmp_path / "chain.yaml", DEVICE, priority=priority)


def test_a_sessions_account_shows_its_options_and_its_work(model):
    with tarn.Session(model, DEVICE, lazy=True, quota="64MiB") as session:
        before = session.account()
        doubled(session, np.float32([[1, 2]] * 3))
        after = session.account()
    assert (before["resident"], before["pinned"], before["quota_bytes"]) == (False, False, 64 << 20)
    assert (after["resident"], after["runs"] - before["runs"]) == (True, 1)
    assert after["rows"] - before["rows"] == 3
    with tarn.Session(model, DEVICE, pinned=True) as session:
        assert session.account()["pinned"] is True
    with pytest.raises(tarn.OverQuotaError):
        tarn.Session(model, DEVICE, quota=1)


def test_a_lazy_load_leaves_the_weights_off_the_device_until_a_request(model, tmp_path):
    (tmp_path / "chain.yaml").write_text(CHAIN)
    with tarn.Pipeline(tmp_path / "chain.yaml", DEVICE, lazy=True) as pipeline:
        assert not pipeline.accounts()["models"]["m"]["resident"]
        assert through(pipeline)["y"] == [[2, 4]]
        assert pipeline.accounts()["models"]["m"]["resident"]


def test_a_session_describes_its_ports_without_running(model):
    with tarn.Session(model, DEVICE, lazy=True) as session:
        described = session.describe()
        assert not session.account()["resident"]
    assert described["inputs"] == {"input0": {"type": "float32", "shape": [None, None]}}
    assert list(described["outputs"]) == ["MatMul0_0"]


def test_threads_share_a_sessions_batch_and_get_their_own_answers(model):
    """The batch waits until it is full, so it holds all four however the threads are timed."""
    session = tarn.Session(model, DEVICE, batch_max_rows=4, batch_wait_seconds=10)
    with session, ThreadPoolExecutor(4) as threads:
        before = session.account()
        answers = list(threads.map(lambda i: doubled(session, X * i), range(4)))
        after = session.account()
    assert answers == [[[2 * i, 4 * i]] for i in range(4)]
    assert [after[key] - before[key] for key in ("runs", "batched_requests")] == [1, 4]


@pytest.mark.parametrize(
    "options",
    [
        {"batch_max_rows": 0},
        {"batch_max_rows": -1},
        {"batch_max_rows": 2**32},
        {"batch_wait_seconds": -1},
    ],
)
def test_a_batch_out_of_range_is_refused(model, options):
    with pytest.raises(tarn.BadConfigError, match=next(iter(options))):
        tarn.Session(model, DEVICE, **options)


def test_the_pool_knows_the_devices_size_and_checks_the_pixel_limit():
    assert tarn.pool_stats(DEVICE)["device_bytes"] > 256 << 20
    with pytest.raises(tarn.BadConfigError, match="max_image_pixels must be 1 or more"):
        tarn.configure_pool(DEVICE, max_image_pixels=-1)
