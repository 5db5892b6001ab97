"""The Python package's objects through copies and interrupts: nothing is freed early, or never."""

# ruff: noqa: F811

import copy
import ctypes
import itertools
import logging
import operator
import os
import pickle
import signal
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from graphs import DEVICE
from test_package import (
    CHAIN,
    PIXELS_CONFIG,
    STRIP,
    chain,  # noqa: F401
    python,
    scaling_model,
    through,
)

import tarn
from tarn import _hooks
from tarn._library import library

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")

X = np.float32([[1, 2]])
copies = pytest.mark.parametrize("copy_of", [copy.copy, copy.deepcopy])
# Python's handler runs at the next bytecode, and unlike signal.raise_signal this does not run it.
send_interrupt = partial(getattr(ctypes.CDLL(None), "raise"), int(signal.SIGINT))


@pytest.fixture(autouse=True)
def nothing_is_left():
    """A process that was started in the background ignores SIGINT until it is given a handler."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)
    tarn.set_log(None)
    tarn.trim_pool(DEVICE)
    assert tarn.pool_stats(DEVICE)["held_bytes"] == 0
    tarn.shutdown()


def in_use():
    stats = tarn.pool_stats(DEVICE)
    return stats["weight_bytes"], stats["edge_bytes"], stats["scratch_bytes"]


@copies
def test_a_copy_outlives_its_original_and_closes_alone(chain, tmp_path, copy_of):
    twin, session = copy_of(chain), copy_of(tarn.Session(tmp_path / "model.onnx", DEVICE))
    copy_of(chain).close()
    tensor = copy_of(through(chain, on_device=True)["y"])
    chain.close()
    assert twin.run({"stream": tensor})["y"] == [[4, 8]]
    twin.close()
    assert session.run({"input0": X})["MatMul0_0"].tolist() == [[2, 4]]
    with pytest.raises(ValueError, match="closed"):
        through(copy_of(twin))


@copies
def test_a_copy_sees_a_reload_and_a_deep_one_has_attributes_of_its_own(chain, tmp_path, copy_of):
    chain.notes = []
    twin = copy_of(chain)
    assert (twin.notes is chain.notes) == (copy_of is copy.copy)
    (tmp_path / "chain.yaml").write_text(CHAIN.replace("stream", "x"))
    chain.reload()
    assert twin.run(x=X)["y"] == [[2, 4]]


def test_only_values_can_be_pickled(chain, tmp_path):
    with tarn.Session(tmp_path / "model.onnx", DEVICE) as session:
        handles = [chain, session, through(chain, on_device=True)["y"]]
        for handle, protocol in itertools.product(handles, [0, pickle.HIGHEST_PROTOCOL]):
            with pytest.raises(TypeError, match=f"cannot pickle a {type(handle).__name__}"):
                pickle.dumps(handle, protocol)
        arrays = pickle.loads(pickle.dumps(session.run({"input0": X})))
    assert arrays["MatMul0_0"].tolist() == [[2, 4]]
    assert pickle.loads(pickle.dumps(through(chain))).details["cut_short"] == []


def test_a_kept_error_does_not_keep_a_closed_pipeline(chain):
    with pytest.raises(tarn.BadInputError) as kept:
        chain.run({"stream": X[:, :1]})
    chain.close()
    assert kept.value.__traceback__ and in_use() == (0, 0, 0)


def interrupts_at_each_bytecode(action):
    """Runs the action again and again, with an interrupt at the first bytecode of the package's
    that it reaches, then at the second, and so on. Yields each, and fails if one is not raised."""
    package = os.path.dirname(tarn.__file__)
    _hooks.callback(lambda call: 0)  # Calls go the longer way once any step is written in Python.

    def tracer(frame, event, _):
        nonlocal left
        if not frame.f_code.co_filename.startswith(package):
            return None
        frame.f_trace_opcodes = True
        if event in ("call", "opcode") and (left := left - 1) == 0:
            raise KeyboardInterrupt
        return tracer

    sys._getframe().f_trace_opcodes = True  # Python 3.12 needs this before it is given a tracer.
    for turn in itertools.count(1):
        left, raised = turn, None
        sys.settrace(tracer)
        try:
            action()
        except KeyboardInterrupt as interrupt:
            raised = interrupt
        finally:
            sys.settrace(None)
        if left > 0:
            assert turn > 50
            return
        assert raised, f"interrupt {turn} was swallowed"
        for frame, _ in traceback.walk_tb(raised.__traceback__.tb_next):
            _ = frame.f_locals  # Python 3.10 copies a traced frame's locals. This renews the copy.
        frame = _ = None
        yield raised


def place_of(interrupt):
    """The function that was interrupted. The last one is the tracer."""
    return [frame.f_code.co_name for frame, _ in traceback.walk_tb(interrupt.__traceback__)][-2]


def trace_nothing(path):
    with tarn.trace(path):
        pass


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(
    "name", ["load", "open", "run", "session", "export", "reload", "report", "metrics", "trace"]
)
def test_an_interrupt_at_any_bytecode_is_raised_and_leaks_nothing(chain, tmp_path, name, caplog):
    other = scaling_model(tmp_path / "other", 3)
    (other.parent / "chain.yaml").write_text(CHAIN)
    session = tarn.Session(tmp_path / "model.onnx", DEVICE)
    actions = {
        "load": lambda: tarn.Pipeline(other.parent / "chain.yaml", DEVICE).close(),
        "open": lambda: tarn.Session(other, DEVICE),
        "run": lambda: through(chain, on_device=True),
        "session": lambda: session.run({"input0": X}, on_device=True),
        "export": lambda: session.run({"input0": X}, on_device=True).popitem()[1].__dlpack__(),
        "reload": chain.reload,
        "report": chain.accounts,
        "metrics": lambda: tarn.metrics(chain),
        "trace": lambda: trace_nothing(tmp_path / "trace.json"),
    }
    tarn.set_log(logging.DEBUG)
    before = in_use()
    for interrupt in interrupts_at_each_bytecode(actions[name]):
        if place_of(interrupt) in ("wrapper", "close"):  # Such a frame has the caller's object.
            interrupt.__traceback__ = None
        assert in_use() == before
    session.close()
    caplog.clear()
    chain.reload()
    assert "chain" in caplog.text
    assert through(chain)["y"] == [[2, 4]]


class Interrupter:
    """As a spare argument, it sends SIGINT from within ctypes' call, after the last bytecode."""

    send = staticmethod(send_interrupt)
    _as_parameter_ = property(operator.methodcaller("send"))


@pytest.mark.parametrize("level", [None, logging.DEBUG])
@pytest.mark.parametrize("name", ["load", "session_open", "run", "reload", "accounts"])
def test_a_signal_during_a_call_is_raised(chain, tmp_path, monkeypatch, caplog, name, level):
    other = scaling_model(tmp_path / "other", 3)
    (other.parent / "chain.yaml").write_text(CHAIN)
    actions = {
        "load": lambda: tarn.Pipeline(other.parent / "chain.yaml", DEVICE),
        "session_open": lambda: tarn.Session(other, DEVICE),
        "run": lambda: through(chain, on_device=True),
        "reload": chain.reload,
        "accounts": chain.accounts,
    }
    function, before = getattr(library, f"pipeline_{name}"), in_use()
    monkeypatch.setattr(library, f"pipeline_{name}", lambda *a: function(*a, Interrupter()))
    tarn.set_log(level)
    with pytest.raises(KeyboardInterrupt) as kept:
        actions[name]()
    assert kept.value.__traceback__ and in_use() == before
    assert bool(caplog.records) == (level is not None and name not in ("run", "accounts"))


def test_an_interrupted_reload_leaves_the_inputs_right(chain, tmp_path, monkeypatch):
    (tmp_path / "chain.yaml").write_text(CHAIN.replace("stream", "x"))
    reload = library.pipeline_reload
    monkeypatch.setattr(library, "pipeline_reload", lambda *a: reload(*a, Interrupter()))
    with pytest.raises(KeyboardInterrupt):
        chain.reload()
    assert chain.run(x=X)["y"] == [[2, 4]]


def test_a_signal_while_objects_are_dropped_is_raised(chain, tmp_path):
    before = in_use()
    dropped = [tarn.Session(scaling_model(tmp_path / "other", 3), DEVICE)]
    dropped += [through(chain, on_device=True), through(chain, on_device=True)["y"].__dlpack__()]
    with pytest.raises(KeyboardInterrupt):
        list(map(partial.__call__, [send_interrupt, partial(dropped.clear)]))
    assert not dropped and in_use() == before


def test_a_signal_while_a_consumer_is_waited_for_is_raised(chain, monkeypatch):
    """The wait stands in for CUDA's, so that this runs on the CPU too."""
    waits = []

    def wait(gpu, streams):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        waits.append((streams, library.pipeline_shutdown(None, None)))

    tensors = [through(chain, on_device=True)["y"]]
    chain.close()
    monkeypatch.setattr(tarn._dlpack, "wait_for_streams", wait)
    monkeypatch.setattr(tarn._result, "gpu_of", lambda _: 0)
    tensors += [tensors[0].__dlpack__(stream=stream) for stream in (None, 7)]
    with pytest.raises(KeyboardInterrupt):
        tensors.clear()
        len(tensors)  # Python looks for signals after a call.
    assert waits == [({1, 7}, tarn.BusyError.status)]
    assert in_use() == (0, 0, 0)


def test_a_path_takes_only_its_size_in_addresses(tmp_path):
    (tmp_path / "pixels.yaml").write_text(PIXELS_CONFIG)
    with open(tmp_path / "huge.png", "wb") as huge:
        huge.truncate(2 << 30)
    finished = python(f"""
import tracemalloc
pipeline = tarn.Pipeline({str(tmp_path / "pixels.yaml")!r}, DEVICE)
tracemalloc.start()
pipeline.run(page={str(STRIP)!r})
try: pipeline.run(page={str(tmp_path / "huge.png")!r})
except tarn.BadInputError as error: print(error)
print(tracemalloc.get_traced_memory()[1])
""")
    message, peak = finished.stdout.splitlines()
    assert "over the limit of 1 GiB" in message
    assert int(peak) < 1 << 20


def test_a_pipe_is_read_to_its_end(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    content = os.urandom(200_000)
    with ThreadPoolExecutor(1) as writer:
        writer.submit((tmp_path / "pipe").write_bytes, content)
        assert tarn._request._read_file(tmp_path / "pipe") == content
