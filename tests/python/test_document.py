"""configs/document.yaml, against known text."""

import subprocess

import numpy as np
import pytest
from graphs import DEVICE
from PIL import Image

from bench.ocr import read_images, stored_truth, texts_of, word_error_rate
from bench.paths import COMMAND, DOCUMENT_CONFIG, OCR_DATA

pytestmark = pytest.mark.models("ppocr-v6", "document")

MIXED = OCR_DATA / "documents/doc-02.jpg"


def test_regions_hold_the_whole_page_in_order_whichever_way_it_lies(tmp_path):
    true = stored_truth("documents")[MIXED]
    Image.open(MIXED).rotate(90, expand=True).save(tmp_path / "sideways.png")
    rows = read_images([MIXED, tmp_path / "sideways.png"], DEVICE, config=DOCUMENT_CONFIG)
    for row in rows:
        regions = row["regions"]
        assert word_error_rate([(texts_of(row), true)]) <= 0.02
        assert row["text"] == "\n\n".join(region["text"] for region in regions if region["text"])
        assert (regions[0]["kind"], regions[0]["text"]) == ("title", true[0])
        assert "text" in {region["kind"] for region in regions if region["score"]}
    upright, sideways = (np.mean(row["regions"][0]["quad"], 0) for row in rows)
    assert sideways == pytest.approx([upright[1], 1000 - upright[0]], abs=10)


def test_text_reads_as_the_page_does_though_it_has_no_layout():
    names = ["small/skewed-order.png", "small/tight-crop.png", "awkward/blank.png"]
    command = [COMMAND, "run", "--text", "--device", DEVICE, DOCUMENT_CONFIG]
    output = subprocess.check_output([*command, *(OCR_DATA / name for name in names)], text=True)
    receipt, crop, _ = ([*filter(None, page.split("\n")[1:])] for page in output.split("== ")[1:])
    true = stored_truth("small")[OCR_DATA / names[0]]
    assert receipt == [" ".join(row) for row in zip(true[::2], true[1::2], strict=True)]
    assert crop == ["4821"]
