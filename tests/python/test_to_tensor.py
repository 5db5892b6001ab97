"""`to_tensor` against Pillow."""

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


@pytest.mark.parametrize(
    ("size", "wanted"), [((4, 10), (10, 25)), ((16, 20), (32, 40)), ((40, 50), (40, 50))]
)
def test_max_scale_limits_enlarging(size, wanted, tmp_path):
    assert sampled(tmp_path, noise(*size), min_side=32, max_scale=2.5).shape == (1, 3, *wanted)


@pytest.mark.parametrize(
    ("size", "settings", "wanted"),
    [
        ((90, 200), {}, (32, 71)),
        ((90, 200), {"strict_max_side": True}, (27, 60)),
        ((19, 26), {}, (32, 44)),
        ((19, 26), {"rounding": "down"}, (32, 43)),
        ((49, 49), {"rounding": "down", "min_side": 1, "max_side": 32}, (32, 32)),
    ],
)
def test_sizes_by_sides(size, settings, wanted, tmp_path):
    settings = {"min_side": 32, "max_side": 60} | settings
    assert sampled(tmp_path, noise(*size), **settings).shape == (1, 3, *wanted)


def test_a_letterbox_rounded_down_and_not_averaged_is_opencvs(tmp_path):
    cv2 = pytest.importorskip("cv2")
    image, expected = noise(99, 140), np.full((32, 32, 3), 114.0)
    expected[:22] = cv2.resize(image.astype(np.float32), (32, 22))
    letterbox = {"height": 32, "width": 32, "fit": "letterbox", "place": "top_left", "pad": 114}
    settings = {"rounding": "down", "antialias": False, "range": 255, "layout": "nhwc"}
    np.testing.assert_allclose(
        sampled(tmp_path, image, **letterbox, **settings)[0], expected, atol=0.02
    )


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


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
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
