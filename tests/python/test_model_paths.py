"""A model's `path` may be a list, of which the first that exists is used."""

import json

import pytest
from graphs import Graph
from test_command import tarn


def check(folder, path, status=0):
    config = {
        "version": 1,
        "inputs": {"x": {"type": "float32", "shape": [1]}},
        "models": {"m": path},
        "steps": {"y": {"model": "m", "from": "x"}},
        "outputs": {"y": "y"},
    }
    (folder / "c.yaml").write_text(json.dumps(config))
    return tarn("check", folder / "c.yaml", "--json", "--models", folder / "store", status=status)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "store").mkdir()
    for place, number in [("beside.onnx", 1.0), ("store/stored.onnx", 2.0)]:
        graph = Graph(tmp_path)
        graph.path = tmp_path / place
        graph.save(graph.Add(graph.input(1), number))
    return tmp_path


def test_the_first_that_exists_is_used_with_a_warning_unless_it_is_the_first(folder):
    stored = check(folder, "stored.onnx")
    assert stored.stdout != check(folder, "beside.onnx").stdout
    first = check(folder, {"path": ["stored.onnx", "beside.onnx"]})
    assert (first.stdout, first.stderr) == (stored.stdout, stored.stderr)
    later = check(folder, ["new/best.onnx", str(folder / "absent.onnx"), "stored.onnx"])
    assert later.stdout == stored.stdout
    assert "model 'm' falls back on 'stored.onnx'" in later.stderr
    assert "tarn-fetch-models new/best.onnx" in later.stderr


def test_a_damaged_file_is_not_passed_over(folder):
    (folder / "bad.onnx").write_text("hello")
    assert "bad.onnx" in check(folder, ["bad.onnx", "beside.onnx"], status=2).stderr


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (["a.onnx", "b.onnx"], "there is no 'a.onnx'"),
        ([], "needs the path of a file, or a list"),
        (["beside.onnx", ["a.onnx"]], "needs the path of a file, or a list"),
    ],
)
def test_a_list_that_gives_no_file_is_refused(folder, path, message):
    assert message in check(folder, {"path": path}, status=2).stderr
