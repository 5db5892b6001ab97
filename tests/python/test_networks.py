"""The PP-OCRv4 networks against ONNX Runtime, on real pages and crops."""

import numpy as np
import pytest
from graphs import DEVICE, TOLERANCES, outputs_of, reference
from PIL import Image

import tarn
from bench.arrays import relative_error
from bench.paths import MODELS, OCR_DATA

# Page 0 has its first line here, and about one more every 45 pixels.
LINE_LEFT, LINE_TOP, LINE_HEIGHT = 36, 60, 36


def tensor_of(images):
    return np.stack(
        [
            np.asarray(image, np.float32)[..., ::-1].transpose(2, 0, 1) / 127.5 - 1
            for image in images
        ]
    )


def pages(count, height, width):
    return tensor_of(
        Image.open(OCR_DATA / f"pages/page-0{i}.jpg").resize((width, height)) for i in range(count)
    )


def crops(count, height, width):
    page = Image.open(OCR_DATA / "pages/page-00.jpg")
    right = min(LINE_LEFT + width * LINE_HEIGHT // height, page.width)
    tops = [LINE_TOP + 45 * i for i in range(count)]
    return tensor_of(
        page.crop((LINE_LEFT, top, right, top + LINE_HEIGHT)).resize((width, height))
        for top in tops
    )


@pytest.mark.parametrize(
    ("network", "make", "size"),
    [
        ("det", pages, (1, 960, 960)),
        ("det", pages, (1, 1120, 768)),
        ("det", pages, (2, 544, 352)),
        ("cls", crops, (1, 48, 192)),
        ("cls", crops, (7, 48, 192)),
        ("cls", crops, (3, 48, 101)),
        ("rec", crops, (1, 48, 320)),
        ("rec", crops, (6, 48, 448)),
        ("rec", crops, (2, 48, 1003)),
    ],
)
@pytest.mark.models("ppocr-v4")
def test_fp32_agrees_with_onnx_runtime(network, make, size):
    path = MODELS / f"ppocr-v4/{network}.onnx"
    feeds = {"x": make(*size)}
    expected = reference(path, feeds)[0]
    with tarn.Session(path, DEVICE) as session:
        got = outputs_of(session, feeds)[0]
    print(network, size, f"{relative_error(got, expected):.1e}")
    assert got.shape == expected.shape
    assert relative_error(got, expected) <= 1e-4


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("network", ["cls", "rec"])
@pytest.mark.models("ppocr-v4")
def test_an_item_is_bit_identical_whatever_it_is_batched_with(network, precision):
    batch = crops(5, 48, 192)
    others = np.concatenate([batch[:1], -batch[1:]])
    with tarn.Session(MODELS / f"ppocr-v4/{network}.onnx", DEVICE, precision) as session:
        assert np.array_equal(
            outputs_of(session, {"x": batch})[0][0], outputs_of(session, {"x": others})[0][0]
        )
