"""Each decoder, on each layout that it takes, against ONNX Runtime and a decoder in NumPy."""

import numpy as np
import pytest
import references as ref
import seeded
from seeded import Network, assert_detections, fields

import tarn

HEIGHT, WIDTH = 96, 160
PHOTO = ref.picture(131, 117)
FRAME = ref.Letterbox(PHOTO, HEIGHT, WIDTH, pad=114)
BATCH = ref.as_batch(FRAME.pixels / 255)
LABELS = ["cat", "dog", "bird"]
ANCHORS = [[6, 8, 12, 9], [20, 30, 33, 23], [50, 40, 60, 80]]


@pytest.fixture
def net(tmp_path):
    return Network(tmp_path / "net.onnx")


def detector(net, decoder, **image):
    names = ["index", "label"] if "labels" in decoder else ["landmarks"]
    size = {"height": HEIGHT, "width": WIDTH, "fit": "letterbox", "pad": 114}
    steps = {
        "in": {"op": "to_tensor", "from": "photo"} | size | image,
        "heads": {"model": "net", "from": "in"},
        "all": {"from": "heads", "threshold": 0.4} | decoder,
        "best": {"op": "nms", "from": "all", "iou": 0.3},
    }
    outputs = {step: fields(step, "quad", "score", *names) for step in ("all", "best")}
    return seeded.load(net.path.parent, steps, outputs, {"net": net.path.name})


def check(net, decoder, decoded, frame=FRAME, **image):
    with detector(net, decoder, **image) as pipeline:
        result = pipeline.run(photo=PHOTO)
    expected = frame.detections(decoded, 0.4)
    assert_detections(result["all"], expected)
    assert_detections(result["best"], ref.nms(expected, 0.3))
    assert len(result["best"]) < len(result["all"]) < len(decoded["score"])
    return result


def yolo(layout, **settings):
    return {"op": "yolo_boxes", "layout": layout, "labels": LABELS} | settings


@pytest.mark.parametrize(("bins", "order"), [(8, 1), (5, -1)])
def test_picodet(net, bins, order):
    strides = (8, 16, 32, 64)
    scores = [net.Sigmoid(net.rows(stride, len(LABELS))) for stride in strides]
    net.finish((scores + [net.rows(stride, 4 * bins) for stride in strides])[::order])
    decoded = ref.picodet(net.answer(BATCH)[::order], HEIGHT, WIDTH, strides)
    check(net, {"op": "picodet_boxes", "labels": LABELS}, decoded)
    with pytest.raises(tarn.BadConfigError, match="takes scores .Nx2, one for each label"):
        detector(net, {"op": "picodet_boxes", "labels": LABELS[:2]})


def test_yunet(tmp_path):
    net = seeded.yunet(tmp_path / "net.onnx")
    frame = ref.Letterbox(PHOTO, HEIGHT, WIDTH, centred=False)
    decoded = ref.yunet(net.answer(ref.as_batch(frame.pixels[..., ::-1])), HEIGHT, WIDTH)
    check(
        net,
        {"op": "yunet_boxes"},
        decoded,
        frame,
        range=255,
        channels="bgr",
        place="top_left",
        pad=0,
    )


@pytest.mark.parametrize(
    ("strides", "anchors", "landmarks", "batch_axis"),
    [
        ((8, 16, 32), 2, True, False),
        ((8, 16, 32), 2, False, True),
        ((8, 16, 32, 64, 128), 1, True, True),
    ],
)
def test_scrfd(net, strides, anchors, landmarks, batch_axis):
    def heads(columns):
        return [net.rows(stride, columns, anchors, batch_axis) for stride in strides]

    outputs = [
        *map(net.Sigmoid, heads(1)),
        *map(net.Abs, heads(4)),
        *(heads(10) if landmarks else []),
    ]
    batch = ref.as_batch(FRAME.pixels, 127.5, 128)
    decoded = ref.scrfd(net.finish(outputs).answer(batch), HEIGHT, WIDTH, strides, anchors)
    check(net, {"op": "scrfd_boxes"}, decoded, range=255, mean=127.5, std=128)


@pytest.mark.parametrize("slim", [False, True])
def test_retinaface(tmp_path, slim):
    net = Network(tmp_path / "net.onnx", 255)
    sizes = {8: [16, 32], 16: [64, 128], 32: [256, 512]}
    decoder = {"op": "retinaface_boxes"}
    if slim:
        sizes = {8: [10, 16, 24], 16: [32, 48], 32: [64, 96], 64: [128, 192, 256]}
        decoder |= {"strides": list(sizes), "sizes": list(sizes.values()), "logits": True}
    box, scores, points = (
        net.Concat(*(net.rows(stride, columns, len(own)) for stride, own in sizes.items()), axis=1)
        for columns in (4, 2, 10)
    )
    net.finish([box, scores if slim else net.Softmax(scores), points])
    batch = ref.as_batch(FRAME.pixels[..., ::-1], np.array([104, 117, 123]))
    box, scores, points = (head[0] for head in net.answer(batch))
    decoded = ref.retinaface(
        box, ref.softmax(scores) if slim else scores, points, HEIGHT, WIDTH, sizes
    )
    check(net, decoder, decoded, range=255, channels="bgr", mean=[104, 117, 123])


@pytest.mark.parametrize(("layout", "transposed"), [("v5", False), ("v8", True), ("v8", False)])
def test_yolo_tables(net, layout, transposed):
    table = seeded.yolo_table(net, len(LABELS) + (layout == "v5"), float(WIDTH))
    (got,) = net.finish(net.Transpose(table, perm=[0, 2, 1]) if transposed else table).answer(BATCH)
    result = check(
        net, yolo(layout), ref.yolo_table(got[0].T if transposed else got[0], layout == "v5")
    )
    assert all(box["label"] == LABELS[int(box["index"])] for box in result["all"])


def test_yolo_from_tensorflow_takes_bytes_channels_last_and_gives_fractions(tmp_path):
    net = Network(tmp_path / "net.onnx", 255, channels_last=True, dtype=np.uint8)
    net.finish(seeded.yolo_table(net, len(LABELS) + 1, 1.0))
    frame = ref.Letterbox(PHOTO, 131, WIDTH, pad=114)  # Unscaled, so that no byte is rounded.
    (table,) = net.answer(frame.pixels[None].round().astype(np.uint8))
    table[0, :, :4] *= [WIDTH, 131] * 2
    decoded = ref.yolo_table(table[0], True)
    check(net, yolo("v5", normalized=True), decoded, frame, layout="nhwc", type="uint8", height=131)


def test_yolov4_with_corners_and_scores_apart(net):
    start = net.Sigmoid(net.table(2))
    box = net.Concat(start, net.Add(start, net.Mul(net.Sigmoid(net.table(2)), 0.4)), axis=2)
    box, scores = net.finish([net.Unsqueeze(box, [2]), net.Sigmoid(net.table(3))]).answer(BATCH)
    check(net, yolo("v4"), ref.classified(box[0, :, 0] * ([WIDTH, HEIGHT] * 2), scores[0]))


@pytest.mark.parametrize("form", ["darknet", "keras", "model zoo", "v5"])
def test_yolo_grids(net, form):
    raw = [net.Mul(net.grid(stride, 16), 0.7) for stride in (8, 16, 32)]
    last = [net.Transpose(grid, perm=[0, 2, 3, 1]) for grid in raw]
    split = [net.Reshape(grid, [0, 0, 0, 2, 8]) for grid in last]
    grids = [grid[0] for grid in net.finish(split).answer(BATCH)]

    def with_probabilities(grid):
        box, scores = net.Split(grid, [4, 4], axis=4, outputs=2)
        return net.Concat(box, net.Sigmoid(scores), axis=4)

    forms = {
        "darknet": raw[::-1],
        "keras": last,
        "model zoo": [with_probabilities(grid) for grid in split],
        "v5": [net.Transpose(grid, perm=[0, 3, 1, 2, 4]) for grid in split],
    }
    scales = None if form == "v5" else [1.2, 1.1, 1.05]
    decoder = (
        yolo("v4", anchors=ANCHORS, scale_xy=scales) if scales else yolo("v5", anchors=ANCHORS)
    )
    check(net.finish(forms[form]), decoder, ref.yolo_grids(grids, HEIGHT, WIDTH, ANCHORS, scales))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_rows_that_are_not_finite_are_dropped(net, poison):
    def spoiled(stride, columns, finish):
        noise = np.zeros((HEIGHT * WIDTH // stride**2, columns), np.float32)
        noise[net.random.random(noise.shape) < 0.05] = poison
        return net.Add(finish(net.rows(stride, columns)), noise)

    kinds = [(1, net.Sigmoid), (4, net.Abs), (10, net.Neg)]
    net.finish([spoiled(stride, *kind) for kind in kinds for stride in (8, 16, 32)])
    check(net, {"op": "scrfd_boxes"}, ref.scrfd(net.answer(BATCH), HEIGHT, WIDTH, (8, 16, 32), 1))


@pytest.mark.parametrize(
    ("decoder", "message"),
    [
        (
            yolo("v8"),
            "it reads 1x315x9, but yolo_boxes takes 1x7xN for 'layout: v8' and its 3 labels",
        ),
        (yolo("v5"), "takes 1xNx8 for its 3 labels, or grids if it is given 'anchors'"),
        (yolo("v4", anchors=[4, 4]), "'anchors' make A 1 and its labels make F 8"),
        (yolo("v4", anchors=[4, 4, 4]), "'anchors' applies only as widths and heights"),
        ({"op": "yunet_boxes"}, "for each of 3 'strides', and for 8 N is 240"),
        ({"op": "scrfd_boxes"}, "160 wide and 96 high it reads 1x315x9, but scrfd_boxes takes"),
        ({"op": "retinaface_boxes"}, "'strides' and 'sizes' make N 630"),
        ({"op": "retinaface_boxes", "strides": [8]}, "one list for each of 'strides'"),
    ],
)
def test_a_layout_that_does_not_fit_is_refused_at_load(net, decoder, message):
    with pytest.raises(tarn.BadConfigError, match=r"config\.yaml:1:") as refusal:
        detector(net.finish(net.table(9)), decoder)
    assert message in str(refusal.value)


def test_a_limit_keeps_the_best_and_says_so(net):
    (table,) = net.finish(seeded.yolo_table(net, 3, float(WIDTH))).answer(BATCH)
    with detector(net, yolo("v8", max_boxes=4)) as pipeline:
        result = pipeline.run(photo=PHOTO)
    expected = FRAME.detections(ref.yolo_table(table[0], False), 0.4)
    assert_detections(result["all"], ref.pick(expected, slice(4)))
    assert result.details["cut_short"] == ["all"]
