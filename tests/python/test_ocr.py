"""configs/ocr.yaml through `tarn run`, against known text."""

import json
from functools import cache

import pytest
from graphs import DEVICE
from PIL import Image

from bench.ocr import line_f1, read_images, squeezed, texts_of
from bench.paths import OCR_DATA


@cache
def outcomes(name):
    truth = json.loads((OCR_DATA / name / "truth.json").read_text())
    rows = read_images([OCR_DATA / name / file for file in truth], DEVICE, "--jobs=2")
    return dict(zip(truth, zip(rows, truth.values(), strict=True), strict=True))


@pytest.mark.parametrize(("name", "least"), [("pages", 0.99), ("long", 0.97), ("awkward", 1)])
def test_accuracy(name, least):
    pairs = outcomes(name).values()
    assert [("error" in row) for row, _ in pairs] == [lines is None for _, lines in pairs]
    assert line_f1((texts_of(row), lines or []) for row, lines in pairs) >= least


@pytest.mark.parametrize("name", ["pages", "long"])
def test_lines_come_in_reading_order(name):
    for file, (row, lines) in outcomes(name).items():
        true = squeezed(lines)
        positions = [true.index(line) for line in squeezed(texts_of(row)) if true.count(line) == 1]
        assert len(positions) > 10
        assert positions == sorted(positions), file


def test_a_turned_page_starts_at_its_own_first_line(tmp_path):
    images = [tmp_path / f"{degrees}.png" for degrees in (90, 180, 270)]
    for image in images:
        Image.open(OCR_DATA / "awkward/plain.png").rotate(int(image.stem), expand=True).save(image)
    for row in read_images(images, DEVICE):
        assert squeezed(texts_of(row)) == ["Receipt48213", "Amount97.50", "Guarantee"]


def test_quads_lie_in_the_upright_image():
    plain = outcomes("awkward")["plain.png"][0]["lines"][0]["quad"]
    for orientation in range(2, 9):
        quad = outcomes("awkward")[f"exif-{orientation}.jpg"][0]["lines"][0]["quad"]
        assert sum(quad, []) == pytest.approx(sum(plain, []), abs=3)


def test_a_png_is_turned_by_its_exif_too(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 5
    Image.open(OCR_DATA / "awkward/plain.png").transpose(Image.Transpose.TRANSPOSE).save(
        tmp_path / "a.png", exif=exif
    )
    assert (
        read_images([tmp_path / "a.png"], DEVICE)[0]["lines"]
        == outcomes("awkward")["plain.png"][0]["lines"]
    )
