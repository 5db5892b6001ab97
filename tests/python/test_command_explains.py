"""What the command shows to explain a model, a config, a mistake and a result."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from graphs import DEVICE, Graph
from pictures import noise
from test_command import tarn
from test_odd_text import ODD, SHOWN, through


def write_config(folder, **sections):
    path = folder / "config.yaml"
    path.write_text(json.dumps({"version": 1, **sections}))
    return path


def test_inspect_shows_metadata_values_and_shortens_long_ones(tmp_path):
    alphabet = "".join(f"{chr(0x4E00 + i)}\n" for i in range(18_000))
    values = {"stride": "32", "empty": "", "odd\n": "\x1b[2J\n", "abc": alphabet, "note": "é" * 61}
    g = Graph(tmp_path)
    g.save(g.Relu(g.input(2)))
    model = onnx.load(g.path)
    onnx.helper.set_model_props(model, values)
    onnx.save(model, g.path)
    assert re.findall(r"^metadata +(.*)", tarn("inspect", g.path).stdout, re.MULTILINE) == [
        "stride: 32",
        "empty: ",
        r"odd\x0a: \x1b[2J\n",
        "abc: " + alphabet[:40].replace("\n", r"\n") + "… (18000 lines)",
        "note: " + "é" * 60 + "… (61 characters)",
    ]
    report = json.loads(tarn("inspect", g.path, "--json").stdout)
    assert (report["metadata"], report["metadata_values"]) == (list(values), values)


@pytest.mark.parametrize(
    ("wrong", "meant"),
    [
        ("pgae", "page"),
        ("PAGE", "page"),
        ("pages", "page"),
        ("thubmnial", "thumbnail"),
        ("name", None),
        ("tags", None),
        ("y", None),
        ("xs", None),
        ("thumb", None),
    ],
)
def test_only_a_close_name_is_suggested(tmp_path, wrong, meant):
    inputs = dict.fromkeys(["page", "thumbnail", "x"], "image")
    config = write_config(tmp_path, inputs=inputs, steps={}, outputs={"out": wrong})
    advice = f"did you mean '{meant}'?" if meant else "the choices are page, thumbnail, x"
    assert tarn("check", config, "--device", DEVICE, status=2).stderr.endswith(f"; {advice}\n")


def drawn_nodes(config):
    """The lines of text in each node, as Graphviz draws them, by the first."""
    dot = tarn("check", config, "--device", DEVICE, "--dot").stdout
    groups = ElementTree.fromstring(through("dot", "-Tsvg", text=dot)).findall(".//{*}g")
    nodes = [[t.text for t in g.findall("{*}text")] for g in groups if g.get("class") == "node"]
    return {name: lines for name, *lines in nodes}


def test_the_graph_shows_shapes(tmp_path):
    g = Graph(tmp_path)
    x = g.input(1, 3, 8, 6)
    g.save([g.GlobalAveragePool(x), *(g.Add(x, float(i)) for i in range(1, 7))])
    names = [port.name for port in onnx.load(g.path).graph.output]
    config = write_config(
        tmp_path,
        inputs={"page": "image", "ids": {"type": "int64", "shape": [2, 5]}},
        models={"net": g.path.name},
        steps={
            "pixels": {"op": "to_tensor", "from": "page", "height": 8, "width": 6},
            "heads": {"model": "net", "from": "pixels"},
        },
        outputs={"out": f"heads.{names[0]}", "echo": "ids"},
    )
    assert drawn_nodes(config) == {
        "page": ["image"],
        "ids": ["int64 2x5"],
        "pixels": ["to_tensor", "float32 1x3x8x6"],
        "heads": [
            "net",
            f"{names[0]}: float32 1x3x1x1",
            *(f"{name}: float32 1x3x8x6" for name in names[1:4]),
            "and 3 more",
        ],
        "out": [],
        "echo": [],
    }


def test_the_graph_shows_conditions_with_the_bounds_that_were_written(tmp_path):
    when = {"kind.label": [ODD, "b"], "kind.score": {"above": 0.8}, "kind.index": 1}
    where = {"boxes.score": {"at_least": 0, "below": 0.3}}
    config = write_config(
        tmp_path,
        inputs={"page": "image", "boxes": "boxes", "odds": {"type": "float32", "shape": [1, 2]}},
        steps={
            "kind": {"op": "classify", "from": "odds", "labels": [ODD, "b"]},
            "sheet": {"op": "rotate", "from": "page", "degrees": 90, "when": when, "else": "page"},
            "faint": {"op": "filter", "from": "boxes", "where": where},
        },
        outputs={
            "found": {
                "fields": {
                    "quads": {
                        "where": {"boxes.score": {"above": 0, "at_most": 1e6}},
                        "fields": {"quad": "faint.quad"},
                    }
                }
            }
        },
    )
    nodes = drawn_nodes(config)
    assert nodes["sheet"] == [
        "rotate",
        f"when kind.label is '{SHOWN}' or 'b'",
        "and kind.score > 0.8",
        "and kind.index = 1",
        "else page",
    ]
    assert nodes["faint"] == ["filter", "where boxes.score ≥ 0 and < 0.3"]
    assert nodes["found"] == ["where boxes.score > 0 and ≤ 1000000"]


def test_each_output_keeps_a_colour_that_the_legend_names(tmp_path):
    def scoring(**bounds):
        return {"where": {"boxes.score": bounds}, "fields": {"quad": "boxes.quad"}}

    outputs = {"sure": scoring(above=0.5), "scores": "boxes.score", "<b>&": scoring(below=0.5)}
    inputs = {"page": "image", "boxes": "boxes"}
    config = write_config(tmp_path, inputs=inputs, steps={}, outputs=outputs)
    pages = {"both": [0.9, 0.8, 0.1], "faint": [0.1], "none": [0.5]}
    for name, scores in pages.items():
        noise(20, 20).save(tmp_path / f"{name}.png")
        np.save(tmp_path / f"{name}.npy", [[1, 1, 9, 9, score] for score in scores])
    operands = [f"page={name}.png,boxes={name}.npy" for name in pages]
    tarn("run", config, *operands, "--device", DEVICE, "--draw=.", cwd=tmp_path)

    def outlines_and_legend(name):
        picture = ElementTree.parse(tmp_path / f"{name}.png.svg")
        swatches = [rect.get("fill") for rect in picture.findall("{*}g/{*}rect[@x]")]
        names = [text.text for text in picture.findall("{*}g/{*}text")]
        outlines = [polygon.get("stroke") for polygon in picture.findall("{*}polygon")]
        return outlines, dict(zip(names, swatches, strict=True))

    outlines, legend = outlines_and_legend("both")
    assert list(legend) == ["sure", "<b>&"]
    sure, faint = legend.values()
    assert sure != faint
    assert outlines == [sure, sure, faint]
    assert outlines_and_legend("faint") == ([faint], {"<b>&": faint})
    assert outlines_and_legend("none") == ([], {})
