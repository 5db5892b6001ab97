"""`tarn init`, on models whose outputs are constants in each family's shapes."""

import json
import os

import numpy as np
import onnx
import pytest
import yaml
from graphs import DEVICE
from onnx import helper, numpy_helper
from test_command import STRIP, tarn

from bench.paths import MODELS

RANDOM = np.random.default_rng(0)
CELLS = 8 * 8 + 4 * 4 + 2 * 2
IMAGE = {"images": (np.float32, [1, 3, 64, 64])}
TOKENS = (np.int64, [None, None])


def shares(*shape):
    return RANDOM.uniform(0.1, 0.9, shape).astype(np.float32)


def logits(*shape):
    return RANDOM.normal(0, 3, shape).astype(np.float32)


def corners(rows):
    return np.concatenate([30 * shares(1, rows, 2), 32 + 30 * shares(1, rows, 2)], -1)


def table(*columns):
    return np.concatenate(columns, -1, dtype=np.float32)


def by_columns(*columns):
    return table(*columns).transpose(0, 2, 1)


def save(path, outputs, inputs=IMAGE, metadata=None, nodes=()):
    """`outputs` is a list of arrays, or a map from names. None is for one that `nodes` make."""
    if isinstance(outputs, list):
        outputs = {f"output{i}": array for i, array in enumerate(outputs)}
    code = helper.np_dtype_to_tensor_dtype
    given = {name: array for name, array in outputs.items() if array is not None}
    graph = helper.make_graph(
        [
            *nodes,
            *(
                helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array))
                for name, array in given.items()
            ),
        ],
        "test",
        [helper.make_tensor_value_info(n, code(np.dtype(t)), s) for n, (t, s) in inputs.items()],
        [
            helper.make_tensor_value_info(name, code(given[name].dtype), given[name].shape)
            if name in given
            else onnx.ValueInfoProto(name=name)
            for name in outputs
        ],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def init(model, folder):
    """The config, which is saved far from the model and checked there, and its text."""
    finished = tarn("init", model.name, cwd=model.parent)
    assert finished.stderr == ""
    (folder / "elsewhere").mkdir()
    (folder / "elsewhere/config.yaml").write_text(finished.stdout)
    tarn("check", folder / "elsewhere/config.yaml", "--device", DEVICE)
    return folder / "elsewhere/config.yaml", finished.stdout


def steps_of(text):
    return {step.get("op"): step for step in yaml.safe_load(text)["steps"].values()}


def yolo(layout, classes, **more):
    return {"op": "yolo_boxes", "layout": layout, "labels": list(range(classes)), **more}


def decoder(op, classes, **more):
    return {"op": op, "labels": list(range(classes)), **more}


CLASSED = [corners(20), shares(1, 20, 1), np.ones((1, 20, 1))]
GRIDS = (64, 16, 4, 1)
KINDS = {
    "v8": ([by_columns(corners(CELLS), shares(1, CELLS, 3))], yolo("v8", 3)),
    "normalized": ([by_columns(shares(1, CELLS, 7))], yolo("v8", 3, normalized=True)),
    "v5": ([table(corners(3 * CELLS), shares(1, 3 * CELLS, 4))], yolo("v5", 3)),
    "yolox": ([table(shares(1, CELLS, 4) * 2 - 1, shares(1, CELLS, 41))], yolo("yolox", 40)),
    "decoded yolox": ([table(corners(CELLS), shares(1, CELLS, 4))], yolo("v5", 3)),
    "pose": ([by_columns(corners(CELLS), shares(1, CELLS, 52))], yolo("v8_pose", 1)),
    "seg": (
        [by_columns(corners(CELLS), shares(1, CELLS, 3), logits(1, CELLS, 32)),
         logits(1, 32, 16, 16)],
        yolo("v8_seg", 3),
    ),
    "end to end": ([table(*CLASSED)], yolo("end_to_end", 80)),
    "rt_detr": ([shares(1, 300, 9)], yolo("rt_detr", 5)),
    "v5 grids": ([logits(1, 3, side, side, 8) for side in (8, 4, 2)], yolo("v5", 3)),
    "v4": ([corners(252)[:, :, None] / 64, shares(1, 252, 3)], yolo("v4", 3)),
    "detr": ([logits(1, 100, 6), shares(1, 100, 4)], decoder("detr_boxes", 5, scores="softmax")),
    "d-fine": ([shares(1, 300, 4), logits(1, 300, 6)], decoder("detr_boxes", 6, scores="sigmoid")),
    "nanodet": ([table(shares(1, 85, 7), logits(1, 85, 32))], decoder("nanodet_boxes", 7)),
    "picodet": (
        [shares(1, n, 5) for n in GRIDS] + [logits(1, n, 32) for n in GRIDS],
        decoder("picodet_boxes", 5),
    ),
    "torchvision": (
        [corners(9)[0], np.arange(9), shares(9)],
        decoder("plain_boxes", 91, units="tensor"),
    ),
    "segmenter": ([logits(1, 5, 16, 16)], decoder("semantic_mask", 5)),
    "one map": ([logits(1, 1, 64, 64)], decoder("semantic_mask", 2, threshold=0)),
    "classifier": ([logits(1, 30)], decoder("classify", 30, **{"from": "odds"})),
    "with softmax": ([np.full((1, 4), 0.25, "f")], decoder("classify", 4, **{"from": "heads"})),
    "embedder": ([logits(1, 512)], {"op": "l2_normalize"}),
}  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_of_images_gets_its_decoder(tmp_path, kind):
    outputs, wanted = KINDS[kind]
    _, text = init(save(tmp_path / "model.onnx", outputs), tmp_path)
    assert wanted.items() <= steps_of(text)[wanted["op"]].items()
    assert text.count("# GUESS") >= 2


@pytest.mark.parametrize(
    ("metadata", "outputs", "layout"),
    [
        ({"task": "obb"}, [by_columns(corners(CELLS), shares(1, CELLS, 3))], "v8_obb"),
        (
            {"task": "pose", "kpt_shape": "[3, 2]"},
            [by_columns(corners(CELLS), shares(1, CELLS, 8))],
            "v8_pose",
        ),
        (
            {"task": "pose", "kpt_shape": "[3, 2]"},
            [table(*CLASSED, shares(1, 20, 6))],
            "end_to_end_pose",
        ),
        ({"task": "detect", "end2end": "True"}, [table(*CLASSED)], "end_to_end"),
    ],
)
def test_what_the_metadata_states_is_no_guess(tmp_path, metadata, outputs, layout):
    metadata = metadata | {"names": "{0: 'cone', 1: \"child's seat\"}"}
    _, text = init(save(tmp_path / "model.onnx", outputs, metadata=metadata), tmp_path)
    step = steps_of(text)["yolo_boxes"]
    assert (step["layout"], step["labels"]) == (layout, {"metadata": "names"})
    assert text.count("# GUESS") == 1


@pytest.mark.parametrize(
    ("names", "label"),
    [
        ("a\r\nb\r\nc\r\n", "b"),
        (json.dumps(["null", 'x: "y" #\n\u2028\x85\\é', "]"]), 'x: "y" #\n\u2028\x85\\é'),
        ('{"0": "a", "1": "~", "2": "c"}', "~"),
        ("a\n\nc", "1"),
        ("a\nb", "1"),
        ("{0: 'a', 1: [, 2: '", "1"),
    ],
)
def test_labels_come_from_the_metadata_if_they_can(tmp_path, names, label):
    model = save(tmp_path / "model.onnx", [np.float32([[0, 9, 0]])], metadata={"labels": names})
    config, _ = init(model, tmp_path)
    assert json.loads(tarn("run", config, STRIP, "--device", DEVICE).stdout)["label"] == label


def test_a_detector_is_told_its_images_size(tmp_path):
    inputs = IMAGE | {"orig_target_sizes": (np.int64, [1, 2])}
    outputs = {"labels": np.arange(9)[None], "boxes": corners(9), "scores": shares(1, 9)}
    steps = steps_of(init(save(tmp_path / "model.onnx", outputs, inputs), tmp_path)[1])
    assert steps["make_tensor"]["values"] == [["image_width", "image_height"]]
    assert steps["plain_boxes"]["units"] == "image"


def test_tensorflows_detectors_take_bytes(tmp_path):
    outputs = {
        "detection_boxes": corners(9) / 64,
        "detection_classes": np.ones((1, 9), np.float32),
        "detection_scores": shares(1, 9),
        "num_detections": np.float32([3]),
    }
    model = save(tmp_path / "model.onnx", outputs, {"input_tensor": (np.uint8, [1, None, None, 3])})
    steps = steps_of(init(model, tmp_path)[1])
    assert {"layout": "nhwc", "type": "uint8"}.items() <= steps["to_tensor"].items()
    assert {"order": "yxyx", "units": "fractions"}.items() <= steps["plain_boxes"].items()
    assert steps["plain_boxes"]["from"]["count"] == "heads.num_detections"


def test_the_models_of_ocr_work_as_they_are_written(tmp_path):
    answers = {}
    for name in ("det", "rec"):
        (tmp_path / name).mkdir()
        config, _ = init((MODELS / f"ppocr-v4/{name}.onnx").resolve(), tmp_path / name)
        answers |= json.loads(tarn("run", config, STRIP, "--device", DEVICE).stdout)
    assert answers["lines"]
    assert "48213" in answers["text"]


def test_a_model_of_tokens_gets_their_mean(tmp_path):
    inputs = {"input_ids": TOKENS, "attention_mask": TOKENS}
    model = save(tmp_path / "model.onnx", {"last_hidden_state": logits(1, 5, 8)}, inputs)
    steps = steps_of(init(model, tmp_path)[1])
    assert steps["masked_mean"]["from"] == {"tensor": "heads", "mask": "attention_mask"}


def test_any_names_and_paths_stay_text(tmp_path):
    names = [
        "heads",
        "null",
        "a.b",
        "input-1",
        'x": {y}, #z',
        "line\nbreak\x85\u2028",
        "é\\",
        "~",
        "n" * 2000,
    ]
    inputs = {name: (np.float32, [None] if i else None) for i, name in enumerate(names)}
    copies = {name: f"{name} " for name in names} | {"heads": "error", "null": "input"}
    nodes = [helper.make_node("Neg", [name], [copy]) for name, copy in copies.items()]
    model = save(tmp_path / 'a: "b" #\n.onnx', dict.fromkeys(copies.values()), inputs, nodes=nodes)
    config, text = init(model, tmp_path)
    files = []
    for i, name in enumerate(yaml.safe_load(text)["inputs"]):
        np.save(tmp_path / f"{i}.npy", np.float32([i] if i else [[0]]))
        files.append(f"{name}={tmp_path}/{i}.npy")
    _, *outputs = json.loads(
        tarn("run", config, ",".join(files), "--device", DEVICE).stdout
    ).values()
    assert outputs == [[[0]], *([-i] for i in range(1, len(names)))]


def test_a_free_first_axis_may_need_more_than_one(tmp_path):
    nodes = [helper.make_node("Reshape", ["x", "shape"], ["y"])]
    nodes.insert(0, helper.make_node("Constant", [], ["shape"], value_ints=[-1, 32]))
    model = save(tmp_path / "model.onnx", {"y": None}, {"x": (np.float32, [None])}, nodes=nodes)
    assert "GUESS: the first size" in init(model, tmp_path)[1]


def test_where_no_config_could_load_nothing_is_printed(tmp_path):
    unknown = [helper.make_node("Frobnicate", ["images"], ["y"])]
    for model, message in (
        (save(tmp_path / "a.onnx", {"y": None}, nodes=unknown), "Frobnicate"),
        (save(tmp_path / "b.onnx", [logits(3)], {}), "has no input"),
        (save(tmp_path / os.fsdecode(b"caf\xe9.onnx"), [logits(3)]), "not UTF-8"),
        (tmp_path / "absent.onnx", "No such file"),
    ):
        finished = tarn("init", model, status=2)
        assert (finished.stdout, message in finished.stderr) == ("", True)
