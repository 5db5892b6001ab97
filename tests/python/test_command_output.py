"""What `tarn run` writes for people, and what it does when it cannot write."""

import json
import os
import re
import signal
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from graphs import DEVICE, Graph
from pictures import noise, pixels_config, run
from test_command import tarn

from bench.paths import COMMAND

PAGE_TEXT = "Title\n\n" + "word " * 50


def run_labelled(folder, outputs, *options):
    """The outputs may use the texts `page_text` and `kind`, and the quads of two boxes."""
    steps = {
        name: {"op": "classify", "from": "scores", "labels": [label, "other"]}
        for name, label in {"page_text": PAGE_TEXT, "kind": "heading"}.items()
    }
    inputs = {"page": "image", "boxes": "boxes", "scores": {"type": "float32", "shape": [1, 2]}}
    config = {"version": 1, "inputs": inputs, "steps": steps, "outputs": outputs}
    (folder / "labels.yaml").write_text(json.dumps(config))
    noise(20, 20).save(folder / "a.png")
    np.save(folder / "boxes.npy", [[1, 1, 9, 9], [9, 9, 19, 19]])
    np.save(folder / "scores.npy", [[1.0, 0.0]])
    operand = "page=a.png,boxes=boxes.npy,scores=scores.npy"
    output = tarn("run", "labels.yaml", operand, "--device", DEVICE, *options, cwd=folder).stdout
    return output.removeprefix(f"== {operand}\n")


def regions(**fields):
    return {"fields": {"quad": "boxes.quad", "kind": "kind.label", **fields}}


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        ({"regions": regions(text="kind.label"), "text": "page_text.label"}, [PAGE_TEXT]),
        ({"regions": regions(text="page_text.label")}, ["heading", PAGE_TEXT] * 2),
        ({"kind": "kind.label", "text": "page_text.label"}, ["heading", PAGE_TEXT]),
        ({"regions": regions(), "body": "page_text.label"}, ["heading", "heading", PAGE_TEXT]),
    ],
)
def test_the_parts_of_a_whole_text_are_not_printed_again(tmp_path, outputs, expected):
    assert run_labelled(tmp_path, outputs, "--text").startswith("\n".join(expected) + "\n\n")


def test_a_long_label_is_drawn_as_one_short_line(tmp_path):
    run_labelled(tmp_path, {"regions": regions(text="page_text.label")}, "--draw=drawn")
    labels = [
        node.text for node in ElementTree.parse(tmp_path / "drawn/a.png.svg").findall("{*}text")
    ]
    assert labels == [f"heading {PAGE_TEXT}".replace("\n", " ")[:100] + "…"] * 2


def test_a_warning_about_the_config_is_printed_once_and_a_failed_request_is_not(tmp_path):
    g = Graph(tmp_path)
    g.save(g.Relu(g.input(1, 2)))
    config = {
        "version": 1,
        "inputs": {"x": {"type": "float32", "shape": [1, 2]}},
        "models": {"net": {"path": ["absent.onnx", g.path.name]}},
        "steps": {"y": {"model": "net", "from": "x"}},
        "outputs": {"y": "y"},
    }
    (tmp_path / "net.yaml").write_text(json.dumps(config))
    np.save(tmp_path / "wrong.npy", [1.0])
    _, said = run(tmp_path / "net.yaml", tmp_path / "wrong.npy", status=1)
    assert re.fullmatch(r"tarn: warning: .*falls back.*\n", said)
    assert tarn("check", tmp_path / "net.yaml", "--device", DEVICE).stderr == said
    assert not tarn("check", tmp_path / "net.yaml", "--device", DEVICE, "--log=error").stderr


@pytest.mark.parametrize("sink", ["full disk", "closed pipe"])
def test_it_stops_at_the_first_failed_write(tmp_path, sink):
    noise(3, 3).save(tmp_path / "a.png")
    reader, writer = os.pipe()
    os.close(reader)
    command = [COMMAND, "run", pixels_config(tmp_path), *[tmp_path / "a.png"] * 50, "--jobs=2"]
    with open(writer if sink == "closed pipe" else "/dev/full", "w") as output:
        finished = subprocess.run(
            [*command, "--device", DEVICE, "--metrics", tmp_path / "metrics"],
            stdout=output,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGPIPE, signal.SIG_IGN),
        )
    if sink == "full disk":
        os.close(writer)
    assert (finished.returncode, finished.stderr) == (2, b"tarn: cannot write the output\n")
    counts = re.findall(r"^tarn_requests_total\S* (\d+)", (tmp_path / "metrics").read_text(), re.M)
    assert 1 <= sum(map(int, counts)) <= 2


@pytest.mark.parametrize(("option", "name"), [("--draw", "a.png.svg"), ("--crops", "a.png-0.png")])
def test_it_stops_when_a_picture_fills_the_disk(tmp_path, option, name):
    noise(3, 3).save(tmp_path / "a.png")
    (tmp_path / name).symlink_to("/dev/full")
    rows, said = run(pixels_config(tmp_path), *[tmp_path / "a.png"] * 5, option, tmp_path, status=2)
    assert len(rows) == 1
    assert "No space left" in said
