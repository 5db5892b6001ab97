"""NV12 inputs."""

import cv2
import numpy as np
import pytest
from graphs import DEVICE

import tarn


@pytest.fixture
def rgb_of(tmp_path):
    config = tmp_path / "pixels.yaml"
    config.write_text(
        "{version: 1, inputs: {frame: image}, steps: {rgb: {op: to_pixels, from: frame}},"
        " outputs: {rgb: rgb}}"
    )
    with tarn.Pipeline(config, DEVICE) as pipeline:
        yield lambda frame, channels: pipeline.run(frame=tarn.Pixels(frame, channels))["rgb"]


def test_bt601_agrees_with_opencv_at_any_stride(rgb_of):
    frame = np.random.default_rng(0).integers(16, 236, (27, 64), np.uint8)[:, :46]
    wanted = cv2.cvtColor(frame.copy(), cv2.COLOR_YUV2RGB_NV12)
    np.testing.assert_allclose(rgb_of(frame, "nv12_bt601").astype(int), wanted, atol=1)


@pytest.mark.parametrize(
    ("levels", "rgb"),
    [((63, 102, 240), (255, 0, 0)), ((173, 42, 26), (0, 255, 0)), ((32, 240, 118), (0, 0, 255))],
)
def test_bt709_gives_its_primaries(rgb_of, levels, rgb):
    frame = np.array([[levels[0]] * 2] * 2 + [levels[1:]], np.uint8)
    np.testing.assert_allclose(rgb_of(frame, "nv12_bt709").astype(int), [[rgb] * 2] * 2, atol=1)


@pytest.mark.parametrize(("shape", "message"), [((6, 5), "even sides"), ((7, 4), "3 / 2")])
def test_a_frame_of_another_shape_is_refused(rgb_of, shape, message):
    with pytest.raises(tarn.BadInputError, match=message):
        rgb_of(np.zeros(shape, np.uint8), "nv12_bt709")
