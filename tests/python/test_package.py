"""The Python package."""

import ctypes
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from graphs import DEVICE, Graph, outputs_of
from PIL import Image

import tarn
from bench.ocr import squeezed, texts_of
from bench.paths import CONFIG, HOME, MODELS, OCR_DATA
from tarn import _structs

STRIP = OCR_DATA / "awkward/thin-strip.png"
RGB = np.asarray(Image.open(STRIP).convert("RGB"))
CLASSIFIER = MODELS / "ppocr-v4/cls.onnx"
CHAIN = """
version: 1
inputs: {stream: {type: float32, shape: [1, 2]}}
models: {m: model.onnx}
steps: {y: {model: m, from: stream}}
outputs: {y: y, record: {fields: {tensor: y}}}
"""
PIXELS_CONFIG = """
version: 1
inputs: {page: image}
steps: {pixels: {op: to_pixels, from: page}}
outputs: {pixels: pixels}
"""


def scaling_model(folder, factor):
    folder.mkdir(exist_ok=True)
    g = Graph(folder)
    g.save(g.MatMul(g.input(1, 2), np.eye(2) * factor))
    return g.path


@pytest.fixture
def chain(tmp_path):
    """Its input has the name of one of run's options."""
    scaling_model(tmp_path, 2)
    (tmp_path / "chain.yaml").write_text(CHAIN)
    with tarn.Pipeline(tmp_path / "chain.yaml", DEVICE) as pipeline:
        yield pipeline


def through(chain, **options):
    return chain.run({"stream": np.float32([[1, 2]])}, **options)


@pytest.fixture
def ocr(tmp_path):
    (tmp_path / "ocr.yaml").write_text(CONFIG.read_text().replace("min_side: 736", "min_side: 32"))
    with tarn.Pipeline(tmp_path / "ocr.yaml", device=DEVICE, model_folder=MODELS) as pipeline:
        yield pipeline


def python(program, first=""):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    preamble = f"import numpy as np, tarn\nDEVICE, PATH = {DEVICE!r}, {str(CLASSIFIER)!r}\n"
    command = [sys.executable, "-c", first + preamble + program]
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)


def test_an_image_reads_the_same_in_every_form(ocr):
    tinted = RGB * np.uint8([1, 1, 0]) + np.uint8([0, 0, 90])
    framed = np.pad(tinted, ((3, 3), (5, 5), (0, 0)))
    expected = ocr.run(page=tinted)
    assert squeezed(texts_of(expected)) == ["Receipt48213"]
    assert ocr.run(page=tinted[..., ::-1]) != expected
    for page in [
        framed[3:-3, 5:-5],
        np.asfortranarray(tinted),
        tinted[::-1].copy()[::-1],
        np.dstack([tinted, RGB[..., :1]]),
        tarn.Pixels(tinted[..., ::-1], "bgr"),
    ]:
        assert ocr.run(page=page) == expected
    encoded, gray = STRIP.read_bytes(), RGB[..., 0]
    for page in [STRIP, str(STRIP), encoded, bytearray(encoded), memoryview(encoded)]:
        assert ocr.run(page=page) == ocr.run({"page": RGB})
    assert (
        ocr.run(page=gray) == ocr.run(page=gray[..., None]) == ocr.run(page=np.dstack([gray] * 3))
    )


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "lacks input 'page'"),
        ({"pgae": RGB}, "no input named 'pgae'; the inputs are 'page'"),
        ({"page": "absent.png"}, "input 'page': cannot read 'absent.png': No such file"),
        ({"page": b""}, "empty"),
        ({"page": b"hello"}, "not a JPEG or PNG"),
        ({"page": RGB / 255}, "must be uint8.*float64"),
        ({"page": RGB.transpose(2, 0, 1)}, "channels last"),
        ({"page": RGB[:0]}, r"\(0, "),
        ({"page": RGB[0, 0]}, r"\(3,\)"),
        ({"page": None}, "NoneType, not a NumPy or DLPack array"),
        ({"page": tarn.Pixels(RGB, "hsv")}, "not 'hsv'"),
    ],
)
def test_a_bad_input_is_named(ocr, inputs, message):
    with pytest.raises(tarn.BadInputError, match=message):
        ocr.run(**inputs)


def test_details_and_accounts_tell_of_the_run(ocr):
    details = ocr.run(page=RGB).details
    assert details["models"] == {name: x["sha256"] for name, x in ocr.describe()["models"].items()}
    assert details["cut_short"] == []
    assert details["milliseconds"]["heatmap"] > 0
    assert ocr.accounts()["models"]["detector"]["runs"] == 1
    assert ocr.accounts()["pool"]["weight_bytes"] == tarn.pool_stats(DEVICE)["weight_bytes"] > 0
    assert "recognizer" in ocr.accounts_table()


@pytest.mark.parametrize("dtype", _structs.DTYPES)
def test_a_session_takes_any_layout_and_its_outputs_outlive_it(tmp_path, dtype):
    g = Graph(tmp_path)
    g.save([g.Cast(g.input(3, 4, dtype=dtype), to=1), g.Shape("input0")])
    x = (np.arange(24).reshape(4, 6) % 5).astype(dtype)
    unaligned = np.frombuffer(b"." + x.tobytes(), dtype, offset=1).reshape(x.shape)
    swapped = x.astype(dtype.newbyteorder())
    forms = [x, x.T, x[::-1, ::2], np.broadcast_to(x[1], (2, 6)), unaligned, swapped]
    read_only = np.frombuffer(x.tobytes(), dtype).reshape(x.shape)
    forms += read_only, x[1:], x[:0]
    with tarn.Session(g.path, device=DEVICE) as session:
        answers = [session.run({"input0": form}) for form in forms]
    for answer, form in zip(answers, forms, strict=True):
        assert list(answer) == ["Cast0_0", "Shape1_0"]
        assert np.array_equal(answer["Cast0_0"], form)
        assert answer["Shape1_0"].tolist() == list(form.shape)


def test_each_status_has_its_exception(tmp_path):
    g = Graph(tmp_path)
    g.save(g.Det(g.input(2, 2)))
    assert tarn.inspect(g.path)["unsupported"] == ["Det"]
    with tarn.Session(CLASSIFIER, DEVICE) as session:
        for error, message, call in [
            (tarn.BadConfigError, "No such file", lambda: tarn.Pipeline("absent.yaml", DEVICE)),
            (tarn.BadConfigError, "fp8", lambda: tarn.Session(CLASSIFIER, DEVICE, "fp8")),
            (tarn.BadConfigError, "not a size", lambda: tarn.configure_pool(DEVICE, budget=-1)),
            (tarn.BadModelError, "not an ONNX model", lambda: tarn.Session(CONFIG, DEVICE)),
            (tarn.UnsupportedError, "Det", lambda: tarn.Session(g.path, DEVICE)),
            (tarn.BadInputError, "null character", lambda: tarn.inspect(f"{g.path}\0")),
            (
                tarn.BadInputError,
                "'x': its type is complex64",
                lambda: session.run({"x": np.ones(1, np.complex64)}),
            ),
            (tarn.BusyError, "", tarn.shutdown),
        ]:
            with pytest.raises(error, match=message or None) as caught:
                call()
            copy = pickle.loads(pickle.dumps(caught.value))
            assert (type(copy), str(copy)) == (error, str(caught.value))


def test_the_pool_can_be_set_and_emptied():
    tarn.configure_pool(DEVICE, budget="64MiB", host_budget=3 << 20)
    stats = tarn.pool_stats(DEVICE)
    assert (stats["budget_bytes"], stats["host_budget_bytes"]) == (64 << 20, 3 << 20)
    session = tarn.Session(CLASSIFIER, DEVICE)
    with pytest.raises(tarn.OverBudgetError):
        session.run({"x": np.zeros((256, 3, 48, 192), np.float32)})
    del session
    tarn.trim_pool(DEVICE)
    assert tarn.pool_stats(DEVICE)["held_bytes"] == 0
    tarn.shutdown()
    assert tarn.pool_stats(DEVICE)["budget_bytes"] > 64 << 20


def test_a_swap_and_a_reload_change_the_answer(chain, tmp_path):
    assert through(chain)["y"] == [[2, 4]]
    chain.swap_model("m", scaling_model(tmp_path / "other", 3))
    with pytest.raises(tarn.BadModelError):
        chain.swap_model("m", CONFIG)
    assert through(chain)["y"] == [[3, 6]]
    (tmp_path / "chain.yaml").write_text(CHAIN.replace("stream", "x"))
    chain.reload()
    assert chain.run(x=np.float32([[1, 2]]))["y"] == [[2, 4]]


def test_a_pipeline_can_leave_tensors_on_the_device(chain):
    outputs = through(chain, on_device=True)
    assert outputs["y"].device == chain.device
    for tensor in (outputs["y"], outputs["record"]["tensor"]):
        assert chain.run({"stream": tensor})["y"] == [[4, 8]]


def test_closing_lets_other_threads_finish():
    session = tarn.Session(CLASSIFIER, DEVICE)
    feeds = {"x": np.ones((4, 3, 48, 192), np.float32)}
    (expected,) = outputs_of(session, feeds)
    running = threading.Semaphore(0)

    def run_until_closed():
        with pytest.raises(ValueError, match="this Session is closed"):
            while True:
                running.release()
                assert np.array_equal(outputs_of(session, feeds)[0], expected)

    with ThreadPoolExecutor(4) as threads:
        runs = [threads.submit(run_until_closed) for _ in range(4)]
        for _ in range(12):
            assert running.acquire(timeout=60)
        session.close()
        session.close()
    for run in runs:
        run.result()
    assert tarn.pool_stats(DEVICE)["weight_bytes"] == 0


def test_python_runs_during_a_request(tmp_path):
    """The first request waits in C for a second, which Python can send only if it runs."""
    path, feeds = scaling_model(tmp_path, 2), {"input0": np.ones((1, 2), np.float32)}
    with tarn.Session(path, DEVICE, batch_max_rows=2, batch_wait_seconds=10) as session:
        with ThreadPoolExecutor(2) as threads:
            answers = list(threads.map(partial(outputs_of, session), [feeds, feeds]))
        assert np.array_equal(answers, np.full((2, 1, 1, 2), 2))
        assert session.account()["runs"] == 1


def test_the_interpreter_can_exit_with_everything_open_and_running():
    """A handler that is registered before the import runs after the package's own."""
    last = (
        "import atexit\natexit.register(lambda: print(tarn.pool_stats(DEVICE)['scratch_bytes']))\n"
    )
    program = """
import threading
session, feeds = tarn.Session(PATH, DEVICE), {"x": np.ones((8, 3, 48, 192), np.float32)}
capsules = [x.__dlpack__() for x in session.run(feeds, on_device=True).values()]
running = threading.Semaphore(0)
def keep_running():
    while True:
        session.run(feeds)
        running.release()
for _ in range(4): threading.Thread(target=keep_running, daemon=True).start()
for _ in range(8): running.acquire()
"""
    finished = python(program, first=last)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "0\n", "")


def test_a_forked_child_is_told_why_it_cannot_run():
    finished = python("""
import os, warnings
warnings.simplefilter("ignore")
def work(): return tarn.Session(PATH, DEVICE).run({"x": np.ones((8, 3, 48, 192), np.float32)})
def in_a_child():
    if os.fork(): return os.wait()
    try: print(len(work()))
    except tarn.UnsupportedError as error: print(error)
    raise SystemExit
in_a_child()
held = tarn.Session(PATH, DEVICE)
work()
in_a_child()
""")
    before, after = finished.stdout.splitlines()
    assert (before, finished.stderr) == ("1", "")
    assert "'spawn'" in after


def test_the_package_is_installed_typed_and_of_the_librarys_version():
    assert Path(tarn.__file__).parent.samefile(HOME / "python/tarn")
    assert (HOME / "python/tarn/py.typed").exists()
    assert subprocess.check_output([HOME / "bin/tarn", "--version"], text=True).split() == [
        "tarn",
        tarn.__version__,
    ]


@pytest.mark.skipif(not (HOME / "include").exists(), reason="the bundle has no header")
def test_the_structs_match_the_header(tmp_path):
    lines = ["#include <tarn/pipeline.h>"]
    for struct in _structs.Sized.__subclasses__():
        words = "".join(f"_{c.lower()}" if c.isupper() else c for c in struct.__name__)
        c_type = f"pipeline{words}_t"
        claims = [f"sizeof({c_type}) >= {ctypes.sizeof(struct)}"]
        for name, _ in struct._fields_:
            member = getattr(struct, name)
            claims.append(f"offsetof({c_type}, {name}) == {member.offset}")
            claims.append(f"sizeof((({c_type} *)0)->{name}) == {member.size}")
        lines += [f'_Static_assert({claim}, "{claim}");' for claim in claims]
    (tmp_path / "layout.c").write_text("\n".join(lines))
    subprocess.run(
        ["gcc", "-fsyntax-only", "-I", HOME / "include", tmp_path / "layout.c"], check=True
    )
