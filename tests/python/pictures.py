"""Making image files and PDFs, and seeing the pixels that `tarn run` gets from them."""

import base64
import ctypes.util
import io
import json
import os
import zlib

import numpy as np
import pytest
from graphs import DEVICE
from PIL import Image
from test_command import tarn

needs_libvips = pytest.mark.skipif(not ctypes.util.find_library("vips"), reason="needs libvips")


def without_libvips(folder):
    """The environment of a machine on which it cannot be opened."""
    (folder / "hiding").mkdir(exist_ok=True)
    (folder / "hiding/libvips.so.42").write_text("not a library")
    return {"LD_LIBRARY_PATH": f"{folder}/hiding:{os.environ.get('LD_LIBRARY_PATH', '')}"}


def pixels_config(folder, inputs=("page",), **settings):
    """A config that gives back each of its images, as NAME_pixels."""
    steps = {f"{name}_pixels": {"op": "to_pixels", "from": name, **settings} for name in inputs}
    config = {
        "version": 1,
        "inputs": dict.fromkeys(inputs, "image"),
        "steps": steps,
        "outputs": {name: name for name in steps},
    }
    (folder / "pixels.yaml").write_text(json.dumps(config))
    return folder / "pixels.yaml"


def pixels_of(row, name="page"):
    assert "error" not in row, row
    png = base64.b64decode(row[f"{name}_pixels"].partition(",")[2])
    return np.asarray(Image.open(io.BytesIO(png))).astype(int)


def run(config, *arguments, status=0, **environment):
    """The rows, and what was said on standard error."""
    finished = tarn("run", config, *arguments, "--device", DEVICE, status=status, **environment)
    return [json.loads(line) for line in finished.stdout.splitlines()], finished.stderr


def decode(folder, contents, *options, status=0):
    """The rows for these files, whose names hide their formats. Nothing else may be printed."""
    paths = [folder / f"file{i}" for i in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    rows, said = run(pixels_config(folder), *paths, *options, status=status)
    assert said == "", said
    return rows


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def noise(width, height, mode="RGB", seed=0):
    samples = np.random.default_rng(seed).bytes(width * height * 4)
    return Image.frombytes(mode, (width, height), samples)


def tiff(pages, **options):
    return saved(pages[0], "TIFF", save_all=True, append_images=pages[1:], **options)


def pdf_stream(content, entries=""):
    return f"<< /Length {len(content)} {entries} >>\nstream\n".encode() + content + b"\nendstream"


def grey_page(level, entries="/MediaBox [0 0 36 72]"):
    """For pdf(). It is half an inch by one, and filled with that level out of 255."""
    content = zlib.compress(f"{level / 255} g 0 0 99 99 re f".encode())
    return entries, pdf_stream(content, "/Filter /FlateDecode")


def pdf(pages, trailer=""):
    """Each page is the entries of its dictionary, and its content's stream."""
    kids = " ".join(f"{3 + 2 * i} 0 R" for i in range(len(pages)))
    objects = [b"<< /Type /Catalog /Pages 2 0 R >>"]
    objects += [f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>".encode()]
    for i, (entries, stream) in enumerate(pages):
        page = f"<< /Type /Page /Parent 2 0 R /Contents {4 + 2 * i} 0 R {entries} >>"
        objects += [page.encode(), stream]
    file, table = bytearray(b"%PDF-1.4\n"), f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(file):010} 00000 n \n"
        file += b"%d 0 obj\n%b\nendobj\n" % (number, content)
    table += f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {trailer} >>\n"
    return bytes(file) + f"{table}startxref\n{len(file)}\n%%EOF\n".encode()
