"""Files of many pages, and folders."""

import json
import os
import struct
import subprocess
import sys

import pytest
from graphs import DEVICE
from pictures import (
    decode,
    grey_page,
    needs_libvips,
    noise,
    pdf,
    pdf_stream,
    pixels_config,
    pixels_of,
    run,
    saved,
    tiff,
    without_libvips,
)
from PIL import Image
from test_command import tarn

from bench.paths import COMMAND

LEVELS = [10, 20, 30, 40, 50]


def grey_tiff(levels, **options):
    return tiff([Image.new("L", (4 + i, 3), level) for i, level in enumerate(levels)], **options)


def grey_pdf(levels):
    return pdf([grey_page(level) for level in levels])


each_format = pytest.mark.parametrize("make", [grey_tiff, grey_pdf])


def summary(rows):
    """Each row's page, and its level of grey or else its error."""
    return [(row.get("input_page"), row.get("error") or pixels_of(row)[1, 1, 0]) for row in rows]


@needs_libvips
@each_format
def test_each_page_gets_a_line_in_order(tmp_path, make):
    rows = decode(tmp_path, [make(LEVELS), make([60]), make([70, 80])], "--jobs=3")
    assert summary(rows) == [*enumerate(LEVELS, 1), (None, 60), (1, 70), (2, 80)]
    assert list(rows[0]) == ["input", "input_page", "page_pixels"]
    command = [COMMAND, "run", pixels_config(tmp_path), "-", "--jobs=2", "--device", DEVICE]
    piped = subprocess.check_output(command, input=make(LEVELS))
    assert summary(map(json.loads, piped.splitlines())) == [*enumerate(LEVELS, 1)]


@needs_libvips
@each_format
def test_pages_can_be_chosen(tmp_path, make):
    rows = decode(tmp_path, [make(LEVELS), make([60])], "--pages=4-, 2,2-2,9", status=1)
    none = "it ends with page 1, before any that --pages names"
    assert summary(rows) == [(2, 20), (4, 40), (5, 50), (None, none)]


@pytest.mark.parametrize(
    "option",
    [f"--pages={text}" for text in ("", "0", "3-2", "1,", "-2", "1 2", "two")]
    + [f"--dpi={text}" for text in ("", "0", "nan", "1e9", "300dpi")],
)
def test_a_bad_choice_is_bad_usage(option):
    assert (
        f"{option.split('=')[0]} takes" in tarn("run", "a.yaml", "a.pdf", option, status=2).stderr
    )


@needs_libvips
def test_a_pdf_is_drawn_upright_on_white_at_the_resolution_asked_for(tmp_path):
    red_corner = pdf_stream(b"1 0 0 rg 0 0 18 18 re f")
    file = pdf([(f"/MediaBox [0 0 36 72] /Rotate {turn}", red_corner) for turn in (0, 90)])
    upright, turned = map(pixels_of, decode(tmp_path, [b"A mail server's header\n" + file]))
    assert (upright.shape, turned.shape) == ((200, 100, 3), (100, 200, 3))
    assert [*upright[-1, 0], *upright[0, 0], *turned[0, 0]] == [255, 0, 0, 255, 255, 255, 255, 0, 0]
    assert pixels_of(decode(tmp_path, [file], "--dpi=36")[0]).shape == (36, 18, 3)


@needs_libvips
def test_a_bad_pdf_or_page_gets_an_error_and_the_rest_are_read(tmp_path):
    secret = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'1' * 64}> /U <{'2' * 64}> >>"
    garbled = "/MediaBox [0 0 36 72]", pdf_stream(b"x\x9c\xff\xff\xff", "/Filter /FlateDecode")
    huge = [grey_page(0, f"/MediaBox [0 0 {side} {side}]") for side in (7200, 99999999)]
    files = [
        pdf([grey_page(10)], f"{secret} /ID [<00> <00>]"),
        grey_pdf(LEVELS)[:40],
        pdf([grey_page(10), garbled, *huge, grey_page(50)]),
    ]
    encrypted, cut, first, damaged, large, larger, last = summary(decode(tmp_path, files, status=1))
    assert "needs a password" in encrypted[1]
    assert "damaged or cut short" in cut[1]
    assert damaged[0] == 2 and "the page is damaged" in damaged[1]
    assert large[0] == 3 and "at 200 dpi: the image is 20000x20000" in large[1]
    assert larger[0] == 4 and "the limit is 32767 pixels" in larger[1]
    assert (first, last) == ((1, 10), (5, 50))


@needs_libvips
def test_a_page_that_a_pdf_has_lost_gets_a_line(tmp_path):
    file = grey_pdf(LEVELS[:3]).replace(b"5 0 obj\n<< /Type /Page", b"5 0 obj\nnothing of use")
    outcomes = [outcome for _, outcome in summary(decode(tmp_path, [file], status=1))]
    assert [outcome for outcome in outcomes if "lost a page" not in str(outcome)] == [10, 30]
    assert len(outcomes) == 3


def directories(file):
    """Of a little-endian TIFF: where each starts, and where its pointer to the next is."""
    (start,) = struct.unpack_from("<I", file, 4)
    while start:
        link = start + 2 + 12 * struct.unpack_from("<H", file, start)[0]
        yield start, link
        (start,) = struct.unpack_from("<I", file, link)


@needs_libvips
def test_a_bad_page_of_a_tiff_gets_an_error_and_the_rest_are_read(tmp_path):
    whole = grey_tiff(LEVELS[:3])
    first, second, third = directories(whole)
    no_tags = whole[: second[0] + 2] + bytes(second[1] - second[0] - 2) + whole[second[1] :]
    looped = whole[: third[1]] + struct.pack("<I", first[0]) + whole[third[1] + 4 :]
    rows = summary(decode(tmp_path, [no_tags, whole[: third[0]], looped], status=1))
    assert [page for page, _ in rows] == [1, 2, 3] * 3
    outcomes = [outcome for _, outcome in rows]
    assert "this page and any after it are lost" in outcomes.pop(5)
    assert "the TIFF is damaged" in outcomes.pop(1)
    assert outcomes == [10, 30, 10, 20, 10, 20, 30]


@needs_libvips
def test_every_layout_of_tiff_has_its_pages_and_no_thumbnails(tmp_path):
    big_endian = tiff([Image.new("I;16B", (4, 3), 0x0101 * level) for level in (10, 20)])
    assert big_endian.startswith(b"MM")
    with_thumbnail = bytearray(grey_tiff([10, 99, 20], tiffinfo={254: 0}))
    with_thumbnail[list(directories(with_thumbnail))[1][0] + 10] = 1
    rows = decode(tmp_path, [big_endian, grey_tiff([10, 20], big_tiff=True), with_thumbnail])
    assert summary(rows) == [(1, 10), (2, 20)] * 3


@needs_libvips
def test_named_inputs_turn_their_pages_together(tmp_path):
    for name, levels in {"one": [99], "two": [10, 20], "other": [30, 40], "five": LEVELS}.items():
        (tmp_path / name).write_bytes(grey_tiff(levels))
    operands = ["page=two,form=other", "page=one,form=two", "page=two,form=five"]
    config = pixels_config(tmp_path, ["page", "form"])
    (*rows, unequal), _ = run(config, *operands, "--jobs=2", cwd=tmp_path, status=1)
    assert summary(rows) == [(1, 10), (2, 20), (1, 99), (2, 99)]
    assert [pixels_of(row, "form")[0, 0, 0] for row in rows] == [30, 40, 10, 20]
    assert "input 'form': it has 5 pages, but another input has 2" in unequal["error"]


@needs_libvips
def test_pictures_text_and_benchmarks_go_by_page(tmp_path):
    config = pixels_config(tmp_path)
    (tmp_path / "a.pdf").write_bytes(grey_pdf(LEVELS))
    options = ["a.pdf", "--pages=2-3", "--device", DEVICE]
    text = tarn("run", config, *options, "--text", "--draw=out", "--crops=out", cwd=tmp_path).stdout
    assert text.startswith("== a.pdf (page 2)\n\n== a.pdf (page 3)\n\n")
    names = [f"a.pdf.page-{page}{end}" for page in (2, 3) for end in ("-0.png", ".svg")]
    assert sorted(os.listdir(tmp_path / "out")) == names
    assert Image.open(tmp_path / "out" / names[2]).getpixel((1, 1)) == (30, 30, 30)
    for more in ([], ["--encoded"]):
        figures = tarn("bench", config, *options, "--rounds=3", "--json", *more, cwd=tmp_path)
        assert json.loads(figures.stdout)["requests"] == 6


def cost_of(config, path):
    """The command's peak memory in MiB, and the MiB that it read. A small process starts it, since
    a child's peak begins as its parent's."""
    script = """import os, sys
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
read = int(open(f"/proc/{child}/io").read().split()[1])
_, status, usage = os.wait4(child, 0)
print(status, usage.ru_maxrss / 2**10, read / 2**20)"""
    command = [
        sys.executable,
        "-Sc",
        script,
        COMMAND,
        "run",
        config,
        path,
        "--device=cpu",
        "--dpi=72",
    ]
    status, peak, read = subprocess.check_output(command, text=True).splitlines()[-1].split()
    assert status == "0"
    return float(peak), float(read)


@needs_libvips
@pytest.mark.parametrize("kind", ["TIFF", "PDF"])
def test_200_pages_take_no_more_memory_than_20_and_are_read_once(tmp_path, kind):
    page, costs = noise(400, 400, "L"), []
    for count in (20, 200):
        page.save(tmp_path / "scan", kind, save_all=True, append_images=[page] * (count - 1))
        costs.append(cost_of(pixels_config(tmp_path, width=1), tmp_path / "scan"))
    size = (tmp_path / "scan").stat().st_size / 2**20
    assert size > 15
    assert costs[1][0] - costs[0][0] < 6
    assert costs[1][1] - costs[0][1] < 4 * size


@pytest.fixture
def tree(tmp_path):
    for name in ("page-10.png", "page-2.BMP", "a/1.png", "a/b/1.png", "z/1.png", ".hidden/1.png"):
        (tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tree" / name).write_bytes(saved(noise(3, 3), name[-3:].upper()))
    (tmp_path / "tree/notes.txt").touch()
    (tmp_path / "tree/a/b/up").symlink_to("../..")
    return tmp_path


def test_what_a_folder_leaves_out_is_counted(tree):
    rows, said = run(pixels_config(tree), "tree", cwd=tree)
    assert [row["input"] for row in rows] == ["tree/page-2.BMP", "tree/page-10.png"]
    left_out = "1 file of another kind, 2 subfolders (-r reads them), 1 hidden file or folder"
    assert said == f"tarn: tree: left out {left_out}\n"


def test_subfolders_are_read_in_order_and_once(tree):
    rows, said = run(pixels_config(tree), "-r", "tree/", cwd=tree)
    names = ["a/1.png", "a/b/1.png", "page-2.BMP", "page-10.png", "z/1.png"]
    assert [row["input"] for row in rows] == [f"tree/{name}" for name in names]
    assert "1 folder that was already read" in said


def test_without_libvips_the_package_is_named(tree):
    (tree / "tree/fax.tif").write_bytes(grey_tiff(LEVELS))
    (tree / "tree/letter.pdf").write_bytes(grey_pdf(LEVELS))
    operands, environment = ["tree/fax.tif", "tree/letter.pdf", "tree"], without_libvips(tree)
    rows, said = run(pixels_config(tree), *operands, cwd=tree, status=1, **environment)
    assert ["install libvips42" in row.get("error", "") for row in rows] == [1, 1, 0, 0]
    assert "2 files that need libvips" in said
    doctor = tarn("doctor", **environment).stdout
    assert "missing  libvips" in doctor and "install libvips42" in doctor
