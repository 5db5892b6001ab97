"""What was written for 0.2.0 works unchanged. released/0.2.0 has that version's own files."""

import hashlib
import json
import logging
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tarn
from bench.ocr import texts_of
from bench.paths import CONFIG, LIBRARY, MODELS, OCR_DATA

RELEASED = Path("tests/shipping/released/0.2.0")
PAGE = OCR_DATA / "awkward/plain.png"
PHOTO = np.random.default_rng(0).integers(0, 256, (300, 420, 3), np.uint8)
TWO_IMAGES = """
version: 1
inputs: {first: image, second: image}
steps:
  a: {op: count_above, from: first}
  b: {op: count_above, from: second, level: 250}
outputs: {a: a, b: b}
"""


@pytest.fixture(scope="module")
def old_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    shutil.copytree(MODELS / "ppocr-v4", folder / "ppocr-v4")
    return folder


@pytest.fixture(scope="module")
def program(tmp_path_factory, old_models):
    """It is linked against empty functions with the released names and symbol versions, so it asks
    of today's library just what a binary from then does."""
    folder, exports = tmp_path_factory.mktemp("program"), RELEASED / "exports.map"
    names = re.findall(r"\b(pipeline_\w+);", exports.read_text())
    (folder / "empty.c").write_text("".join(f"void {name}(void) {{}}\n" for name in names))
    linking = f"-Wl,-soname,libtarn.so.0,--version-script={exports}"
    for arguments in [
        ["-shared", "-fPIC", linking, folder / "empty.c", "-o", folder / "empty.so"],
        ["-I.", RELEASED.parent / "program.c", folder / "empty.so", "-o", folder / "program"],
    ]:
        subprocess.run(["cc", "-Wall", "-Werror", "-pthread", *arguments], check=True)
    paths = os.pathsep.join(filter(None, [str(LIBRARY.parent), os.getenv("LD_LIBRARY_PATH")]))
    variables = {"LD_LIBRARY_PATH": paths, "LD_BIND_NOW": "1", "TARN_MODELS": str(old_models)}

    def run(config, image):
        command = [folder / "program", config, image]
        printed = subprocess.check_output(command, env=os.environ | variables)
        return [json.loads(line) for line in printed.splitlines()]

    return run


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def test_a_program_passes_arrays_of_its_smaller_structs(program, photo, tmp_path):
    (tmp_path / "two.yaml").write_text(TWO_IMAGES)
    ran, submitted, figures = program(tmp_path / "two.yaml", photo)
    assert ran == {"a": (PHOTO > 127).sum(), "b": (PHOTO > 250).sum()}
    assert submitted == {"a": (PHOTO > 10).sum(), "b": (PHOTO > 200).sum()}
    assert figures["budget"] == 3 << 30


def test_a_program_runs_the_released_config_of_its_own_step(program, photo):
    ran, submitted, _ = program(RELEASED / "custom_step.yaml", photo)
    expected = [(PHOTO[y : y + 256, x : x + 256] > 250).sum() for y in (0, 44) for x in (0, 164)]
    assert ran == submitted
    assert [tile["overexposed"] for tile in ran["tiles"]] == expected


@pytest.mark.parametrize("config", [RELEASED / "ocr.yaml", CONFIG], ids=["released", "current"])
def test_a_program_reads_a_page_with_the_released_model_folder(program, config):
    ran, submitted, figures = program(config, PAGE)
    assert ran == submitted
    assert [list(line) for line in ran["lines"]] == [["quad", "text", "score"]] * 3
    # Those models lose some spaces.
    read = [text.replace(" ", "") for text in texts_of(ran)]
    assert read == ["Receipt48213", "Amount97.50", "Guarantee"]
    assert (figures["runs"], figures["pinned"]) == (2, 1)


def test_the_current_config_says_how_to_fetch_its_better_models(old_models, caplog):
    tarn.set_log(logging.WARNING)
    try:
        tarn.Pipeline(CONFIG, "cpu", model_folder=old_models).close()
    finally:
        tarn.set_log(None)
    assert "ppocr-v6" in caplog.text and "fetch" in caplog.text


@pytest.fixture(scope="module")
def seeded_models(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend("tests/python")
        from test_configs import write_models
    return write_models(tmp_path_factory.mktemp("seeded")).folder


@pytest.mark.parametrize(
    ("name", "outputs"),
    [("classify", ["classes"]), ("objects", ["objects", "animals"]), ("faces", ["faces"])],
)
def test_the_other_released_configs_run(seeded_models, name, outputs):
    with tarn.Pipeline(RELEASED / f"{name}.yaml", "cpu", model_folder=seeded_models) as pipeline:
        answer = pipeline.run(photo=PHOTO)
    assert all(answer[output] for output in outputs)


def test_a_gallery_in_the_released_format_opens(seeded_models, tmp_path):
    """Its files are written as examples/enroll.py wrote them."""
    config = tmp_path / "faces.yaml"
    config.write_text((RELEASED / "faces.yaml").read_text())
    with tarn.Pipeline(config, "cpu", model_folder=seeded_models) as pipeline:
        face = np.ravel(pipeline.run(photo=PHOTO)["embeddings"][0])
    digest = hashlib.sha256((seeded_models / "faces/sface.onnx").read_bytes()).hexdigest()
    np.save(tmp_path / "people.npy", np.float32([-face, face]))
    (tmp_path / "people.txt").write_text(f"# recognizer: {digest}\nBo\nZoë Ng\n", "utf-8")
    config.write_text(config.read_text().replace("0.363", "0.363, gallery: people.npy"))
    with tarn.Pipeline(config, "cpu", model_folder=seeded_models) as pipeline:
        known = pipeline.run(photo=PHOTO)["faces"][0]
    assert (known["id"], known["similarity"]) == ("Zoë Ng", pytest.approx(1, abs=1e-3))
