"""PP-OCRv6, which has other layers and another alphabet, and the models of document.yaml."""

import re
import subprocess

import pytest
from graphs import DEVICE, outputs_of, reference
from test_networks import crops, pages

import tarn
from bench.arrays import relative_error
from bench.paths import HOME, MODELS, OCR_DATA, V4_CONFIG

NEWER = MODELS / "ppocr-v6/rec.onnx"


@pytest.mark.parametrize(
    ("name", "make", "size"),
    [
        pytest.param(name, make, size, marks=pytest.mark.models(name.split("/")[0]))
        for name, make, size in [
            ("ppocr-v6/rec.onnx", crops, (3, 48, 384)),
            ("ppocr-v6/det.onnx", pages, (1, 544, 352)),
            ("document/layout.onnx", pages, (1, 800, 608)),
            ("document/orientation.onnx", pages, (2, 224, 224)),
        ]
    ],
)
def test_they_agree_with_onnx_runtime(name, make, size):
    feeds = {"image" if "layout" in name else "x": make(*size)}
    with tarn.Session(MODELS / name, DEVICE) as session:
        outputs = outputs_of(session, feeds)
    for got, expected in zip(outputs, reference(MODELS / name, feeds), strict=True):
        assert relative_error(got, expected) <= 1e-4


@pytest.mark.models("ppocr-v4", "ppocr-v6")
def test_the_example_swaps_it_in_and_out_under_traffic():
    command = [
        HOME / "bin/hot_swap",
        V4_CONFIG,
        OCR_DATA / "awkward/thin-strip.png",
        NEWER,
        "ppocr-v4/rec.onnx",
    ]
    output = subprocess.check_output(command, text=True)
    answers = re.findall(r"recognizer (\w+) reads: Receipt ?48213", output)
    assert answers == ["48fc40f24f6d", "6f327246b503", "48fc40f24f6d"]
    assert re.search(r"\d+ pages read, 0 failures", output)
    assert re.search(r"detector +pinned", output)
