"""Tarn beside other requests, other devices and other users of its process and its GPU."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from graphs import DEVICE, Graph
from test_dlpack import on_gpu
from test_package import CLASSIFIER, python

import tarn
from bench import gauges, synthetic
from bench.arrays import relative_error
from bench.paths import CONFIG, LIBRARY
from bench.soak.setting import PLAIN_TEXT, load_rgb, read

PAGE = load_rgb("awkward/plain.png")


def in_a_new_process(code):
    """It ends before the part of the program that would import the package."""
    finished = python("", first=f"{code}\nraise SystemExit\n")
    assert finished.returncode == 0, finished.stdout + finished.stderr


def test_a_crop_reads_the_same_whatever_is_beside_it(tmp_path):
    (tmp_path / "read.yaml").write_text("""version: 1
inputs: {page: image, lines: boxes}
models: {recognizer: {path: [ppocr-v6/rec.onnx, ppocr-v4/rec.onnx], precision: fp16}}
steps:
  strip: {op: crop, from: {image: page, region: lines.quad}}
  text_in: {op: to_tensor, from: strip, height: 48, min_width: 320, width_step: 64,
            channels: bgr, mean: 0.5, std: 0.5}
  letters: {model: recognizer, from: text_in}
  reading: {op: ctc_decode, from: letters, alphabet: {metadata: character}}
outputs: {text: reading.text, score: reading.score}
""")
    page = np.tile(PAGE, (1, 4, 1))
    crop, similar, very_wide = [10, 15, 330, 70], [10, 75, 330, 130], [0, 15, 1900, 70]
    with tarn.Pipeline(tmp_path / "read.yaml", DEVICE) as pipeline, ThreadPoolExecutor(4) as pool:

        def last_of(boxes):
            answer = pipeline.run(page=page, lines=np.array(boxes, np.float32))
            return answer["text"][-1].replace(" ", ""), answer["score"][-1]

        text, score = last_of([crop])
        assert text == PLAIN_TEXT[0]
        assert last_of([very_wide, crop]) == (text, score)
        others = [[crop], [similar], [similar, crop], [very_wide]] * 2
        for boxes, answer in zip(others, pool.map(last_of, others), strict=True):
            assert boxes[-1] is not crop or answer == (text, pytest.approx(score, abs=2e-3))


def test_the_library_may_be_closed_with_its_threads_running(tmp_path):
    synthetic.write_model(tmp_path / "model.onnx", 1, 0)
    in_a_new_process(f"""
import _ctypes, ctypes, struct, time
library = ctypes.CDLL({str(LIBRARY.resolve())!r})
device = ctypes.create_string_buffer({DEVICE.encode()!r})
options = struct.pack("NP", 16, ctypes.addressof(device))
path, session = {bytes(tmp_path / "model.onnx")!r}, ctypes.c_void_p()
assert library.pipeline_session_open(path, options, ctypes.byref(session), None) == 0
wake_often = struct.pack("NQQd", 32, 0, 0, 0.001)
assert library.pipeline_pool_configure(device, wake_often, None) == 0
_ctypes.dlclose(library._handle)
time.sleep(0.1)
""")


@contextmanager
def repeating(*works):
    """Each work runs over and over on a thread of its own. The list gets what they raise."""
    done, failures = threading.Event(), []

    def repeat(work):
        while not done.is_set():
            try:
                work()
            except Exception as error:
                failures.append(error)

    threads = [threading.Thread(target=repeat, args=(work,)) for work in works]
    for thread in threads:
        thread.start()
    try:
        yield failures
    finally:
        done.set()
        for thread in threads:
            thread.join()


def run_recurring_shapes(tmp_path, graphs, *neighbours):
    """A grouped convolution is cuDNN's and a product of computed tensors is cuBLASLt's, so they are
    captured. A shape's first run has no graph, so it gives the right answer for the others."""
    g = Graph(tmp_path)
    g.path = tmp_path / "libraries.onnx"
    x = g.conv(g.input(1, 3, 48, 192), 3, 16, 3)
    for _ in range(8):
        x = g.Tanh(g.conv(x, 16, 16, 3, group=2))
    g.save(g.ReduceMean(g.MatMul(x, g.Transpose(x, perm=[0, 1, 3, 2])), [2, 3], keepdims=0))
    (tmp_path / "angle.yaml").write_text(f"""version: 1
inputs: {{x: {{type: float32, shape: [count, 3, 48, 192]}}}}
models: {{classifier: {{path: {g.path}, graphs: {graphs}}}}}
steps: {{y: {{model: classifier, from: x}}}}
outputs: {{y: y}}
""")
    crops = np.random.default_rng(0).uniform(-1, 1, (12, 3, 48, 192)).astype(np.float32)
    with tarn.Pipeline(tmp_path / "angle.yaml", DEVICE) as pipeline:
        with repeating(*neighbours) as failures:
            for count in range(2, len(crops)):
                first, *later = (np.asarray(pipeline.run(x=crops[:count])["y"]) for _ in range(4))
                assert all(np.array_equal(first, each) for each in later)
        return pipeline.accounts()["models"]["classifier"]["graphs_built"], failures


@on_gpu
def test_capture_goes_on_beside_loads_and_the_default_stream(tmp_path):
    synthetic.write_model(tmp_path / "model.onnx", 4, 0)
    driver, block = gauges.Driver(), ctypes.c_void_p()
    driver.enter()
    driver.call("cuMemAlloc_v2", ctypes.byref(block), ctypes.c_size_t(4096))

    def use_the_default_stream():
        driver.enter()
        driver.call("cuMemsetD32Async", block, 7, ctypes.c_size_t(1024), None)
        driver.call("cuStreamSynchronize", None)

    def load_and_unload():
        tarn.Session(tmp_path / "model.onnx", DEVICE).close()

    built, failures = run_recurring_shapes(tmp_path, "on", use_the_default_stream, load_and_unload)
    driver.call("cuMemFree_v2", block)
    assert built >= 10 and not failures


def run_beside_a_device_wide_synchronise(folder, graphs):
    driver = gauges.Driver()

    def synchronise():
        driver.enter()
        driver.call("cuCtxSynchronize")

    return run_recurring_shapes(Path(folder), graphs, synchronise)


@on_gpu
def test_without_graphs_a_device_wide_synchronise_disturbs_nothing(tmp_path):
    assert run_beside_a_device_wide_synchronise(tmp_path, "off") == (0, [])


def break_a_capture(folder):
    while run_beside_a_device_wide_synchronise(folder, "on")[0]:
        pass
    assert run_beside_a_device_wide_synchronise(folder, "on") == (0, [])
    with tarn.Pipeline(CONFIG, DEVICE) as pipeline:
        assert all(read(pipeline, PAGE) == PLAIN_TEXT for _ in range(3))
        assert pipeline.accounts()["models"]["detector"]["graphs_built"]


@on_gpu
def test_once_a_capture_is_broken_only_plans_without_library_calls_get_graphs(tmp_path):
    in_a_new_process(f"import test_neighbours; test_neighbours.break_a_capture({str(tmp_path)!r})")


def lose_the_gpu():
    """Another user of the context writes to address 0, while requests are in flight."""
    driver, module, function = gauges.Driver(), ctypes.c_void_p(), ctypes.c_void_p()
    kernel = b""".version 7.0\n.target sm_80\n.address_size 64
        .visible .entry fault() { .reg .u64 p; mov.u64 p, 0; st.global.u64 [p], p; ret; }"""
    pipeline, started = tarn.Pipeline(CONFIG, DEVICE), threading.Barrier(9)

    def read_until_it_fails():
        started.wait()
        with pytest.raises(tarn.DeviceLostError):
            while True:
                assert read(pipeline, PAGE) == PLAIN_TEXT

    driver.enter()
    driver.call("cuModuleLoadData", ctypes.byref(module), kernel)
    driver.call("cuModuleGetFunction", ctypes.byref(function), module, b"fault")
    with ThreadPoolExecutor(8) as pool:
        readers = [pool.submit(read_until_it_fails) for _ in range(8)]
        started.wait()
        assert read(pipeline, PAGE) == PLAIN_TEXT
        driver.call("cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, None, None, None)
        for reader in readers:
            reader.result()
    for call in (lambda: read(pipeline, PAGE), lambda: tarn.Session(CLASSIFIER, DEVICE)):
        with pytest.raises(tarn.DeviceLostError):
            call()
    pipeline.close()
    tarn.shutdown()
    with tarn.Pipeline(CONFIG, "cpu") as on_cpu:
        assert read(on_cpu, PAGE) == PLAIN_TEXT


@on_gpu
def test_a_real_fault_fails_every_request_and_hangs_nothing():
    in_a_new_process("import test_neighbours; test_neighbours.lose_the_gpu()")


@on_gpu
def test_each_device_has_a_pool_of_its_own(tmp_path):
    synthetic.write_model(tmp_path / "model.onnx", 8, 0)
    x = synthetic.rows(3)
    expected = synthetic.expected_output(x, 8, 0)

    def weights():
        return np.array([tarn.pool_stats(device)["weight_bytes"] for device in ("cpu", DEVICE)])

    def error_of(session):
        (got,) = session.run({"0": x}).values()
        return relative_error(got, expected)

    before = weights()
    with tarn.Session(tmp_path / "model.onnx", DEVICE) as gpu:
        assert (weights() > before).tolist() == [False, True]
        with tarn.Session(tmp_path / "model.onnx", "cpu") as cpu, ThreadPoolExecutor(8) as pool:
            assert (weights() > before).all()
            assert max(pool.map(error_of, [cpu, gpu] * 20)) < 1e-3
        assert (weights() > before).tolist() == [False, True]
        with pytest.raises(tarn.BadInputError, match="are not in cuda:0's memory"):
            gpu.run({"0": gauges.GpuBlock(x.ctypes.data, like=x)})
        assert error_of(gpu) < 1e-3
