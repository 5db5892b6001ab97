"""The ABI only grows."""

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


def test_a_new_function_cannot_join_an_old_version():
    for node, count in [("TARN_0.1", 1), ("TARN_7.3", 0)]:
        grown = [*LISTED, f"function {node} pipeline_extra: void (void)"]
        assert len(abi.breaches(LISTED, grown, "7.3.0")) == count
