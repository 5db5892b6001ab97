"""Scenarios of loading, releasing and running out of memory."""

import json
import multiprocessing
import resource
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

import numpy as np

import tarn
from bench import gauges, synthetic
from bench.arrays import relative_error
from bench.paths import MODELS, V4_CONFIG
from bench.soak.setting import PLAIN_TEXT, Setting, load_rgb, read
from tarn import TarnError, pool_stats, trim_pool


def read_once(setting: Setting) -> dict[str, tuple[int, int]]:
    with tarn.Pipeline(V4_CONFIG, setting.device) as pipeline:
        setting.require(
            read(pipeline, load_rgb("awkward/plain.png")) == PLAIN_TEXT, "the page is read"
        )
        return {
            name: (model["weight_bytes"], model["peak_bytes"])
            for name, model in pipeline.accounts()["models"].items()
        }


def release(setting: Setting) -> None:
    resident = gauges.resident_bytes()
    bare = gauges.gpu_bytes_without_a_context() if setting.on_gpu else 0
    for _ in range(2):
        read_once(setting)
        trim_pool(setting.device)
        setting.require(
            pool_stats(setting.device)["held_bytes"] == 0, "the pool holds 0 after a trim"
        )
        tarn.shutdown(release_context=True)
        if setting.on_gpu:
            setting.require(not setting.driver.has_context(), "the context is gone")
            setting.require_within(
                gauges.gpu_bytes_without_a_context() - bare, 8, "on the GPU after shutdown"
            )
        else:
            setting.require_within(
                gauges.resident_bytes() - resident, 24, "resident after shutdown"
            )
    names = gauges.thread_names()
    setting.require(
        not any(name.startswith("tarn ") for name in names), "none of Tarn's threads is left"
    )


def caller_streams(setting: Setting) -> None:
    """In fp32, so that cuDNN's and cuBLASLt's handles are in use."""
    x = np.random.default_rng(0).uniform(-1, 1, (2, 3, 48, 192)).astype(np.float32)
    cycles = setting.count(1000, 30)
    figures = []
    for _ in range(10 + cycles):
        stream_context = setting.driver.stream() if setting.on_gpu else nullcontext(c_void_p())
        with (
            stream_context as stream,
            tarn.Session(MODELS / "ppocr-v4/cls.onnx", setting.device) as session,
        ):
            for _ in range(2):
                session.run({"x": x}, stream=stream.value)
        figures.append(
            (
                pool_stats(setting.device)["driver_objects"],
                setting.device_bytes(),
                gauges.resident_bytes(),
            )
        )
    objects, device, resident = (
        last - warm for warm, last in zip(figures[9], figures[-1], strict=True)
    )
    setting.require_within(resident, 4, f"resident after {cycles} cycles")
    setting.require_on_gpu(device, 2, "likewise")
    if setting.on_gpu:
        setting.require(objects == 0, f"creates minus destroys: {objects}")
        follows_the_stream(setting)


def follows_the_stream(setting: Setting) -> None:
    """The input is written on the caller's stream, behind work that takes milliseconds."""
    driver, x, block = setting.driver, synthetic.rows(1), c_void_p()
    synthetic.write_model(setting.folder / "small.onnx", 1, 0)
    with driver.stream() as stream, tarn.Session(setting.folder / "small.onnx", "cuda") as session:
        (expected,) = session.run({"0": np.ones_like(x)}).values()
        driver.call("cuMemAlloc_v2", byref(block), c_size_t(1 << 30))
        for _ in range(50):
            driver.call("cuMemsetD32Async", block, 0, c_size_t(1 << 28), stream)
        driver.call("cuMemsetD32Async", block, 0x3F800000, c_size_t(x.size), stream)
        given = gauges.GpuBlock(block.value or 0, like=x)
        (got,) = session.run({"0": given}, stream=stream.value).values()
        driver.call("cuMemFree_v2", block)
    setting.require(np.array_equal(got, expected), "a device input is read after its stream's work")


def write_in_another_process(path: Path, mebibytes: int, external: bool) -> None:
    writer = multiprocessing.get_context("spawn").Process(
        target=synthetic.write_model, args=(path, mebibytes, 7, external)
    )
    writer.start()
    writer.join()


def large_model(setting: Setting, mebibytes: int, external: bool) -> None:
    path, x = setting.folder / "large.onnx", synthetic.rows(2)
    write_in_another_process(path, mebibytes, external)
    expected = synthetic.expected_output(x, mebibytes, 7)
    kind = f"{mebibytes} MiB {'external' if external else 'in one file'}"

    def beyond_the_pool() -> int:
        return gauges.resident_bytes() - (0 if setting.on_gpu else pool_stats("cpu")["held_bytes"])

    trim_pool(setting.device)  # It also returns what NumPy has freed, which would hide as much.
    before = beyond_the_pool()
    with tarn.Session(path, setting.device) as session:
        setting.require_within(beyond_the_pool() - before, 64, f"{kind}, resident after loading")
        setting.require(
            str(setting.folder) not in gauges.mapped_files(), "no mapping after loading"
        )
        (got,) = session.run({"0": x}).values()
        error = relative_error(got, expected)
        setting.require(error < 1e-3, f"its output is within {error:.0e} of NumPy's")
    trim_pool(setting.device)
    setting.require_within(beyond_the_pool() - before, 64, "resident after release")
    with (path.with_suffix(".data") if external else path).open("r+b") as file:
        file.truncate(mebibytes << 19)
    with suppress(TarnError), tarn.Session(path, setting.device):
        setting.require(False, "a file that is cut short is refused")
    left = [
        name
        for name in [*gauges.open_files(), gauges.mapped_files()]
        if str(setting.folder) in name
    ]
    setting.require(not left, "no descriptor or mapping after release and a failed load")


def large_models(setting: Setting) -> None:
    """A small one comes first, so that loading the device's libraries is not counted."""
    synthetic.write_model(setting.folder / "small.onnx", 40, 7)
    with tarn.Session(setting.folder / "small.onnx", setting.device) as session:
        session.run({"0": synthetic.rows(2)})
    large_model(setting, setting.count(2200, 200), external=True)
    large_model(setting, setting.count(1530, 150), external=False)


def neighbours(setting: Setting) -> None:
    setting.require(
        "libcuda" not in gauges.mapped_files(), "linking Tarn loads no CUDA, so makes no context"
    )
    alone = read_once(setting)
    tarn.shutdown()
    if not setting.on_gpu:
        return
    import torch

    theirs = torch.arange(1 << 24, device="cuda")
    setting.require(
        read_once(setting) == alone, f"the same bytes beside PyTorch: {json.dumps(alone)}"
    )
    tarn.shutdown()
    setting.require(int(theirs[-1]) == (1 << 24) - 1, "PyTorch's tensor outlives Tarn's shutdown")


@contextmanager
def no_more_host_memory() -> Iterator[None]:
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(
        resource.RLIMIT_DATA, (gauges.process_figure("VmData") + (16 << 20), limits[1])
    )
    yield
    resource.setrlimit(resource.RLIMIT_DATA, limits)


@contextmanager
def small_budget(device: str) -> Iterator[None]:
    budget = pool_stats(device)["budget_bytes"]
    tarn.configure_pool(device, budget=24 << 20)
    yield
    tarn.configure_pool(device, budget=budget)


def out_of_memory(setting: Setting) -> None:
    page = load_rgb("awkward/plain.png")
    exhausted = setting.driver.all_memory_taken() if setting.on_gpu else no_more_host_memory()
    with tarn.Pipeline(V4_CONFIG, setting.device) as pipeline:
        for shortage, refusal in [
            (exhausted, tarn.OutOfMemoryError),
            (small_budget(setting.device), tarn.OverBudgetError),
        ]:
            trim_pool(setting.device)
            with shortage:
                try:
                    outcome: object = read(pipeline, page)
                except TarnError as error:
                    outcome = error
            setting.require(isinstance(outcome, refusal), f"it fails: {outcome}")
            stats = pool_stats(setting.device)
            setting.require(
                stats["scratch_bytes"] == stats["edge_bytes"] == 0, "nothing stays charged"
            )
            setting.require(read(pipeline, page) == PLAIN_TEXT, "the next run is right")


SCENARIOS: dict[str, Callable[[Setting], None]] = {
    "release": release,
    "caller_streams": caller_streams,
    "large_models": large_models,
    "neighbours": neighbours,
    "out_of_memory": out_of_memory,
}
