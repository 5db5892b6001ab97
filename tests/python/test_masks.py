"""Instance and semantic masks against NumPy, and how they and poses are drawn."""

import json
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import references as ref
import seeded
from graphs import DEVICE
from PIL import Image, ImageDraw
from seeded import fields

import tarn
from bench.paths import COMMAND

SIDE, SCALE = 64, 2
# The model sees it at half its size, between 8 rows of padding above and below.
PHOTO, TOP = ref.picture(96, 128), 8
LABELS = ["cat", "dog", "bird"]


def disc(x, y, radius):
    """A prototype that is above zero within a circle of the model's input."""
    down, across = (np.mgrid[:16, :16] + 0.5) * 4
    return radius - np.hypot(across - x, down - y)


# A disc, a ring, and a large and a small disc.
PROTOTYPES = np.stack(
    [
        disc(20, 30, 10),
        np.minimum(disc(40, 32, 18), -disc(40, 32, 7)),
        np.maximum(disc(16, 20, 5), disc(40, 40, 9)),
    ]
)
# Each has its corners, its class and its weights. The last is a double of the first.
OBJECTS = [
    ([6, 16, 26, 46], 0, [1, 0, 0]),
    ([18, 10, 62, 54], 1, [0, 2, 0]),
    ([4, 10, 56, 54], 2, [0.01, 0, 1]),
    ([50, 10, 60, 20], 0, [1, 0, 0]),
    ([6, 16, 26, 45], 0, [0, 0, 1]),
]


def load(folder, arrays, steps, outputs, **metadata):
    net = seeded.scripted(folder / "net.onnx", *arrays, **metadata)
    steps = steps | {
        "in": {
            "op": "to_tensor",
            "from": "photo",
            "height": SIDE,
            "width": SIDE,
            "fit": "letterbox",
        },
        "heads": {"model": "net", "from": "in", "outputs": {"last": net.outputs[-1]}},
    }
    return seeded.load(folder, steps, outputs, {"net": "net.onnx"})


def segmenter(folder, layout="v8_seg", prototypes=PROTOTYPES):
    boxes, classes, weights = (np.array(part, float) for part in zip(*OBJECTS, strict=True))
    scores = np.linspace(0.9, 0.5, len(boxes))
    table = np.column_stack([boxes, scores, classes, weights])
    if layout == "v8_seg":
        centred = [(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]
        table = np.hstack([*centred, np.eye(3)[classes.astype(int)] * scores[:, None], weights]).T
    ports = {"quad": "objects.quad", "weights": "objects.mask_weights", "prototypes": "heads.last"}
    steps = {
        "all": {"op": "yolo_boxes", "from": "heads", "layout": layout, "labels": LABELS},
        "objects": {"op": "nms", "from": "all"},
        "shape": {"op": "instance_mask", "from": ports},
    }
    record = fields("shape", "outline", "area", "mask")["fields"] | {"quad": "objects.quad"}
    return load(folder, [table[None], prototypes[None]], steps, {"objects": {"fields": record}})


def expected_logits(box, weights, height=None, width=None):
    height, width = height or box[3] - box[1], width or box[2] - box[0]
    matrix = [[(box[2] - box[0]) / width, 0, box[0]], [0, (box[3] - box[1]) / height, box[1]]]
    total = np.tensordot(weights, PROTOTYPES, 1)
    return ref.warp(np.dstack([total] * 3), np.array(matrix) / 4, height, width)[..., 0]


def assert_mask(mask, logits):
    sure = abs(logits) > 1e-4
    np.testing.assert_array_equal(np.array(mask)[sure], logits[sure] > 0)


def signed_area(points):
    x, y = np.array(points).T
    return (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


@pytest.mark.parametrize(
    ("layout", "prototypes"),
    [("v8_seg", PROTOTYPES), ("end_to_end_seg", PROTOTYPES.transpose(1, 2, 0))],
)
def test_instance_masks(tmp_path, layout, prototypes):
    with segmenter(tmp_path, layout, prototypes) as pipeline:
        objects = pipeline.run(photo=PHOTO)["objects"]
        small = pipeline.run(photo=PHOTO, overrides={"shape.height": 7, "shape.width": 5})[
            "objects"
        ]
    for found, resized, (box, _, weights) in zip(objects, small, OBJECTS[:-1], strict=True):
        logits = expected_logits(box, weights)
        assert_mask(found["mask"], logits)
        assert_mask(resized["mask"], expected_logits(box, weights, 7, 5))
        assert found["area"] == resized["area"] == np.sum(found["mask"]) * SCALE**2
    cut, ring, two, empty = (found["outline"] for found in objects)
    assert empty is None
    for outline, (x, y, radius) in [(ring, (40, 32, 18)), (two, (40, 40, 9))]:
        assert outline[0] == outline[-1] and 8 < len(outline) < 60
        distances = np.hypot(*(np.array(outline) / SCALE - [x, y - TOP]).T)
        np.testing.assert_allclose(distances, radius, atol=0.7)
        assert signed_area(outline) == pytest.approx(np.pi * (radius * SCALE) ** 2, rel=0.12)
    assert max(x for x, _ in cut) == 26 * SCALE


def test_an_outline_of_noise_encloses_its_largest_piece(tmp_path):
    measure = pytest.importorskip("skimage.measure")
    with segmenter(
        tmp_path, prototypes=np.random.default_rng(0).normal(size=(3, 64, 64))
    ) as pipeline:
        objects = pipeline.run(photo=PHOTO)["objects"]
    for found in objects:
        pieces = measure.regionprops(measure.label(np.array(found["mask"]), connectivity=2))
        top, left, bottom, right = max(pieces, key=lambda piece: piece.area_filled).bbox
        points = (np.array(found["outline"]) - found["quad"][0]) / SCALE
        np.testing.assert_allclose(
            [*points.min(0), *points.max(0)], [left, top, right, bottom], atol=0.8
        )


SCORES = np.random.default_rng(0).normal(size=(1, 3, 16, 16)) + [[[0]], [[1]], [[-1]]]
CLASSES = SCORES.argmax(1)


def scene(folder, output, labels=LABELS, **settings):
    steps = {"scene": {"op": "semantic_mask", "from": "heads", "labels": labels} | settings}
    classes = {name: f"scene.class_{name}" for name in ("label", "index", "share")}
    record = fields("scene", "mask", "quad")["fields"] | {"classes": {"fields": classes}}
    return load(folder, [output], steps, {"scene": {"fields": record}})


@pytest.mark.parametrize(
    ("output", "settings", "classes"),
    [
        (SCORES, {}, CLASSES),
        (SCORES.transpose(0, 2, 3, 1), {}, CLASSES),
        (CLASSES, {}, CLASSES),
        (CLASSES[:, None].astype(np.uint8), {}, CLASSES),
        (CLASSES[0].astype(float), {}, CLASSES),
        (ref.sigmoid(SCORES[:, :1]), {"labels": LABELS[:2]}, SCORES[0, :1] > 0),
        (SCORES[:, :1], {"labels": LABELS[:2], "threshold": 0}, SCORES[0, :1] > 0),
    ],
)
def test_a_semantic_mask_leaves_out_the_padding(tmp_path, output, settings, classes):
    with scene(tmp_path, output, **settings) as pipeline:
        result = pipeline.run(photo=PHOTO, arrays=True)["scene"]
    expected = classes[0, 2:14].astype(np.uint8)
    np.testing.assert_array_equal(result["mask"], expected, strict=True)
    assert result["quad"] == [[0, 0], [128, 0], [128, 96], [0, 96]]
    shares = np.bincount(expected.ravel()) / expected.size
    assert result["classes"] == [
        {"label": LABELS[i], "index": i, "share": pytest.approx(shares[i])}
        for i in np.argsort(-shares, kind="stable")
    ]


@pytest.mark.parametrize(
    ("output", "labels", "message"),
    [
        (SCORES, LABELS[:2], "scores of 1x2xHxW"),
        (SCORES[:, :1], LABELS[:2], "for logits, set 'threshold: 0'"),
        (SCORES[:, :1], LABELS[:1], "from 2 to 256 classes"),
        (CLASSES, LABELS[:2], "gives 2 as a pixel's class"),
        (ref.sigmoid(SCORES[:, :1]), LABELS, "as a pixel's class"),
    ],
)
def test_a_map_that_does_not_suit_its_labels_is_refused(tmp_path, output, labels, message):
    with (
        pytest.raises(tarn.BadConfigError, match=message),
        scene(tmp_path, output, labels) as pipeline,
    ):
        pipeline.run(photo=PHOTO)


def draw(folder, pipeline):
    """The command's result for the config in the folder, and its picture."""
    pipeline.close()
    Image.fromarray(PHOTO).save(folder / "a.png")
    command = [COMMAND.resolve(), "run", "config.yaml", "a.png", "--draw=.", "--device", DEVICE]
    result = json.loads(subprocess.check_output(command, cwd=folder))
    return result, ElementTree.parse(folder / "a.png.svg")


def painted(group):
    """Which colour each of the photograph's pixels gets, counted from 1."""
    across, _, _, down, left, top = map(float, group.get("transform")[7:-1].split())
    canvas, colors = Image.new("L", PHOTO.shape[1::-1]), {}
    for path in group:
        color = colors.setdefault(path.get("fill"), len(colors) + 1)
        for x, y, length in np.array(re.findall(r"M(\d+) (\d+)h(\d+)", path.get("d")), int):
            end = left + (x + length) * across - 1, top + (y + 1) * down - 1
            ImageDraw.Draw(canvas).rectangle([left + x * across, top + y * down, *end], color)
    return np.array(canvas)


def test_a_semantic_mask_is_drawn_with_its_classes_names(tmp_path):
    result, picture = draw(tmp_path, scene(tmp_path, SCORES))
    colors = painted(picture.find("{*}g[@class='mask']"))
    classes = np.kron(result["scene"]["mask"], np.ones((8, 8), int))
    pairs = set(zip(classes.ravel(), colors.ravel(), strict=True))
    assert pairs in ({(0, 0), (1, 1), (2, 2)}, {(0, 0), (1, 2), (2, 1)})
    assert {text.text for text in picture.findall("{*}text")} - {None} == {"dog", "bird"}


def test_instance_masks_and_outlines_are_drawn(tmp_path):
    result, picture = draw(tmp_path, segmenter(tmp_path))
    areas = [np.count_nonzero(painted(group)) for group in picture.findall("{*}g[@class='mask']")]
    assert areas == [found["area"] for found in result["objects"]]
    assert len(picture.findall("{*}polygon[@class='outline']")) == 3
    assert not picture.findall("{*}circle")


def test_a_pose_is_drawn_as_a_skeleton_without_its_hidden_points(tmp_path):
    points = np.column_stack([np.arange(17) * 3 + 5, np.arange(17) + 20, np.full(17, 0.9)])
    points[7, 2] = 0.1  # The left elbow, which has two bones.
    table = np.array([32, 32, 60, 40, 0.9, *points.ravel()])[None, :, None]
    steps = {
        "all": {"op": "yolo_boxes", "from": "heads", "layout": "v8_pose", "labels": ["person"]}
    }
    outputs = {"people": fields("all", "quad", "landmarks", "visibility")}
    _, picture = draw(tmp_path, load(tmp_path, [table], steps, outputs))
    dots = [float(dot.get("cx")) for dot in picture.findall("{*}circle")]
    assert dots == list(np.delete(points[:, 0], 7) * SCALE)
    assert len(picture.findall("{*}line")) == 14
