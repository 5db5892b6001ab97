"""Which files a loaded model depends on, and what happens when no more can be opened."""

import contextlib
import json
import os
import resource
import shutil

import numpy as np
import onnx
import pytest
from graphs import DEVICE, Graph, outputs_of
from pools import evict_without_copies
from test_command_inputs import tensor

import tarn

X = np.ones((1, 40), np.float32)
OPEN_FILE_LIMIT = 900


def model_in(folder, external=False):
    folder.mkdir()
    g = Graph(folder)
    g.save(g.MatMul(g.input(*X.shape), g.weights(40, 3)))
    if external:
        options = {"location": "weights", "size_threshold": 0}
        onnx.save(onnx.load(g.path), g.path, save_as_external_data=True, **options)
    return g.path


def config_for(model, output="y", **steps):
    path = model.with_name("config.yaml")
    whole = {
        "version": 1,
        "inputs": {"x": tensor("float32", 2)},
        "models": {"m": {"path": str(model), "lazy": True}},
        "steps": {"y": {"model": "m", "from": "x"}, **steps},
        "outputs": {"out": output},
    }
    path.write_text(json.dumps(whole))
    return path


@pytest.fixture(params=["model.onnx", "weights"])
def copies(request, tmp_path):
    """Two identical models, and a function that overwrites one of a model's files in place."""

    def overwrite(model):
        path = model.with_name(request.param)
        path.write_bytes(bytes(path.stat().st_size))

    return *(model_in(tmp_path / name, request.param == "weights") for name in "ab"), overwrite


def answer_after_eviction(session):
    evict_without_copies()
    return outputs_of(session, {"input0": X})[0]


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize("spoilt", [0, 1])
def test_a_model_outlives_the_files_of_its_twin(copies, spoilt, closed):
    *paths, overwrite = copies
    with tarn.Session(paths[0], DEVICE) as first, tarn.Session(paths[1], DEVICE) as second:
        sessions = [first, second]
        expected = answer_after_eviction(first)
        if closed:
            sessions[spoilt].close()
        overwrite(paths[spoilt])
        assert np.array_equal(answer_after_eviction(sessions[1 - spoilt]), expected)


def test_a_failed_reload_leaves_no_dependence(copies):
    a, b, overwrite = copies
    with tarn.Pipeline(config_for(a), DEVICE) as pipeline:
        expected = pipeline.run(x=X)["out"]
        with pytest.raises(tarn.BadConfigError):
            pipeline.reload(config_for(b, output="absent"))
        overwrite(b)
        evict_without_copies()
        assert np.array_equal(pipeline.run(x=X)["out"], expected)


def test_the_error_names_a_file_of_a_live_user(copies):
    a, b, overwrite = copies
    with tarn.Session(a, DEVICE) as session:
        tarn.Session(b, DEVICE).close()
        overwrite(a)
        with pytest.raises(tarn.BadModelError, match=f"{a}: it was overwritten"):
            answer_after_eviction(session)


def open_files_in(folder):
    links = [os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")]
    return sum(link.startswith(str(folder.resolve())) for link in links)


def test_users_of_one_file_share_its_descriptor(tmp_path):
    a = model_in(tmp_path / "a", external=True)
    b = shutil.copytree(a.parent, tmp_path / "b") / a.name
    sessions = [tarn.Session(path, DEVICE) for path in [a, b] * 5]
    assert (open_files_in(a.parent), open_files_in(b.parent)) == (2, 2)
    for session in sessions[::2]:
        session.close()
    assert (open_files_in(a.parent), open_files_in(b.parent)) == (0, 2)
    for session in sessions[1::2]:
        session.close()


@contextlib.contextmanager
def spare_descriptors(count):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILE_LIMIT, limits[1]))
    taken = []
    try:
        with contextlib.suppress(OSError):
            while True:
                taken.append(os.open(os.devnull, os.O_RDONLY))
        for _ in range(count):
            os.close(taken.pop())
        yield
    finally:
        for descriptor in taken:
            os.close(descriptor)
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def assert_short_of_files(name, spare, load):
    """It fails on the file `name`, and works once there are descriptors again."""
    load()
    message = f"{name}.*limit of {OPEN_FILE_LIMIT} open files.*ulimit -n"
    with pytest.raises(tarn.OutOfMemoryError, match=message), spare_descriptors(spare):
        load()
    load()


@pytest.mark.parametrize(("name", "spare"), [("model.onnx", 0), ("weights", 1)])
def test_a_model_past_the_limit_of_open_files_is_a_shortage(tmp_path, name, spare):
    model = model_in(tmp_path / "a", external=True)
    assert_short_of_files(name, spare, lambda: tarn.Session(model, DEVICE).close())
    assert_short_of_files(name, spare, lambda: tarn.inspect(model))


@pytest.mark.parametrize(("name", "spare"), [("config.yaml", 0), ("labels.txt", 1)])
def test_so_is_a_config_or_its_labels(tmp_path, name, spare):
    model = model_in(tmp_path / "a")
    model.with_name("labels.txt").write_text("a\nb\nc\n")
    step = {"op": "classify", "from": "y", "labels": {"file": "labels.txt"}}
    config = config_for(model, "kind.label", kind=step)
    assert_short_of_files(name, spare, lambda: tarn.Pipeline(config, DEVICE).close())


def test_so_is_a_gallery(tmp_path):
    step = {"op": "match", "from": "y", "threshold": 0.5}
    config = config_for(model_in(tmp_path / "a"), "who.id", who=step)
    gallery = tmp_path / "people.npy"
    np.save(gallery, np.ones((1, 3), np.float32))
    with tarn.Pipeline(config, DEVICE) as pipeline:
        sha256 = pipeline.describe()["models"]["m"]["sha256"]
        gallery.with_suffix(".txt").write_text(f"# recognizer: {sha256}\nAda\n")
        assert_short_of_files(gallery.name, 0, lambda: pipeline.swap_gallery("who", gallery))


def test_a_rebuild_and_the_accounts_need_no_descriptor(tmp_path):
    """On the CPU, since a GPU's driver opens files of its own."""
    with tarn.Session(model_in(tmp_path / "a", external=True), "cpu") as session:
        expected = outputs_of(session, {"input0": X})
        evict_without_copies("cpu")
        with spare_descriptors(0):
            assert tarn.pool_stats("cpu")["weight_bytes"] == 0
            assert np.array_equal(outputs_of(session, {"input0": X}), expected)
