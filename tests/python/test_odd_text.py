"""Whatever names hold, they stay text in all that Tarn writes."""

import json
import os
import re
import shutil
import subprocess
import unicodedata
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from graphs import DEVICE, Graph
from test_command import STRIP

import tarn
from bench.paths import COMMAND

ODD = "\"'\\N <b>&amp; {%s} é字\n\x1b[2J\x7f\x9b"
SHOWN = "\"'\\N <b>&amp; {%s} é字\\x0a\\x1b[2J\\x7f\\xc2\\x9b"
FILE = os.fsdecode(ODD.encode() + b"\xff\xc3")
FILE_SHOWN = SHOWN + "\\xff\\xc3"


@pytest.fixture
def odd(tmp_path):
    """A config, and an operand for it. The model, its step, a node and each label are odd too."""
    g = Graph(tmp_path)
    g.save(g.Mul(g.GlobalAveragePool(g.input(1, 3, 8, 8)), g.weights(3, 1, 1)))
    model = onnx.load(g.path)
    model.graph.node[0].name = ODD
    onnx.save(model, g.path)
    steps = {
        "patch": {"op": "crop", "from": {"image": "page", "region": "boxes.quad"}},
        "pixels": {"op": "to_tensor", "from": "patch", "width": 8, "height": 8},
        ODD: {"model": ODD, "from": "pixels"},
        "kind": {"op": "classify", "from": ODD, "labels": [f"{ODD}\uffff{i}" for i in range(3)]},
    }
    config = {
        "version": 1,
        "inputs": {"page": "image", "boxes": "boxes"},
        "models": {ODD: g.path.name},
        "steps": steps,
        "outputs": {"found": {"fields": {"quad": "boxes.quad", ODD: "kind.label"}}},
    }
    (tmp_path / f"{FILE}.yaml").write_text(json.dumps(config))
    shutil.copy(STRIP, tmp_path / f"{FILE}.png")
    np.save(tmp_path / "boxes.npy", [[2, 2, 30, 20]])
    return tmp_path / f"{FILE}.yaml", f"page={tmp_path}/{FILE}.png,boxes={tmp_path}/boxes.npy"


def printed(*arguments, **environment):
    """Both streams, which must be UTF-8 with nothing that a terminal would obey."""
    finished = subprocess.run(
        [COMMAND, *arguments], capture_output=True, env=os.environ | environment
    )
    streams = finished.stdout.decode(), finished.stderr.decode()
    assert {c for c in "".join(streams) if unicodedata.category(c) == "Cc"} <= {"\n"}
    assert finished.returncode == 0, streams[1]
    return streams


def through(program, *arguments, text):
    if not shutil.which(program):
        pytest.skip(f"there is no {program}")
    finished = subprocess.run([program, *arguments], input=text.encode(), capture_output=True)
    assert (finished.returncode, finished.stderr) == (0, b"")
    return finished.stdout


def test_json_and_the_picture(odd, tmp_path):
    row = json.loads(printed("run", *odd, "--device", DEVICE, "--draw", tmp_path / "drawn")[0])
    assert f"{ODD}\\xff\\xc3.png" in row["input"]
    assert row["found"][0][ODD][:-1] == f"{ODD}\uffff"
    picture = ElementTree.parse(tmp_path / "drawn" / f"{FILE}.png.svg")
    label = SHOWN.replace("\\x0a", " ") + "\ufffd"
    assert [node.text[:-1] for node in picture.findall("{*}text")] == [label]
    assert ODD in json.loads(printed("check", odd[0], "--device", DEVICE, "--json")[0])["models"]


def test_the_terminal(odd, tmp_path):
    text, log = printed("run", *odd, "--device", DEVICE, "--text", "--log", "debug")
    assert text.count(SHOWN) == 2, "the file and the account"
    assert SHOWN.replace("\\x0a", "\n") in text, "the label"
    assert f"model '{SHOWN}': loaded" in log
    assert f"{FILE_SHOWN}.yaml took" in log
    assert f"{FILE_SHOWN}.yaml is valid" in printed("check", odd[0], "--device", DEVICE)[0]
    assert printed("bench", *odd, "--device", DEVICE, "--rounds=1")[0].count(SHOWN) == 2
    assert SHOWN in printed("inspect", tmp_path / "model.onnx")[0]


def test_graphviz_draws_each_name_as_it_is(odd):
    dot = printed("check", odd[0], "--device", DEVICE, "--dot")[0]
    picture = ElementTree.fromstring(through("dot", "-Tsvg", text=dot))
    groups = picture.findall(".//{*}g")
    nodes = [[t.text for t in g.findall("{*}text")] for g in groups if g.get("class") == "node"]
    assert [SHOWN, SHOWN, "float32 1x3x1x1"] in nodes
    assert (len(nodes), sum(g.get("class") == "edge" for g in groups)) == (7, 7)


def test_the_trace(odd, tmp_path):
    trace = tmp_path / "trace.json"
    printed("run", *odd, "--device", DEVICE, "--trace", trace, TARN_TRACE_OPERATORS="1")
    events = json.loads(trace.read_bytes())["traceEvents"]
    names = {(event.get("cat"), event["name"]) for event in events}
    assert {("request", f"{FILE_SHOWN}.yaml"), ("step", SHOWN), ("model", SHOWN)} <= names
    assert ("operator", f"GlobalAveragePool {SHOWN}") in names
    assert any(name.endswith(f" model '{SHOWN}'") for _, name in names)


def test_metrics_pass_promtool_with_names_that_come_twice_and_after_a_reload(odd, tmp_path):
    printed("run", *odd, "--device", DEVICE, "--metrics", tmp_path / "metrics.prom")
    with tarn.Pipeline(odd[0], DEVICE) as one, tarn.Pipeline(odd[0], DEVICE) as other:
        one.reload()
        texts = [tarn.metrics(one, other, one), tarn.metrics()]
    runs = re.findall(r'^tarn_model_runs_total{pipeline=(".*"),model=(".*")} ', texts[0], re.M)
    assert [[json.loads(label, strict=False) for label in labels] for labels in runs] == [
        [f"{FILE_SHOWN}.yaml", ODD],
        [f"{FILE_SHOWN}.yaml#2", ODD],
    ]
    for text in [*texts, (tmp_path / "metrics.prom").read_text()]:
        assert through("promtool", "check", "metrics", text=text) == b""
