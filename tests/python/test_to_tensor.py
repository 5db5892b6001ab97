"""`to_tensor` against Pillow and OpenCV."""

import numpy as np
import pytest
from graphs import DEVICE, TOLERANCES, Graph, pipeline_of, reference
from PIL import Image

import tarn
from bench.arrays import relative_error

# Pillow rounds to bytes after converting and after each axis. The last pass can enlarge the earlier
# two roundings by 1.25 for each axis.
PILLOW_ROUNDING = 0.5 + 0.5 * 1.25 + 0.5 * 1.25**2


def noise(height, width):
    """Mostly black or white in each channel, so that a cubic overshoots."""
    values = np.random.default_rng(0).integers(-300, 556, (height, width, 3))
    return values.clip(0, 255).astype(np.uint8)


def sampled(folder, image, degrees=0, **settings):
    steps = {
        "turned": {"op": "rotate", "from": "image", "degrees": degrees},
        "tensor": {"op": "to_tensor", "from": "turned", **settings},
    }
    with pipeline_of(
        folder, inputs={"image": "image"}, steps=steps, outputs={"tensor": "tensor"}
    ) as pipeline:
        return np.array(pipeline.run(image=image)["tensor"])


def assert_nearly_all_equal(got, wanted):
    """Positions are in float32, so a value at a tie may round the other way."""
    off = np.abs(got - wanted.astype(float))
    assert off.max() <= 1.001
    assert np.mean(off > 0.001) <= 0.01


@pytest.mark.parametrize(
    ("size", "wanted"), [((4, 10), (10, 25)), ((16, 20), (32, 40)), ((40, 50), (40, 50))]
)
def test_max_scale_limits_enlarging(size, wanted, tmp_path):
    assert sampled(tmp_path, noise(*size), min_side=32, max_scale=2.5).shape == (1, 3, *wanted)


@pytest.mark.parametrize(
    ("size", "settings", "wanted"),
    [
        ((90, 200), {"min_side": 32}, (32, 71)),
        ((40, 50), {"min_side": 32}, (40, 50)),
        ((90, 200), {"short_side": 32}, (27, 60)),
        ((40, 50), {"short_side": 32}, (32, 40)),
        ((400, 300), {"short_side": 32}, (43, 32)),
        ((19, 26), {"short_side": 32}, (32, 44)),
        ((19, 26), {"short_side": 32, "rounding": "down"}, (32, 43)),
        ((1, 500), {"short_side": 32}, (1, 60)),
    ],
)
def test_sizes_by_sides(size, settings, wanted, tmp_path):
    assert sampled(tmp_path, noise(*size), max_side=60, **settings).shape == (1, 3, *wanted)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"short_side": 8, "min_side": 4}, "'min_side' applies only without 'short_side'"),
        ({"short_side": 8, "max_side": 4}, "'short_side' applies only up to 'max_side'"),
        ({"min_side": 8, "rounding": "down"}, "'rounding' applies only to a letterbox"),
    ],
)
def test_sides_that_disagree_are_refused(settings, message, tmp_path):
    with pytest.raises(tarn.BadConfigError, match=message):
        sampled(tmp_path, noise(2, 2), **settings)


def test_a_letterbox_rounded_down_is_opencvs(tmp_path):
    cv2 = pytest.importorskip("cv2")
    image, expected = noise(99, 140), np.full((32, 32, 3), 114.0)
    expected[:22] = cv2.resize(image, (32, 22))
    letterbox = {"height": 32, "width": 32, "fit": "letterbox", "place": "top_left", "pad": 114}
    settings = {
        "rounding": "down",
        "interpolation": "opencv_linear",
        "range": 255,
        "layout": "nhwc",
    }
    assert_nearly_all_equal(sampled(tmp_path, image, **letterbox, **settings)[0], expected)


SIZES = [((108, 192), (23, 41)), ((64, 80), (32, 40)), ((37, 29), (61, 97)), ((5, 1), (9, 7))]


@pytest.mark.parametrize(("size", "to"), SIZES)
def test_opencv_linear_gives_opencvs_bytes(size, to, tmp_path):
    cv2 = pytest.importorskip("cv2")
    image = noise(*size)
    settings = {"interpolation": "opencv_linear", "layout": "nhwc", "type": "uint8"}
    got = sampled(tmp_path, image, height=to[0], width=to[1], **settings)
    assert_nearly_all_equal(got[0], cv2.resize(image, to[::-1]))


@pytest.mark.parametrize(("size", "to"), SIZES)
def test_pillow_bilinear_gives_pillows_bytes(size, to, tmp_path):
    image = noise(*size)
    settings = {"interpolation": "pillow_bilinear", "layout": "nhwc", "type": "uint8"}
    got = sampled(tmp_path, image, height=to[0], width=to[1], **settings)
    wanted = Image.fromarray(image).resize(to[::-1], Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(got[0], np.array(wanted))
    gray = sampled(tmp_path, image, height=to[0], width=to[1], channels="gray", **settings)
    assert np.abs(gray[0, ..., 0] - got[0] @ [0.299, 0.587, 0.114]).max() <= 0.501


def test_pillow_bilinear_follows_a_letterbox_a_turn_and_any_shrinking(tmp_path):
    settings = {"interpolation": "pillow_bilinear", "layout": "nhwc", "type": "uint8"}
    image = noise(300, 400)
    got = sampled(tmp_path, image, height=80, width=80, fit="letterbox", **settings)
    wanted = Image.fromarray(image).resize((80, 60), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(got[0, 10:70], np.array(wanted))
    y, x = np.mgrid[:900, :60]
    image = (128 + 100 * np.sin(y / 70) * np.cos(x / 9))[..., None].repeat(3, 2).astype(np.uint8)
    got = sampled(tmp_path, image, 90, height=30, width=11, **settings)
    wanted = Image.fromarray(np.rot90(image, -1)).resize((11, 30), Image.Resampling.BILINEAR)
    assert np.abs(got[0] - np.array(wanted)).max() <= 1


def test_gray_is_luma(tmp_path):
    image = noise(16, 16)
    luma = np.array(Image.fromarray(image).convert("L"))
    got = sampled(tmp_path, image, channels="grey", range=255, mean=100, std=2)
    assert got.shape == (1, 1, 16, 16)
    assert np.abs(got[0, 0] * 2 + 100 - luma).max() <= 0.505

    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16, 1)
    padded = {"height": 16, "min_width": 20, "pad": 7, "layout": "nhwc", "type": "uint8"}
    got = sampled(tmp_path, ramp.repeat(3, 2), channels="gray", **padded)
    assert np.array_equal(got[0], np.pad(ramp, [(0, 0), (0, 4), (0, 0)], constant_values=7))


@pytest.mark.parametrize("key", ["mean", "std", "pad"])
def test_gray_takes_one_number(key, tmp_path):
    with pytest.raises(tarn.TarnError, match=f"'{key}' applies only as one number"):
        sampled(tmp_path, noise(2, 2), channels="gray", **{key: [0.4, 0.5, 0.4]})


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(
    ("size", "to"),
    [
        ((9, 13), (40, 31)),
        ((90, 131), (40, 31)),
        ((9, 300), (20, 10)),
        ((12, 12), (12, 12)),
        ((1, 2), (5, 7)),
        ((7, 5), (1, 1)),
    ],
)
def test_bicubic_is_pillows(size, to, mode, tmp_path):
    image = noise(*size)
    settings = {"height": to[0], "width": to[1], "interpolation": "bicubic", "layout": "nhwc"}
    settings["channels"] = "gray" if mode == "L" else "rgb"
    wanted = Image.fromarray(image).convert(mode).resize(to[::-1], Image.Resampling.BICUBIC)
    wanted = np.array(wanted).reshape(1, *to, -1)
    floats = sampled(tmp_path, image, range=255, **settings)
    assert np.abs(floats - wanted).max() <= PILLOW_ROUNDING
    assert floats.min() >= 0
    assert floats.max() <= 255
    assert np.abs(sampled(tmp_path, image, type="uint8", **settings) - floats).max() <= 0.501


def test_bicubic_follows_a_turn_and_any_shrinking(tmp_path):
    y, x = np.mgrid[:900, :60]
    image = (128 + 100 * np.sin(y / 70) * np.cos(x / 9))[..., None].repeat(3, 2).astype(np.uint8)
    got = sampled(tmp_path, image, 90, height=30, width=11, interpolation="bicubic", range=255)
    wanted = Image.fromarray(np.rot90(image, -1)).resize((11, 30), Image.Resampling.BICUBIC)
    assert np.abs(got[0].transpose(1, 2, 0) - np.array(wanted)).max() <= PILLOW_ROUNDING


@pytest.mark.parametrize(
    "interpolation", ["bilinear", "bicubic", "opencv_linear", "pillow_bilinear"]
)
def test_a_model_gets_gray_strips_as_the_device_turns_them(interpolation, tmp_path):
    """The strips have several widths, so they form a ragged batch, and their `when` is put off."""
    side = Graph(tmp_path)
    side.save(side.Flatten(side.input(1, 1, 1, 2)))
    side.path.rename(tmp_path / "side.onnx")
    g = Graph(tmp_path)
    g.save(g.conv(g.input(1, 1, 8, 9), 1, 4, 3))
    gray = {"op": "to_tensor", "channels": "gray", "interpolation": interpolation}
    steps = {
        "strip": {"op": "crop", "from": {"image": "page", "region": "regions.quad"}},
        "halves": {**gray, "from": "strip", "height": 1, "width": 2},
        "light": {"model": "side", "from": "halves"},
        "lighter": {"op": "classify", "from": "light", "labels": ["left", "right"]},
        "turned": {"op": "rotate", "from": "strip", "degrees": 180, "else": "strip"},
        "turned_in": {**gray, "from": "turned", "height": 8},
        "y": {"model": "net", "from": "turned_in"},
    }
    steps["turned"]["when"] = {"lighter.label": "right"}
    page = noise(8, 64) // 2
    page[:, 16:32] += 127
    spans = [(0, 32), (16, 48), (24, 40), (8, 24), (12, 20), (16, 64)]
    precision = "fp32" if DEVICE == "cpu" else "fp16"
    with pipeline_of(
        tmp_path,
        inputs={"page": "image", "regions": "boxes"},
        models={"side": "side.onnx", "net": {"path": "model.onnx", "precision": precision}},
        steps=steps,
        outputs={"y": "y"},
    ) as pipeline:
        got = pipeline.run(page=page, regions=[[left, 0, right, 8] for left, right in spans])["y"]
    luma = (page @ [0.299, 0.587, 0.114] / 255).astype(np.float32)
    for y, (left, right) in zip(got, spans, strict=True):
        strip = np.rot90(luma[:, left:right], 2 if left < 16 else 0)
        (wanted,) = reference(g.path, {"input0": strip[None, None].copy()})
        assert relative_error(np.array(y, np.float32), wanted) <= TOLERANCES[precision]
