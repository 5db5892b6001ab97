"""Each format gives the pixels that were saved, and a file that has lost some is refused."""

import io
import re
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
from pictures import decode, needs_libvips, noise, pixels_of, saved
from PIL import Image, ImageFilter, PngImagePlugin

needs_jpegtran = pytest.mark.skipif(not shutil.which("jpegtran"), reason="needs jpegtran")
END_MARKER = b"\xff\xd9"
ORIENTATION = 0x0112


def assert_same_pictures(folder, pairs):
    """Each pair is a file, and a PNG or JPEG of the same picture."""
    rows = decode(folder, [file for pair in pairs.values() for file in pair])
    for name, row, reference in zip(pairs, rows[::2], rows[1::2], strict=True):
        assert "input_page" not in row
        assert np.array_equal(pixels_of(row), pixels_of(reference)), name


def beside_png(image, kind, **options):
    shared = {name: options[name] for name in options.keys() & {"exif", "transparency"}}
    return saved(image, kind, **options), saved(image, "PNG", **shared)


def cuts_of(file):
    return [file[: len(file) * tenths // 10] for tenths in range(1, 10)]


def test_a_bmp_is_read_as_a_png_is(tmp_path):
    pairs = {mode: beside_png(noise(37, 21, mode), "BMP") for mode in ("1", "L", "RGB")}
    pairs["palette"] = beside_png(noise(37, 21).quantize(200), "BMP")
    top_first = bytearray(saved(noise(37, 21).transpose(Image.FLIP_TOP_BOTTOM), "BMP"))
    struct.pack_into("<i", top_first, 22, -21)
    pairs["top row first"] = top_first, pairs["RGB"][1]
    assert_same_pictures(tmp_path, pairs)


def test_a_bmp_that_is_cut_huge_or_compressed_is_refused(tmp_path):
    whole = saved(noise(36, 21), "BMP")
    faults = dict.fromkeys([whole[:20], *cuts_of(whole), whole[:-1]], "the BMP is cut short")
    faults[whole[:18] + struct.pack("<ii", 20000, 20000) + whole[26:]] = "is 20000x20000"
    faults[whole[:30] + b"\1" + whole[31:]] = "the BMP is compressed"
    for row, fault in zip(decode(tmp_path, faults, status=1), faults.values(), strict=True):
        assert fault in row["error"]


@needs_libvips
def test_colour_models_and_compressions_are_read_as_in_a_png(tmp_path):
    pairs = {
        (mode, compression): beside_png(noise(37, 41, mode), "TIFF", compression=compression)
        for mode in ("1", "L", "LA", "RGB", "RGBA", "I;16")
        for compression in ("raw", "tiff_lzw")
    }
    for compression in ("group3", "group4", "packbits", "tiff_adobe_deflate"):
        pairs[compression] = beside_png(noise(37, 41, "1"), "TIFF", compression=compression)
    palette, inks = noise(37, 41).quantize(200), noise(37, 41, "CMYK")
    samples = np.asarray(inks).astype(int)
    from_inks = ((255 - samples[..., :3]) * (255 - samples[..., 3:]) + 127) // 255
    pairs["CMYK"] = saved(inks, "TIFF"), saved(Image.fromarray(from_inks.astype("u1")), "PNG")
    pairs["palette"] = beside_png(palette, "TIFF")
    pairs["GIF"] = beside_png(palette, "GIF")
    pairs["clear GIF"] = beside_png(palette, "GIF", transparency=7)
    pairs["animated GIF"] = beside_png(
        palette, "GIF", save_all=True, append_images=[noise(37, 41, "L")]
    )
    pairs["WebP"] = beside_png(noise(37, 41), "WEBP", lossless=True)
    pairs["clear WebP"] = beside_png(noise(37, 41, "RGBA"), "WEBP", lossless=True)
    frames = {"save_all": True, "append_images": [noise(37, 41, seed=1)], "lossless": True}
    pairs["animated WebP"] = beside_png(noise(37, 41), "WEBP", **frames)
    assert_same_pictures(tmp_path, pairs)


@needs_libvips
def test_every_orientation_is_undone(tmp_path):
    pairs = {}
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[ORIENTATION] = orientation
        pairs["TIFF", orientation] = beside_png(noise(9, 5), "TIFF", exif=exif)
        pairs["WebP", orientation] = beside_png(noise(9, 5), "WEBP", exif=exif, lossless=True)
    assert_same_pictures(tmp_path, pairs)


@needs_libvips
def test_a_fax_is_stretched_until_its_pixels_are_square(tmp_path):
    page = Image.new("1", (200, 98), 1)
    page.paste(0, (0, 49, 100, 98))
    resolutions = [(204, 98), (204, 196), (204, 391), (200, 1)]
    files = [saved(page, "TIFF", compression="group3", dpi=dpi) for dpi in resolutions]
    pictures = [pixels_of(row) for row in decode(tmp_path, files)]
    assert [p.shape[:2] for p in pictures] == [(204, 200), (98, 200), (98, 383), (98, 200)]
    expected = page.convert("RGB").resize((200, 204), Image.BILINEAR)
    assert np.abs(pictures[0] - expected).max() <= 2


def saved_by_libvips(folder, image, suffix):
    script = """import ctypes, sys
vips = ctypes.CDLL("libvips.so.42")
vips.vips_init(b"test")
vips.vips_image_new_from_file.restype = ctypes.c_void_p
image = ctypes.c_void_p(vips.vips_image_new_from_file(b"in.png", None))
sys.exit(vips.vips_image_write_to_file(image, sys.argv[1].encode(), None))"""
    image.save(folder / "in.png")
    if subprocess.run([sys.executable, "-c", script, f"out.{suffix}[Q=95]"], cwd=folder).returncode:
        pytest.skip(f"this libvips cannot write {suffix}")
    return (folder / f"out.{suffix}").read_bytes()


@needs_libvips
@pytest.mark.parametrize("suffix", ["heic", "avif"])
def test_a_photo_is_read_whole_or_not_at_all(tmp_path, suffix):
    photo = noise(8, 6).resize((128, 96), Image.BICUBIC)
    file = saved_by_libvips(tmp_path, photo, suffix)
    whole, *cut = decode(tmp_path, [file, *cuts_of(file)], status=1)
    assert np.abs(pixels_of(whole) - photo).mean() < 4
    assert all("damaged or cut short" in row["error"] for row in cut)


@needs_libvips
def test_files_that_are_cut_or_huge_are_refused(tmp_path):
    image = noise(64, 64)
    files = [saved(image, kind) for kind in ("TIFF", "WEBP", "GIF")]
    files += [saved(image, "TIFF", compression="jpeg"), saved(image, "WEBP", lossless=True)]
    rows = decode(tmp_path, [cut for file in files for cut in cuts_of(file)], "--jobs=4", status=1)
    assert all("cut short" in row["error"] for row in rows)
    huge = saved(Image.new("1", (20000, 14000)), "TIFF", compression="group4")
    huge_once_square = saved(
        Image.new("1", (20000, 7000)), "TIFF", compression="group4", dpi=(2, 1)
    )
    for row in decode(tmp_path, [huge, huge_once_square], status=1):
        assert "the image is 20000x14000" in row["error"]


@needs_libvips
def test_a_fax_may_have_a_bad_row_but_not_lose_the_rest(tmp_path):
    page = noise(50, 100, "L").resize((400, 400)).point(lambda level: 255 * (level > 128), "1")

    def damaged(compression, count):
        file = saved(page, "TIFF", compression=compression)
        return file[:2010] + b"\x71\x8e" * count + file[2010 + 2 * count :]

    files = [damaged("group3", 1), damaged("group3", 2000), damaged("group4", 20)]
    legible, *lost = decode(tmp_path, files, status=1)
    assert 0 < np.mean(pixels_of(legible) != page.convert("RGB")) < 0.02
    assert all("the TIFF is damaged" in row["error"] for row in lost)


def test_a_png_may_have_any_number_of_text_chunks(tmp_path):
    notes, exif = PngImagePlugin.PngInfo(), Image.Exif()
    exif[ORIENTATION] = 6
    for i in range(1500):
        notes.add_text(f"plain {i}", "note", zip=i % 2)
        notes.add_itxt(f"international {i}", "note")
    pair = [saved(noise(9, 5), "PNG", exif=exif, **more) for more in ({"pnginfo": notes}, {})]
    assert_same_pictures(tmp_path, {"notes": pair})


def recoded(jpeg, *options):
    return subprocess.run(
        ["jpegtran", *options], input=jpeg, capture_output=True, check=True
    ).stdout


def photo_jpeg(width=240, height=160):
    return saved(noise(width, height).filter(ImageFilter.GaussianBlur(1)), "JPEG", quality=90)


@needs_jpegtran
def test_a_jpeg_that_lacks_a_scan_is_refused(tmp_path):
    (tmp_path / "scans").write_text("0; 1; 2;")
    by_component = recoded(photo_jpeg(), "-scans", tmp_path / "scans")
    progressive = recoded(photo_jpeg(), "-progressive")
    cuts = []
    for file, needed in [(by_component, 3), (progressive, 5)]:
        starts = [scan.start() for scan in re.finditer(b"\xff\xda", file)]
        cuts += [file[:start] + end for start in starts[1:needed] for end in (b"", END_MARKER)]
    assert all("cut short" in row["error"] for row in decode(tmp_path, cuts, status=1))
    assert_same_pictures(tmp_path, {"whole": (by_component, progressive)})


@needs_jpegtran
@pytest.mark.parametrize("options", [[], ["-progressive"], ["-restart", "2"]], ids=str)
def test_arithmetic_coding_may_end_early_only_where_the_rest_is_blank(tmp_path, options):
    pairs = {}
    for colour in ("white", "black", "orange"):
        for blank_from in (0, 80, 160):
            image = Image.new("RGB", (640, 160 if blank_from == 160 else 480), colour)
            image.paste(Image.open(io.BytesIO(photo_jpeg(640))).crop((0, 0, 640, blank_from)))
            huffman = saved(image, "JPEG")
            pairs[colour, blank_from] = recoded(huffman, "-arithmetic", *options), huffman
    stripes = saved(Image.fromarray(np.tile(np.uint8([0] * 4 + [255] * 4), (512, 64))), "JPEG")
    pairs["stripes"] = recoded(stripes, "-arithmetic", *options), stripes
    assert_same_pictures(tmp_path, pairs)
    whole = recoded(photo_jpeg(), "-arithmetic", *options)
    cuts = [whole[:length] + END_MARKER for length in range(400, len(whole) // 3, 97)]
    if "-progressive" not in options:
        cuts += [cut + END_MARKER for cut in cuts_of(whole)]
    assert all("error" in row for row in decode(tmp_path, cuts, status=1))
