"""configs/ocr.yaml through `tarn run`, against known text."""

import random
from functools import cache

import pytest
from graphs import DEVICE
from PIL import Image, ImageOps

from bench.layouts import LAYOUTS
from bench.ocr import line_f1, read_images, squeezed, stored_truth, texts_of, word_error_rate
from bench.paths import OCR_DATA, V4_CONFIG

needs_v6 = pytest.mark.models("ppocr-v6")


@cache
def outcomes(name):
    truth = stored_truth(name)
    rows = read_images(list(truth), DEVICE, "--jobs=2")
    return {path.name: (row, truth[path]) for path, row in zip(truth, rows, strict=True)}


def readings(name):
    return [(texts_of(row), lines or []) for row, lines in outcomes(name).values()]


def texts_in(images, folder):
    paths = [folder / f"{index}.png" for index in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        image.save(path, compress_level=1)
    return [texts_of(row) for row in read_images(paths, DEVICE, "--jobs=2")]


@needs_v6
@pytest.mark.parametrize(("name", "least"), [("pages", 0.995), ("long", 0.98), ("awkward", 1)])
def test_accuracy_with_spaces(name, least):
    pairs = outcomes(name).values()
    assert [("error" in row) for row, _ in pairs] == [lines is None for _, lines in pairs]
    assert line_f1(readings(name)) >= least


@pytest.mark.models("ppocr-v4")
def test_the_v4_config_reads_the_letters():
    truth = dict(list(stored_truth("pages").items())[:4])
    rows = read_images(list(truth), DEVICE, "--jobs=2", config=V4_CONFIG)
    assert line_f1(zip(map(texts_of, rows), truth.values(), strict=True), gap="") >= 0.99


@needs_v6
def test_digits_crops_slants_and_columns_are_read_exactly():
    for read, true in readings("small"):
        assert read == true


@needs_v6
def test_documents_are_read_in_order():
    assert word_error_rate(readings("documents")) <= 0.02


@needs_v6
@pytest.mark.parametrize("kind", ["papers", "reports", "forms", "till rolls", "tight crops"])
def test_drawn_layouts_are_read_in_order(tmp_path, kind):
    """At least two pages, and enough words that one misread letter is not 2% of them."""
    chance, samples = random.Random(kind), []
    try:
        while len(samples) < 2 or sum(len(" ".join(lines).split()) for _, lines in samples) < 100:
            samples.append(LAYOUTS[kind](chance))
    except FileNotFoundError as error:
        pytest.skip(str(error))
    images, truths = zip(*samples, strict=True)
    assert word_error_rate(zip(texts_in(images, tmp_path), truths, strict=True)) <= 0.02


@needs_v6
def test_digits_follow_a_page_that_is_upside_down(tmp_path):
    path = OCR_DATA / "small/false-flip.png"
    assert texts_in([Image.open(path).rotate(180)], tmp_path) == [stored_truth("small")[path]]


@needs_v6
def test_a_long_line_that_is_upside_down_alone_is_read(tmp_path):
    path = OCR_DATA / "small/lost-spaces.png"
    page = Image.open(path).convert("L")
    (left, top), _, (right, bottom), _ = outcomes("small")[path.name][0]["lines"][1]["quad"]
    line = tuple(map(round, (left, top, right, bottom)))
    page.paste(page.crop(line).rotate(180), line)
    assert texts_in([ImageOps.expand(page, 8, 255)], tmp_path) == [stored_truth("small")[path]]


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
