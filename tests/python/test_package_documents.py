"""Files of many pages in the Python package."""

import copy
import ctypes.util
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graphs import DEVICE
from PIL import Image
from test_package import PIXELS_CONFIG, RGB, STRIP
from test_package_lifetimes import interrupts_at_each_bytecode

import tarn

needs_vips = pytest.mark.skipif(
    not ctypes.util.find_library("vips"), reason="libvips is not installed"
)
PAGES = [np.random.default_rng(i).integers(0, 256, (9 + i, 13, 3), np.uint8) for i in range(4)]


def save(path, pages, **options):
    first, *others = map(Image.fromarray, pages)
    first.save(path, save_all=True, append_images=others, **options)
    return path


def open_files():
    return len(os.listdir("/proc/self/fd"))


@pytest.fixture
def config(tmp_path):
    (tmp_path / "pixels.yaml").write_text(PIXELS_CONFIG)
    return tmp_path / "pixels.yaml"


@pytest.fixture
def seen(config):
    """The pixels that a pipeline is given."""
    with tarn.Pipeline(config, DEVICE) as pipeline:
        yield lambda page: pipeline.run(page=page)["pixels"]


def test_an_image_is_a_document_of_one_page(seen):
    data = STRIP.read_bytes()
    for file in (STRIP, str(STRIP), data, bytearray(data), memoryview(data)):
        (page,) = tarn.Document(file)
        assert page.number == len(page.document) == 1
        assert np.array_equal(seen(page), RGB)


def test_a_document_keeps_its_bytes_and_pixels_outlive_it():
    data = bytearray(STRIP.read_bytes())
    with tarn.Document(data) as document:
        data[:] = bytes(len(data))
        page, twin = document.page(1), copy.deepcopy(document)
        pixels = page.pixels()
    with pytest.raises(ValueError, match="this Document is closed"):
        page.pixels()
    with pytest.raises(TypeError, match="cannot pickle a Document"):
        pickle.dumps(twin.page(1))
    assert np.array_equal(twin.page(1).pixels(), RGB)
    twin.close()
    assert np.array_equal(pixels, RGB)


def test_a_mistake_is_named(seen):
    document = tarn.Document(STRIP)
    for message, call in [
        ("absent.tif", lambda: tarn.Document("absent.tif")),
        ("empty", lambda: tarn.Document(b"")),
        ("no page 0: the pages are 1 to 1", lambda: document.page(0)),
        ("no page 2", lambda: document.page(2)),
        ("'dpi' must be a positive number", lambda: tarn.Document(STRIP, dpi=0)),
        ("pass its pages", lambda: seen(document)),
    ]:
        with pytest.raises(tarn.BadInputError, match=message):
            call()


def test_an_interrupt_leaves_no_file_open():
    before = open_files()
    for interrupt in interrupts_at_each_bytecode(lambda: tarn.Document(STRIP).page(1).pixels()):
        interrupt.__traceback__ = None
        assert open_files() == before


@needs_vips
def test_the_pages_of_a_tiff_are_counted_chosen_and_shared_by_threads(seen, tmp_path):
    path = save(tmp_path / "pages.tif", PAGES)
    with pytest.raises(tarn.BadInputError, match="4 pages"):
        seen(path)
    for file in (path.read_bytes(), path):
        with tarn.Document(file) as document, ThreadPoolExecutor(4) as threads:
            assert [page.number for page in document] == [1, 2, 3, 4]
            assert np.array_equal(seen(document.page(np.int64(3))), PAGES[2])
            if file is path:
                path.unlink()  # The file is opened only once.
            for pixels, expected in zip(threads.map(seen, document), PAGES, strict=True):
                assert np.array_equal(pixels, expected)


@needs_vips
def test_a_bad_page_fails_alone(seen, tmp_path):
    path = save(tmp_path / "pages.tif", PAGES, compression="tiff_adobe_deflate")
    with Image.open(path) as tiff:
        tiff.seek(1)
        (start,) = tiff.tag_v2[273]  # StripOffsets
    data = bytearray(path.read_bytes())
    data[start : start + 16] = b"\xff" * 16
    first, bad, third, _ = tarn.Document(data)
    with pytest.raises(tarn.BadInputError):
        seen(bad)
    assert np.array_equal(seen(first), PAGES[0]) and np.array_equal(seen(third), PAGES[2])


@needs_vips
def test_a_pdf_is_read_only_where_it_is_allowed_and_at_its_dpi(config, seen, tmp_path):
    inch = np.full((72, 144, 3), (200, 30, 30), np.uint8)
    path = save(tmp_path / "page.pdf", [inch], resolution=72)
    for refuse in (seen, tarn.Document):
        with pytest.raises(tarn.BadInputError, match="PDF"):
            refuse(path)
    with tarn.Pipeline(config, DEVICE, allow_pdf=True) as pipeline:
        assert pipeline.run(page=path)["pixels"].shape == (200, 400, 3)
    for dpi, rows in [(None, 200), (50, 50)]:
        pixels = seen(tarn.Document(path, allow_pdf=True, dpi=dpi).page(1))
        assert pixels.shape == (rows, 2 * rows, 3)
        np.testing.assert_allclose(pixels[rows // 2, rows], inch[0, 0], atol=3)
