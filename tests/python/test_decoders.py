"""The decoders of tables, on outputs whose right answers are known, and on those that contradict
the config."""

import numpy as np
import pytest
import references as ref
import seeded
from seeded import assert_detections, column, fields

import tarn

HEIGHT, WIDTH = 96, 160
PHOTO = ref.picture(131, 117)
FRAME = ref.Letterbox(PHOTO, HEIGHT, WIDTH)
SIDES = np.array([WIDTH, HEIGHT] * 2)
LABELS = ["cat", "dog", "bird"]
NAMES = str(dict(enumerate(LABELS)))
STRIDES = (8, 16, 32)
CELLS = np.vstack([ref.cells(HEIGHT, WIDTH, stride) for stride in STRIDES])
CELL_STRIDES = np.vstack([[[s]] * len(ref.cells(HEIGHT, WIDTH, s)) for s in STRIDES])

# A box and scores for each cell, from which every layout's table is made.
random = np.random.default_rng(0)
OFFSETS, LOG_SIZES = (
    random.uniform(-0.5, 1.5, (len(CELLS), 2)),
    random.normal(0.5, 0.6, CELLS.shape),
)
CENTRED = np.hstack([CELLS + OFFSETS, np.exp(LOG_SIZES)]) * CELL_STRIDES
CORNERS = ref.corners(CENTRED[:, :2], CENTRED[:, 2:])
LOGITS = random.normal(-2.5, 1.5, (len(CELLS), 3))
SCORES = ref.sigmoid(LOGITS)
OBJECTNESS = random.uniform(0.7, 1, (len(CELLS), 1))
KEYPOINTS = random.uniform(0, [WIDTH, HEIGHT, 1], (len(CELLS), 5, 3))
ANGLES = random.uniform(-np.pi / 4, 3 * np.pi / 4, (len(CELLS), 1))
BEST = np.argsort(-SCORES.max(1))[:100]
TRUTH = ref.classified(CORNERS, SCORES)


def rows(*columns):
    return np.column_stack(columns)[None]


def v8(*more, boxes=CENTRED, scores=SCORES):
    return rows(boxes, scores, *more).transpose(0, 2, 1)


def end_to_end(*more, boxes=CORNERS, scores=SCORES):
    return rows(boxes, scores.max(1), scores.argmax(1), *more)[:, BEST]


YOLOX = rows(OFFSETS, LOG_SIZES, OBJECTNESS, SCORES)
V5 = rows(CENTRED, OBJECTNESS, SCORES)


@pytest.fixture
def decode(tmp_path):
    """`decoder` may be a function of the names of the model's outputs."""

    def run(arrays, decoder, more=(), steps=None, **metadata):
        net = seeded.scripted(tmp_path / "net.onnx", *arrays, **metadata)
        heads = [f"heads.{name}" for name in net.outputs]
        image = {"op": "to_tensor", "from": "photo", "fit": "letterbox"}
        steps = (steps or {}) | {
            "in": image | {"height": HEIGHT, "width": WIDTH},
            "heads": {"model": "net", "from": "in"},
            "all": {"from": "heads", "threshold": 0.4, "labels": LABELS}
            | (decoder(*heads) if callable(decoder) else decoder),
        }
        outputs = {"all": fields("all", "quad", "score", "index", "label", *more)}
        with seeded.load(tmp_path, steps, outputs, {"net": "net.onnx"}) as pipeline:
            return pipeline.run(photo=PHOTO)["all"]

    return run


def yolo(layout, **settings):
    return {"op": "yolo_boxes", "layout": layout} | settings


def check(found, decoded=TRUTH):
    assert_detections(found, FRAME.detections(decoded, 0.4), fewest=10)
    assert all(box["label"] == LABELS[int(box["index"])] for box in found)


def test_yolox(decode):
    check(decode([YOLOX], yolo("yolox")), ref.classified(CORNERS, SCORES * OBJECTNESS))


def test_yolox_runs_for_each_tile(tmp_path):
    net = seeded.Network(tmp_path / "net.onnx")
    net.finish(net.Concat(net.table(4), net.Sigmoid(net.table(4)), axis=2))
    size = {"height": HEIGHT, "width": WIDTH}
    steps = {
        "tiles": {"op": "tile", "from": "photo"} | size,
        "in": {"op": "to_tensor", "from": "tiles"} | size,
        "heads": {"model": "net", "from": "in"},
        "all": yolo("yolox", labels=LABELS, threshold=0.4) | {"from": "heads"},
    }
    outputs = {"tiles": {"fields": {"at": "tiles.quad", "all": fields("all", "quad", "score")}}}
    photo = ref.picture(2 * HEIGHT, WIDTH)
    with seeded.load(tmp_path, steps, outputs, {"net": "net.onnx"}) as pipeline:
        tiles = pipeline.run(photo=photo)["tiles"]
    for top, tile in zip((0, HEIGHT), tiles, strict=True):
        frame = ref.Letterbox(photo, HEIGHT, WIDTH, region=np.array([0, top, WIDTH, top + HEIGHT]))
        table = net.answer(ref.as_batch(frame.pixels / 255))[0][0]
        table[:, :4] = np.hstack([table[:, :2] + CELLS, np.exp(table[:, 2:4])]) * CELL_STRIDES
        assert_detections(tile["all"], frame.detections(ref.yolo_table(table, True), 0.4))


@pytest.mark.parametrize(
    ("layout", "table"),
    [
        ("end_to_end", end_to_end()),
        ("end_to_end", np.pad(end_to_end(), [(0, 0), (0, 200), (0, 0)])),
        ("rt_detr", rows(CENTRED / SIDES, SCORES)),
        ("rt_detr", end_to_end(boxes=CENTRED / SIDES)),
    ],
)
def test_end_to_end(decode, layout, table):
    check(decode([table], yolo(layout), names=NAMES, task="detect"))


@pytest.mark.parametrize("names_class", [False, True])
def test_rt_detr_with_two_classes_has_one_shape_for_both_forms(decode, names_class):
    scores = SCORES[:, :2]
    table = rows(CENTRED / SIDES, scores)
    if names_class:
        table = rows(CENTRED / SIDES, scores.max(1), scores.argmax(1))[
            :, np.argsort(-scores.max(1))
        ]
    check(decode([table], yolo("rt_detr", labels=LABELS[:2])), ref.classified(CORNERS, scores))


@pytest.mark.parametrize(
    ("layout", "make", "count", "numbers", "settings", "metadata"),
    [
        ("v8_pose", v8, 5, 3, {}, {}),
        ("v8_pose", v8, 5, 2, {}, {}),
        ("v8_pose", v8, 4, 3, {"keypoints": 4}, {}),
        ("v8_pose", v8, 3, 2, {}, {"kpt_shape": "[3, 2]"}),
        ("end_to_end_pose", end_to_end, 5, 3, {}, {"task": "pose", "end2end": "True"}),
    ],
)
def test_poses(decode, layout, make, count, numbers, settings, metadata):
    points = KEYPOINTS[:, :count]
    table = make(points[..., :numbers].reshape(len(points), -1))
    found = decode([table], yolo(layout, **settings), ["landmarks", "visibility"], **metadata)
    truth = TRUTH | {"landmarks": points[..., :2].reshape(len(points), -1), "seen": points[..., 2]}
    check(found, truth)
    if numbers == 2:
        assert all(pose["visibility"] is None for pose in found)
    else:
        seen = FRAME.detections(truth, 0.4)["seen"]
        np.testing.assert_allclose(column(found, "visibility"), seen, atol=1e-6)


@pytest.mark.parametrize(
    ("layout", "table"),
    [("v8_obb", v8(ANGLES)), ("end_to_end_obb", end_to_end(ANGLES, boxes=CENTRED))],
)
def test_slanted_boxes(decode, layout, table):
    found = decode([table], yolo(layout, clip=False))
    order = [i for i in BEST if SCORES[i].max() >= 0.4]
    assert len(found) == len(order) > 10
    for box, (x, y, width, height), (angle,) in zip(
        found, CENTRED[order], ANGLES[order], strict=True
    ):
        unturned = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
        turned = (unturned.real * width + 1j * unturned.imag * height) * np.exp(1j * angle)
        corners = FRAME.back(np.column_stack([x + turned.real, y + turned.imag]))[:, 0]
        quad = np.array(box["quad"])
        assert min(abs(np.roll(corners, i, 0) - quad).max() for i in range(4)) < 0.06
        assert quad[1, 0] - quad[0, 0] >= abs(quad[1, 1] - quad[0, 1]) - 0.2
    whole = [box["quad"] for box in found]
    inside = [box["quad"] for box in decode([table], yolo(layout))]
    assert 0 < len(inside) < len(whole) and all(quad in whole for quad in inside)


WITH_NO_OBJECT = np.column_stack([2 * LOGITS + 3, np.ones(len(LOGITS))])


@pytest.mark.parametrize("logits", [True, False])
def test_detr(decode, logits):
    odds = ref.softmax(WITH_NO_OBJECT)
    heads = [rows(WITH_NO_OBJECT if logits else odds), rows(CENTRED / SIDES)]
    check(
        decode(heads, {"op": "detr_boxes", "logits": logits}), ref.classified(CORNERS, odds[:, :3])
    )


def test_detr_with_sigmoids_gives_each_class_of_a_query(decode):
    heads = [rows(CENTRED / SIDES), rows(LOGITS)]
    every = {"box": CORNERS.repeat(3, 0), "score": SCORES.ravel()}
    every["index"] = np.tile(range(3), len(CELLS))
    check(decode(heads, {"op": "detr_boxes", "scores": "sigmoid"}), every)


@pytest.mark.parametrize(
    ("strides", "is_table", "offset", "settings"),
    [
        ((8, 16, 32, 64), True, 0, {}),
        ((8, 16, 32), True, 0.5, {}),
        ((8, 16, 32), False, 0.5, {}),
        ((16, 32), True, 0, {"strides": [16, 32], "cell_offset": 0}),
    ],
)
def test_nanodet(decode, strides, is_table, offset, settings):
    random = np.random.default_rng(1)
    counts = [len(ref.cells(HEIGHT, WIDTH, stride)) for stride in strides]
    heads = [random.uniform(0, 0.5, (1, count, 3)) for count in counts]
    heads += [random.normal(0, 2, (1, count, 32)) for count in counts]
    truth = ref.picodet(heads, HEIGHT, WIDTH, strides)
    truth["box"] += (offset - 0.5) * np.repeat(strides, counts)[:, None]
    if is_table:
        heads = [np.dstack([np.hstack(heads[: len(strides)]), np.hstack(heads[len(strides) :])])]
    check(decode(heads, {"op": "nanodet_boxes"} | settings), truth)


def plain(**settings):
    ports = ["boxes", "scores", "classes", "count"]
    return (
        lambda *heads: {"op": "plain_boxes", "from": dict(zip(ports, heads, strict=False))}
        | settings
    )


CLASSES = SCORES.argmax(1)


@pytest.mark.parametrize(
    ("boxes", "settings"),
    [
        (CORNERS, {}),
        (CENTRED, {"order": "cxcywh"}),
        (np.hstack([CORNERS[:, :2], CENTRED[:, 2:]]), {"order": "xywh"}),
        ((CORNERS / SIDES)[:, [1, 0, 3, 2]], {"order": "yxyx", "units": "fractions"}),
        (FRAME.back(CORNERS).reshape(-1, 4), {"units": "image"}),
    ],
)
def test_plain_boxes(decode, boxes, settings):
    check(decode([boxes, SCORES.max(1), CLASSES], plain(**settings)))


def test_plain_boxes_with_a_score_for_each_class(decode):
    check(decode([CORNERS[None], SCORES[None]], plain()))


def test_plain_boxes_that_are_counted_and_numbered_from_one(decode):
    heads = [CORNERS[None], SCORES.max(1)[None], CLASSES[None] + 1.0, np.array([200], np.int32)]
    check(decode(heads, plain(first_class=1)), ref.pick(TRUTH, slice(200)))


@pytest.mark.parametrize("sliced", [False, True])
def test_a_model_with_its_own_nms_may_find_nothing(tmp_path, sliced):
    net = seeded.Network(tmp_path / "net.onnx")
    brightness = net.Mul(net.Add(net.ReduceMean(net.levels[1], keepdims=0), 1.0), 0.5)
    scores = net.Mul(SCORES.max(1), brightness)
    picks = net.NonMaxSuppression(
        CORNERS[None], net.Reshape(scores, [1, 1, -1]), [500], [0.5], [0.4]
    )
    kept = net.Gather(picks, 2, axis=1)
    table = net.Concat(CORNERS, net.Unsqueeze(scores, [1]), axis=1)
    names = [net.Gather(source, kept) for source in (table if sliced else CORNERS, scores, CLASSES)]
    net.finish(names)
    heads = [f"heads.{name}" for name in names]
    steps = {
        "in": {"op": "to_tensor", "from": "photo", "height": HEIGHT, "width": WIDTH},
        "heads": {"model": "net", "from": "in"},
    }
    if sliced:
        steps["sides"] = {"op": "slice", "from": heads[0], "end": 4}
        steps["odds"] = {"op": "slice", "from": heads[0], "start": 4}
        heads[:2] = "sides", "odds"
    steps["all"] = plain(labels=LABELS, threshold=0.4, clip=False)(*heads)
    outputs = {"all": fields("all", "quad", "score", "index")}
    white = np.full((HEIGHT, WIDTH, 3), 255, np.uint8)
    box, score, index = net.answer(ref.as_batch(white / 255))
    with seeded.load(tmp_path, steps, outputs, {"net": "net.onnx"}) as pipeline:
        assert pipeline.run(photo=white * 0)["all"] == []
        truth = {"box": box[:, :4], "score": score, "index": index}
        assert_detections(pipeline.run(photo=white)["all"], truth)


TWO, ONE = {"labels": LABELS[:2]}, {"labels": LABELS[:1]}
POSES = KEYPOINTS.reshape(len(CELLS), -1)


@pytest.mark.parametrize(
    ("table", "decoder", "metadata", "message"),
    [
        (end_to_end(), yolo("v8", **TWO), {"end2end": "True"}, "use 'layout: end_to_end'"),
        (end_to_end(), yolo("v8", **TWO), {"args": "{'nms': True}"}, "use 'layout: end_to_end'"),
        (v8(ANGLES), yolo("v5"), {"task": "obb"}, "use 'layout: v8_obb'"),
        (v8(POSES), yolo("v8"), {"kpt_shape": "[5, 3]"}, "use 'layout: v8_pose'"),
        (v8(ANGLES), yolo("end_to_end"), {"task": "obb"}, "use 'layout: v8_obb'"),
        (v8(), yolo("v8_obb", **TWO), {"task": "detect"}, "use 'layout: v8'"),
        (v8(), yolo("v8"), {"task": "segment", "end2end": "True"}, "'layout: end_to_end_seg'"),
        (v8(), yolo("v5", **TWO), {"task": "detect", "names": NAMES}, "names 3 classes"),
        (V5, yolo("v8", labels=[*LABELS, "fish"]), {"names": NAMES}, "names 3 classes"),
        (end_to_end(), yolo("end_to_end", **TWO), {"names": NAMES}, "names 3 classes"),
        (v8(), yolo("yolox"), {}, "suggests 'layout: v8'"),
        (v8(), yolo("end_to_end"), {}, "suggests 'layout: v8'"),
        (v8(ANGLES), yolo("v8"), {}, "suggests 'layout: v8_obb'"),
        (YOLOX, yolo("v8"), {}, "suggests 'layout: yolox'"),
        (end_to_end(), yolo("v8"), {}, "suggests 'layout: end_to_end'"),
        (v8(POSES[:, :12]), yolo("v8_pose"), {}, "whose number 'keypoints' can give"),
        (v8(POSES), yolo("v8_seg"), {}, "the number of prototypes"),
    ],
)
def test_metadata_or_shapes_contradict_a_layout_at_load(decode, table, decoder, metadata, message):
    with pytest.raises(tarn.BadConfigError, match=r"config\.yaml:1:") as refusal:
        decode([table], decoder, **metadata)
    assert message in str(refusal.value)


DETR = {"op": "detr_boxes"}
BEST_SCORES = SCORES.max(1)


@pytest.mark.parametrize(
    ("heads", "decoder", "message"),
    [
        ([YOLOX], yolo("v5"), "use 'layout: yolox'"),
        ([YOLOX], yolo("v5", normalized=True), "use 'layout: yolox'"),
        ([rows(CORNERS), rows(SCORES)], yolo("v4"), "use 'plain_boxes'"),
        ([rows(CORNERS / SIDES), rows(LOGITS)], yolo("v4"), "are logits"),
        ([V5], yolo("yolox"), "use 'layout: v5'"),
        ([end_to_end(scores=SCORES[:, :2])], yolo("v8", **TWO), "use 'layout: end_to_end'"),
        ([end_to_end()], yolo("v8", **TWO), "use 'layout: end_to_end'"),
        ([end_to_end()], yolo("v5", **ONE), "use 'layout: end_to_end'"),
        ([end_to_end()], yolo("rt_detr"), "use 'layout: end_to_end'"),
        ([v8(scores=LOGITS)], yolo("v8"), "if its scores are logits"),
        ([rows(OFFSETS, LOG_SIZES, LOGITS[:, 0], LOGITS)], yolo("yolox"), "are logits"),
        ([v8(boxes=CENTRED / SIDES)], yolo("v8"), "set 'normalized: true'"),
        ([v8()], yolo("v8", normalized=True), "leave out 'normalized'"),
        ([end_to_end(boxes=CENTRED / SIDES)], yolo("end_to_end"), "'layout: rt_detr'"),
        ([end_to_end(boxes=CENTRED)], yolo("end_to_end"), "not two corners"),
        ([end_to_end()[..., [5, 4, 0, 1, 2, 3]]], yolo("end_to_end"), "'plain_boxes'"),
        ([V5[..., :6]], yolo("end_to_end"), "where a class's number is due"),
        ([end_to_end()], yolo("end_to_end", **TWO), "gives class 2, but the labels"),
        ([rows(LOGITS), rows(CENTRED / SIDES)], DETR, "'scores: sigmoid'"),
        ([rows(WITH_NO_OBJECT), rows(CENTRED)], DETR, "are in pixels"),
        ([rows(ref.softmax(WITH_NO_OBJECT)), rows(CENTRED / SIDES)], DETR, "set 'logits: false'"),
        ([rows(WITH_NO_OBJECT), rows(CENTRED / SIDES)], DETR | {"logits": False}, "leave out"),
        ([rows(LOGITS, np.zeros((len(CELLS), 32)))], {"op": "nanodet_boxes"}, "are logits"),
        ([CORNERS / SIDES, BEST_SCORES, CLASSES], plain(), "set 'units: fractions'"),
        ([CORNERS, BEST_SCORES, CLASSES], plain(units="fractions"), "are in pixels"),
        ([CENTRED, BEST_SCORES, CLASSES], plain(), "set 'order'"),
        ([CORNERS, CLASSES + 1, BEST_SCORES], plain(), "where a probability is due"),
        ([CORNERS, BEST_SCORES, BEST_SCORES], plain(), "not a whole number"),
        ([CORNERS, BEST_SCORES, CLASSES + 1], plain(), "'first_class'"),
        ([CORNERS, BEST_SCORES], plain(), "unless 'classes' is given"),
        ([CORNERS, BEST_SCORES, CLASSES, [999]], plain(), "'count' is 999"),
    ],
)
def test_numbers_contradict_a_layout(decode, heads, decoder, message):
    with pytest.raises(tarn.BadConfigError) as refusal:
        decode(heads, decoder)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("table", "decoder"),
    [
        (v8(scores=SCORES * 0), yolo("v8")),
        (rows(CENTRED, SCORES[:, :2] * 0), yolo("v8", **TWO)),
        (rows(CENTRED, SCORES[:, :2] * 0)[:, :100], yolo("v5", **ONE)),
        (V5 * 0, yolo("v5")),
        (YOLOX * 0, yolo("yolox")),
        (YOLOX * np.nan, yolo("yolox")),
        (end_to_end() * 0, yolo("end_to_end")),
        (end_to_end() * 0 - 1, yolo("end_to_end")),
        (end_to_end() * np.nan, yolo("end_to_end")),
    ],
)
def test_a_table_that_found_nothing_raises_no_alarm(decode, table, decoder):
    assert decode([table], decoder) == []


def test_a_sliced_table_is_not_held_to_its_models_task(decode):
    steps = {"plain": {"op": "slice", "from": "heads", "axis": 1, "end": 7}}
    check(decode([v8(POSES)], yolo("v8") | {"from": "plain"}, steps=steps, task="pose"))


def test_metadata_with_stale_names_is_passed_over(decode):
    check(decode([v8()], yolo("v8"), task="detect", names=str(dict(enumerate("abcdefg")))))
