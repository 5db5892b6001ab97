"""Choosing a precision for a whole pipeline, and `tarn check CONFIG INPUT`, which compares them."""

import json
import re

import numpy as np
import pytest
from graphs import DEVICE, Graph
from test_command import tarn
from test_command_explains import write_config

import tarn as package

ON_GPU = DEVICE != "cpu"
WIDTH = 64


def config_of(folder, make, **outputs):
    g = Graph(folder)
    g.save(make(g, g.input(1, WIDTH)))
    np.save(folder / "x.npy", np.linspace(-1, 1, WIDTH, dtype=np.float32)[None])
    return write_config(
        folder,
        inputs={"x": {"type": "float32", "shape": [1, WIDTH]}},
        models={"net": {"path": str(g.path), "precision": "tf32"}},
        steps={
            "y": {"model": "net", "from": "x"},
            "best": {"op": "classify", "from": "y", "labels": [f"class {i}" for i in range(WIDTH)]},
        },
        outputs=outputs,
    )


@pytest.fixture
def dense(tmp_path):
    weights = np.random.default_rng(0).normal(size=(WIDTH, WIDTH)).astype(np.float32)
    return config_of(tmp_path, lambda g, x: g.MatMul(x, weights), y="y", label="best.label")


def compared(config, *options):
    return tarn("check", config, config.parent / "x.npy", "--device", DEVICE, *options).stdout


def test_the_option_stands_over_the_config_through_a_reload(dense):
    with package.Pipeline(dense, DEVICE, precision="fp16") as pipeline:
        pipeline.reload()
        assert pipeline.describe()["models"]["net"]["precision"] == ("fp16" if ON_GPU else "fp32")
    with pytest.raises(package.BadConfigError, match="the choices are fp32, tf32, fp16"):
        package.Pipeline(dense, DEVICE, precision="int8")
    refused = tarn("bench", dense, "x.npy", "--precision", "half", status=2)
    assert "'precision' cannot be 'half'" in refused.stderr


def test_the_distance_is_that_between_two_runs(dense):
    def answer(precision):
        run = tarn(
            "run", dense, dense.parent / "x.npy", "--device", DEVICE, "--precision", precision
        )
        return np.array(json.loads(run.stdout)["y"])

    exact, half = answer("fp32"), answer("fp16")
    distance = np.linalg.norm(half - exact) / np.linalg.norm(exact)
    report = json.loads(compared(dense, "--json"))
    assert (distance > 1e-5) == ON_GPU
    assert report["fp16"]["changes"] == {
        "y": {"distance": pytest.approx(distance, rel=0.01)},
        "label": {"changed": 0, "count": 1},
    }
    assert (report["fp16"]["weight_bytes"] < report["fp32"]["weight_bytes"]) == ON_GPU


def test_the_table_has_a_row_for_each_precision_and_output(dense):
    table = compared(dense)
    assert re.findall(r"^(\w+) +[\d.]+ +[\d.]+x", table, re.M) == ["fp32", "tf32", "fp16"]
    assert re.search(r"^label +0 of 1 +0 of 1$", table, re.M)
    assert ("The CPU computes in fp32" in table) != ON_GPU


def test_an_input_that_fails_is_named(dense):
    assert "absent.npy" in tarn("check", dense, "absent.npy", "--device", DEVICE, status=1).stderr
    assert "--dot takes no input" in tarn("check", dense, "x.npy", "--dot", status=2).stderr
