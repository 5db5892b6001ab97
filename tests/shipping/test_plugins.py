"""Plug-ins that are built outside the checkout, against an install that has been moved."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from test_install import ROOT, only, shell

import tarn

COLORS = ["red", "sky blue", "black"]
HOST = """
#include <tarn/pipeline.h>
#include "read_file.h"
int main(void) {
  pipeline_input_t photo = {sizeof photo};
  photo.data = read_file("photo.png", &photo.bytes);
  const pipeline_request_t request = {sizeof request, &photo, 1};
  pipeline_t *pipeline;
  pipeline_result_t *result;
  pipeline_error_t error;
  const bool failed = pipeline_load_plugin("palette.so", &error) ||
                      pipeline_load("plugin.yaml", NULL, &pipeline, &error) ||
                      pipeline_run(pipeline, &request, &result, &error);
  puts(failed ? error.message : pipeline_result_json(result));
  return failed;
}
"""
# This compiles as C and as C++. `STEP(name)` registers a step that gives 7.
SMALL = """
#include <tarn/plugin.h>
#include <stdio.h>
#include <stdlib.h>
static pipeline_status_t seven(pipeline_call_t *call, void *context, pipeline_error_t *error) {
  pipeline_call_set_number(call, "number", 7);
  return PIPELINE_OK;
}
static const pipeline_port_t in = {sizeof in, "image", PIPELINE_PORT_IMAGE};
static const pipeline_port_t out = {sizeof out, "number", PIPELINE_PORT_NUMBER};
static pipeline_status_t STEP(const char *name) {
  const pipeline_step_t step = {sizeof step, name, &in, 1, &out, 1, NULL, 0, 0, seven};
  return pipeline_register_step(&step, NULL);
}
pipeline_status_t pipeline_plugin_init(pipeline_error_t *error) { %s }
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Has the example built, and a photo with a tile of each of COLORS."""
    folder = tmp_path_factory.mktemp("plug ins")
    for file in [*(ROOT / "examples").glob("plugin*"), ROOT / "examples/read_file.h"]:
        shutil.copy(file, folder)
    tiles = np.array([[[200, 40, 30], [120, 190, 250], [9, 9, 9]]], np.uint8)
    Image.fromarray(tiles.repeat(256, 0).repeat(256, 1)).save(folder / "photo.png")
    shell('tar -xf "$ARCHIVE" && mv tarn-* moved', folder, ARCHIVE=only("*.tar.gz"))
    build(folder, "cc -Wall -Wextra -Wno-missing-field-initializers -Werror plugin.c", "palette.so")
    return folder


def build(folder, command, output, flags="-shared -fPIC"):
    script = f'{command} $(pkg-config --cflags tarn) {flags} -o "$OUT"'
    shell(script, folder, PKG_CONFIG_PATH="moved/lib/pkgconfig", OUT=output)
    return folder / output


def small(project, name, body, compiler="cc"):
    (project / f"{name}.c").write_text(SMALL % body)
    return build(project, f"{compiler} {name}.c", f"{name}.so")


def answer_of(op, folder):
    steps = f"steps: {{own: {{op: {op}, from: a}}}}"
    (folder / "op.yaml").write_text(
        f"{{version: 1, inputs: {{a: image}}, {steps}, outputs: {{own: own}}}}"
    )
    return tarn.Pipeline(folder / "op.yaml", "cpu").run(a=np.zeros((2, 2, 3), np.uint8))["own"]


def colors_of(printed):
    return [tile["color"] for tile in json.loads(printed)["tiles"]]


def test_a_plugin_links_nothing_of_tarns_and_exports_one_function(project):
    assert "libtarn" not in shell("readelf --dynamic palette.so", project)
    symbols = shell("nm --dynamic palette.so", project)
    assert re.findall(r"(\w) (pipeline_\w+)", symbols) == [("W", "pipeline_plugin_entry")]


def test_the_command_uses_it(project):
    printed = shell("moved/bin/tarn run --plugin palette.so plugin.yaml photo.png", project)
    assert colors_of(printed) == COLORS


def test_python_uses_it(project):
    program = """import json, tarn
tarn.load_plugin("palette.so")
print(json.dumps(tarn.Pipeline("plugin.yaml").run(photo="photo.png")))"""
    environment = os.environ | {"TARN_LIBRARY": str(project / "moved/lib/libtarn.so")}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=project, env=environment)
    assert colors_of(printed) == COLORS


def test_a_program_on_the_static_library_uses_it(project):
    (project / "host.c").write_text(HOST)
    flags = "-l:libtarn.a -Wl,--as-needed $(pkg-config --static --libs tarn)"
    build(project, "cc host.c", "host", flags)
    assert "libtarn" not in shell("readelf --dynamic host", project)
    assert colors_of(shell("./host", project)) == COLORS


def test_a_state_that_cannot_be_made_is_a_fault_at_its_place(project, tmp_path):
    tarn.load_plugin(project / "palette.so")
    shutil.copy(project / "plugin.yaml", tmp_path)
    (tmp_path / "plugin_colors.txt").write_text("#000000 black\nwhite\n")
    with pytest.raises(tarn.BadConfigError, match=r"plugin.yaml:9:10: step 'color': .*lines such"):
        tarn.Pipeline(tmp_path / "plugin.yaml", "cpu")


def test_one_in_cxx_may_include_the_header_in_several_files(project):
    (project / "other.cc").write_text("#include <tarn/plugin.h>\n")
    compiler = "c++ -Wall -Wpedantic -Werror -fvisibility=hidden other.cc -xc++"
    tarn.load_plugin(small(project, "cxx", 'return STEP("test.cxx");', compiler))
    assert answer_of("test.cxx", project) == 7


@pytest.mark.parametrize(("version", "is_later"), [("0.10.0", True), ("0.2.9", False)])
def test_only_one_for_a_later_version_is_refused(project, tmp_path, version, is_later):
    header = shutil.copytree(project / "moved/include", tmp_path / "include") / "tarn/pipeline.h"
    header.write_text(header.read_text().replace(f'"{tarn.__version__}"', f'"{version}"'))
    body = "abort();" if is_later else 'return STEP("test.older");'
    plugin = small(project, f"for-{version}", body, f"cc -I{tmp_path}/include")
    if is_later:
        message = f"{plugin.name}': it was built for Tarn {version}, .* is Tarn {tarn.__version__}"
        with pytest.raises(tarn.UnsupportedError, match=message):
            tarn.load_plugin(plugin)
    else:
        tarn.load_plugin(plugin)
        assert answer_of("test.older", project) == 7


@pytest.mark.parametrize(
    ("name", "then", "message"),
    [
        ("fails", 'sprintf(error->message, "no licence"); return PIPELINE_BUSY;', "no licence"),
        ("taken", 'return STEP("crop");', "'crop': that name is taken"),
        ("twice", 'return STEP("test.twice");', "'test.twice': that name is taken"),
        ("ignores", 'STEP(""); return PIPELINE_OK;', "a name is missing"),
    ],
)
def test_a_failed_load_registers_nothing_and_can_be_mended(project, name, then, message):
    first = f'STEP("test.{name}");'
    with pytest.raises(tarn.TarnError, match=f"plug-in '.*{name}.so': .*{message}"):
        tarn.load_plugin(small(project, name, first + then))
    with pytest.raises(tarn.BadConfigError, match="unknown op.*plug-in"):
        answer_of(f"test.{name}", project)
    tarn.load_plugin(small(project, name, "return " + first))
    assert answer_of(f"test.{name}", project) == 7


def test_a_file_is_started_once_by_whatever_name(project, monkeypatch):
    plugin = small(project, "once", 'return STEP("test.once");')
    (project / "link.so").symlink_to(plugin)
    monkeypatch.chdir(project)
    for name in ("once.so", plugin, "link.so"):
        tarn.load_plugin(name)
    with pytest.raises(tarn.UnsupportedError, match="has changed since it was loaded"):
        tarn.load_plugin(small(project, "once", "abort();"))
    assert answer_of("test.once", project) == 7


def test_what_is_no_plugin_is_named_as_such(project, monkeypatch):
    (project / "cut.so").write_bytes((project / "palette.so").read_bytes()[:5000])
    build(project, "cc -xc /dev/null", "plain.so")
    small(project, "lacking", "int absent(void); return absent();")
    monkeypatch.chdir(project)
    for name, message in [
        ("libm.so.6", "No such file"),
        ("moved", "it is a folder"),
        ("plugin.c", "it is not a shared library"),
        ("cut.so", "the file is cut short"),
        ("plain.so", "this library is not a plug-in"),
        ("lacking.so", ".*undefined symbol: absent"),
    ]:
        with pytest.raises(tarn.BadConfigError, match=f"plug-in '{name}': {message}"):
            tarn.load_plugin(name)
