"""The manual's snippets compile or run, and its links lead somewhere.

Those in CMake and Starlark are built by test_install.py, and the one for Ray is run by test_ray.py.
The tutorial is followed by test_tutorial.py.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from manual import FENCE, PAGES, TUTORIAL, snippets

import tarn
from bench.paths import COMMAND, HOME, MODELS, OCR_DATA

IMAGE = (OCR_DATA / "awkward/thin-strip.png").resolve()
C_PROGRAM = """
#include <stdio.h>
#include <tarn/pipeline.h>
#include "examples/read_file.h"
pipeline_t *pipeline;
pipeline_result_t *result;
pipeline_error_t error;
pipeline_request_t request;
pipeline_input_t page, photo;
void *jpeg;
size_t jpeg_bytes;
%s
int main(void) {
  jpeg = read_file("page.jpg", &jpeg_bytes);
  %s
}
"""


def each(language):
    cases = [
        pytest.param(text, id=f"{page.stem}-{i}")
        for page in PAGES
        if page != TUTORIAL
        for i, text in enumerate(snippets(page, language))
    ]
    return pytest.mark.parametrize("snippet", cases)


@pytest.fixture
def run(tmp_path):
    """Runs in a folder that has the checkout's parts, and the files that the snippets make up."""
    for name in ("configs", "examples", "out", "tools", "configs/ocr.yaml"):
        (tmp_path / Path(name).name).symlink_to(Path(name).resolve())
    (tmp_path / "scans").mkdir()
    for name in ("page.jpg", "photo.jpg", "scan.jpg", "a.jpg", "b.png", "scans/a.jpg"):
        shutil.copy(IMAGE, tmp_path / name)
    shutil.copy(MODELS / "ppocr-v4/cls.onnx", tmp_path / "model.onnx")
    environment = os.environ | {
        "PATH": f"{HOME.resolve()}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": f"{HOME.resolve()}/lib/pkgconfig",
    }
    return lambda *command, text=None: subprocess.check_output(
        command, cwd=tmp_path, env=environment, input=text or "", text=True
    )


def build_c(run, snippet):
    """A snippet is definitions, then statements."""
    definitions = re.match(r"(.*^(?:static|#include|typedef).*?^}[^\n]*$)?", snippet, re.S | re.M)
    source = C_PROGRAM % (definitions[0], snippet[definitions.end() :])
    warnings = "-Wall -Werror -Wno-unused-variable -Wno-unused-function"
    linking = "$(pkg-config --cflags --libs tarn) -Wl,-rpath,out/lib"
    run("bash", "-c", f"cc -std=c11 {warnings} -I. -xc - {linking} -o snippet", text=source)


@each("c")
def test_c_compiles_and_links(run, snippet):
    build_c(run, snippet)


def test_the_readmes_c_reads_a_page(run):
    build_c(run, snippets("README.md", "c")[0])
    assert "48213" in json.loads(run("./snippet"))["lines"][0]["text"]


def test_the_readmes_config_finds_a_line(tmp_path):
    (tmp_path / "readme.yaml").write_text(snippets("README.md", "yaml")[0])
    with tarn.Pipeline(tmp_path / "readme.yaml", "cpu") as pipeline:
        assert pipeline.run(page=IMAGE)["boxes"]


@each("yaml")
def test_yaml_fits_the_installed_schema(snippet):
    """A snippet is some of a config's sections, some steps, or some of one step's keys."""
    schema = json.loads((tarn.CONFIGS / "config.schema.json").read_text())
    part = yaml.safe_load(snippet)
    if "when" in part:
        part = {"step": {"op": "rotate", "from": "page", "degrees": 180} | part}
    if not part.keys() & schema["properties"].keys():
        part = {"steps": part}
    jsonschema.validate(yaml.safe_load((tarn.CONFIGS / "ocr.yaml").read_text()) | part, schema)


@each("python")
def test_python_runs_or_with_other_packages_compiles(run, snippet):
    if re.search(r"\b(torch|ray|tritonclient)\b", snippet):
        compile(snippet, "snippet", "exec")
    else:
        run(sys.executable, "-c", snippet)


@each("sh")
def test_commands_run_or_with_other_files_name_real_options(run, tmp_path, snippet):
    run("bash", "-n", text=snippet)
    commands = subprocess.check_output(["./dev", "help"], text=True)
    for name in re.findall(r"\./dev ([\w-]+)", snippet):
        assert f"\n  {name} " in commands
    options = subprocess.check_output([COMMAND, "--help"], text=True)
    for line in snippet.replace("\\\n", " ").splitlines():
        for arguments in re.findall(r"\btarn (?:run|check|inspect|bench) ([^|#]*)", line):
            assert set(re.findall(r"--[\w-]+", arguments)) <= set(re.findall(r"--[\w-]+", options))
        is_ours = re.match(r"(tarn|tarn-fetch-models|cc|out/bin/[\w-]+) ", line)
        if is_ours and all((tmp_path / name).exists() for name in re.findall(r"\S+\.yaml", line)):
            run("bash", "-o", "pipefail", "-c", line)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", PAGES[0].read_text(), re.MULTILINE)
    assert sorted(map(Path, listed)) == PAGES[1:]
