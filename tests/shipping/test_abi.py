"""The ABI only grows."""

import re
import subprocess
from pathlib import Path

import pytest

import tarn
from bench.paths import LIBRARY
from tools import abi

LISTED = abi.LIST.read_text().splitlines()


def test_the_library_is_as_listed():
    facts = abi.describe(abi.HEADER, LIBRARY)
    assert abi.breaches(LISTED, facts, tarn.__version__) == []
    assert set(facts) == set(LISTED), "the ABI has grown; ./dev abi renews the list"


@pytest.mark.parametrize(
    ("old", "new", "breach"),
    [
        ("PIPELINE_BUSY = 8", "PIPELINE_BUSY = 80", "gone or changed: enum"),
        ("int32_t width;", "uint32_t width;", "gone or changed: member"),
        ("int32_t width;", "size_t extra; int32_t width;", "gone or changed: member"),
        ("*list, size_t index", "*list, int index", "gone or changed: function"),
        ("pipeline_image_free(pipeline", "pipeline_image_drop(pipeline", "must be declared"),
        ("format_t format;", "format_t format, extra;", "after the old size"),
        ("message[1020];", "message[1020]; int extra;", "only a struct that starts with its size"),
        ("**out, size_t input_size,", "**out,", "must take the caller's size"),
        ("} pipeline_options_t;", "const pipeline_tensor_t *t; } pipeline_options_t;", "hands out"),
        ("} pipeline_input_t;", "size_t extra; } pipeline_input_t;", None),
        ("} pipeline_status_t;", "PIPELINE_EXTRA = 99 } pipeline_status_t;", None),
        ("*list, size_t index", "*list, size_t place", None),
    ],
)
def test_a_change_to_the_header_is_judged(tmp_path, old, new, breach):
    header = abi.HEADER.read_text()
    assert old in header
    (tmp_path / "pipeline.h").write_text(header.replace(old, new))
    found = abi.breaches(LISTED, abi.describe(tmp_path / "pipeline.h", LIBRARY), tarn.__version__)
    assert breach in "\n".join(found) if breach else not found


def test_a_plugin_is_handed_every_function_for_steps():
    facts = "\n".join(abi.describe(abi.HEADER, LIBRARY))
    handed = re.findall(r"^member pipeline_plugin_functions_t \d+ (\w+):", facts, re.M)
    exported = re.findall(r"^function \S+ pipeline_(call_\w+):", facts, re.M)
    assert set(handed) == {"size", "register_step", *exported}


def test_a_new_function_cannot_join_an_old_version():
    for node, count in [("TARN_0.1", 1), ("TARN_7.3", 0)]:
        grown = [*LISTED, f"function {node} pipeline_extra: void (void)"]
        assert len(abi.breaches(LISTED, grown, "7.3.0")) == count


COPIES_TWO_IMAGES = """
#include "examples/read_file.h"
int main(int count, char **arguments) {
  size_t bytes;
  void *file = read_file("tests/data/tiny/sideways.png", &bytes);
  pipeline_input_t *image;
  pipeline_t *pipeline;
  pipeline_result_t *result;
  pipeline_options_t options = {sizeof options, "cpu"};
  if (pipeline_image_decode(file, bytes, &image, NULL) || image->size != sizeof *image) return 1;
  pipeline_input_t inputs[] = {*image, *image};
  inputs[0].name = "a";
  inputs[1].name = "b";
  pipeline_request_t request = {sizeof request, inputs, 2};
  return pipeline_load(arguments[1], &options, &pipeline, NULL) ||
         pipeline_run(pipeline, &request, &result, NULL);
}
"""


@pytest.mark.parametrize(
    "header",
    [
        Path("tests/shipping/released/0.2.0/pipeline.h").read_text(),
        abi.HEADER.read_text(),
        abi.HEADER.read_text().replace(
            "} pipeline_input_t;", "size_t more[3]; } pipeline_input_t;"
        ),
    ],
    ids=["older", "current", "newer"],
)
def test_decoded_images_can_be_copied_into_an_array_with_any_header(tmp_path, header):
    (tmp_path / "pipeline.h").write_text(header)
    (tmp_path / "two.yaml").write_text(
        "{version: 1, inputs: {a: image, b: image}, outputs: {x: x, y: y},"
        " steps: {x: {op: to_pixels, from: a}, y: {op: to_pixels, from: b}}}"
    )
    library = LIBRARY.resolve()
    build = ["cc", "-I.", "-include", tmp_path / "pipeline.h", "-xc", "-"]
    build += ["-xnone", library, f"-Wl,-rpath,{library.parent}"]
    subprocess.run([*build, "-o", tmp_path / "two"], input=COPIES_TWO_IMAGES, text=True, check=True)
    subprocess.run([tmp_path / "two", tmp_path / "two.yaml"], check=True)
