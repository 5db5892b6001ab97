"""NV12 and I420 inputs, whole and with their planes apart."""

import ctypes

import cv2
import numpy as np
import pytest
from graphs import DEVICE, Graph
from pictures import pixels_config

import tarn
from bench.gauges import GpuBlock
from tarn import _request, _structs
from tarn._library import library

FORMATS = ["nv12_bt601", "nv12_bt709", "i420_bt601", "i420_bt709"]


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    with tarn.Pipeline(pixels_config(tmp_path_factory.mktemp("frames")), DEVICE) as opened:
        yield opened


@pytest.fixture
def rgb_of(pipeline):
    return lambda frame, form: pipeline.run(page=tarn.Pixels(frame, form))["page_pixels"]


def random_planes(width, height, form):
    """Luma, and then chroma as the format has it."""
    random = np.random.default_rng(width)
    y = random.integers(0, 256, (height, width), np.uint8)
    u, v = random.integers(0, 256, (2, height // 2, width // 2), np.uint8)
    return (y, u, v) if "i420" in form else (y, np.dstack([u, v]).reshape(-1, width))


def joined(planes):
    return np.concatenate([plane.ravel() for plane in planes]).reshape(-1, planes[0].shape[1])


def with_gaps(plane, gap):
    """At an odd address, with `gap` bytes between rows."""
    return np.pad(plane, [(0, 0), (1, gap - 1)], constant_values=77)[:, 1 : 1 + plane.shape[1]]


def by_definition(planes, form):
    red, blue = (0.299, 0.114) if "601" in form else (0.2126, 0.0722)
    u, v = planes[1:] if "i420" in form else (planes[1][:, ::2], planes[1][:, 1::2])
    u, v = (np.kron((plane - 128.0) / 112, np.ones((2, 2))) for plane in (u, v))
    y = (planes[0] - 16.0) / 219
    r, b = y + v * (1 - red), y + u * (1 - blue)
    return np.clip(255 * np.dstack([r, (y - red * r - blue * b) / (1 - red - blue), b]), 0, 255)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("size", [(2, 2), (46, 18), (64, 6), (1922, 70)])
def test_every_arrangement_gives_the_standards_colours(rgb_of, form, size):
    planes = random_planes(*size, form)
    rgb = rgb_of(joined(planes), form)
    np.testing.assert_allclose(rgb, by_definition(planes, form), atol=0.501)
    for same in (
        with_gaps(joined(planes), 3),
        planes,
        [with_gaps(plane, 5) for plane in planes],
        [with_gaps(plane, 1 + i) for i, plane in enumerate(planes)],
    ):
        np.testing.assert_array_equal(rgb_of(same, form), rgb)


@pytest.mark.parametrize(
    ("form", "code"),
    [("nv12_bt601", cv2.COLOR_YUV2RGB_NV12), ("i420_bt601", cv2.COLOR_YUV2RGB_I420)],
)
def test_bt601_agrees_with_opencv_at_any_stride(rgb_of, form, code):
    frame = np.random.default_rng(0).integers(16, 236, (27, 64), np.uint8)[:, :46]
    wanted = cv2.cvtColor(frame.copy(), code)
    np.testing.assert_allclose(rgb_of(frame, form).astype(int), wanted, atol=1)


@pytest.mark.parametrize(
    ("levels", "rgb"),
    [((63, 102, 240), (255, 0, 0)), ((173, 42, 26), (0, 255, 0)), ((32, 240, 118), (0, 0, 255))],
)
def test_bt709_gives_its_primaries(rgb_of, levels, rgb):
    planes = np.full((2, 2), levels[0], np.uint8), np.array([[levels[1:]]], np.uint8)
    np.testing.assert_allclose(rgb_of(planes, "nv12_bt709").astype(int), [[rgb] * 2] * 2, atol=1)


@pytest.mark.parametrize("form", ["nv12_bt709", "i420_bt709"])
def test_frames_are_read_on_the_device(rgb_of, tmp_path, form):
    g = Graph(tmp_path)
    g.save(g.Identity(g.input(1, 1, dtype=np.uint8)))
    planes = random_planes(46, 18, form)
    with tarn.Session(g.path, DEVICE) as session:
        whole, *apart = (
            next(iter(session.run({"input0": array}, on_device=True).values()))
            for array in (joined(planes), *planes)
        )
        np.testing.assert_array_equal(rgb_of(whole, form), rgb_of(planes, form))
        np.testing.assert_array_equal(rgb_of(apart, form), rgb_of(planes, form))


def test_planes_on_the_gpu_are_passed_in_place():
    surface = np.empty((8, 64), np.uint8)
    luma, chroma = GpuBlock(256, surface[:, :10]), GpuBlock(4096, surface[:4, :10])
    request = _request.Request("cuda:0", on_device=False, stream=None)
    request.add("frame", tarn.Pixels((luma, chroma), "nv12_bt709"), "image")
    built = request.struct()
    frame = built.inputs[0]
    assert (frame.memory, frame.data, frame.stride, frame.bytes) == (_structs.DEVICE, 256, 64, 458)
    assert (frame.chroma, frame.chroma_stride, frame.chroma_bytes) == (4096, 64, 202)
    with pytest.raises(tarn.BadInputError, match="all be on the host, or all on the GPU"):
        request.add("frame", tarn.Pixels((luma, surface[:4, :10]), "nv12_bt709"), "image")


@pytest.mark.parametrize(
    ("form", "shapes", "message"),
    [
        ("nv12_bt709", (6, 5), "even sides"),
        ("nv12_bt709", (7, 4), "3 / 2"),
        ("nv12_bt709", [(4, 4), (2, 2), (2, 2)], r"planes \(Y, UV\); this has 3"),
        ("nv12_bt709", [(4, 4), (2, 2)], r"must be uint8 \(2, 4\) or \(2, 2, 2\)"),
        ("i420_bt709", [(4, 4), (2, 2), (4, 2)], r"must be uint8 \(2, 2\)"),
        ("i420_bt709", [(3, 4), (1, 2), (1, 2)], "even sides"),
        ("i420", (6, 4), "one of 'nv12_bt601'"),
    ],
)
def test_a_frame_of_another_shape_is_refused(rgb_of, form, shapes, message):
    frame = (
        [np.zeros(shape, np.uint8) for shape in shapes]
        if isinstance(shapes, list)
        else np.zeros(shapes, np.uint8)
    )
    with pytest.raises(tarn.BadInputError, match=message):
        rgb_of(frame, form)


BYTES = np.zeros(64, np.uint8)
AT = BYTES.ctypes.data
APART = {"chroma": AT, "chroma_v": AT, "chroma_bytes": 4}


@pytest.mark.parametrize(
    ("form", "members", "message"),
    [
        ("i420_bt601", {}, ""),
        ("i420_bt601", {"bytes": 23}, "cannot hold 4x4 pixels"),
        ("i420_bt601", {"chroma_stride": 3}, "cannot hold 4x4 pixels"),
        ("i420_bt601", {"chroma_stride": 3, "bytes": 27}, ""),
        ("i420_bt601", {"stride": 5, "bytes": 64}, "odd stride"),
        ("i420_bt601", APART | {"bytes": 16}, ""),
        ("i420_bt601", APART | {"bytes": 15}, "cannot hold 4x4 pixels"),
        ("i420_bt601", APART | {"chroma_bytes": 3}, "3 'chroma_bytes', but 2 rows"),
        ("i420_bt601", APART | {"chroma_stride": 1}, "cannot hold rows of 2 bytes"),
        ("i420_bt601", APART | {"chroma_stride": 2**63}, "cannot hold rows of 2 bytes"),
        ("i420_bt601", APART | {"chroma": None}, "I420 needs both"),
        ("i420_bt601", APART | {"chroma_v": None}, "I420 needs both"),
        ("nv12_bt601", APART, "in 'chroma' alone"),
        ("nv12_bt601", APART | {"chroma_v": None}, "a stride of 4 need 8"),
        ("gray", APART, "only video"),
        ("i420_bt601", APART | {"memory": 1, "bytes": 0, "chroma": 2**64 - 2}, "'chroma' are not"),
    ],
)
def test_c_checks_each_plane(pipeline, form, members, message):
    usual = {"kind": _structs.PIXELS, "data": AT, "bytes": 24, "width": 4, "height": 4}
    frame = _structs.Input(format=_structs.PIXEL_FORMATS.index(form), **usual | members)
    request = _structs.Request(inputs=ctypes.pointer(frame), input_count=1)
    result, error = ctypes.c_void_p(), _structs.Error()
    status = library.pipeline_run(
        pipeline._held(), ctypes.byref(request), ctypes.byref(result), ctypes.byref(error)
    )
    library.pipeline_result_release(result)
    assert (status != 0) == bool(message), error.message
    assert message in error.message.decode()
