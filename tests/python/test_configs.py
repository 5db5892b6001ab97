"""The shipped configs, with seeded models that have the real ones' inputs and outputs."""

import hashlib
import json
import runpy
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import references as ref
import seeded
from graphs import DEVICE
from PIL import Image
from seeded import Network, assert_detections, column

import tarn
from bench.paths import CONFIG, HOME, OCR_DATA

PHOTO = ref.picture(300, 420)
NAMES = ["person", "bird", "car", "cat", "dog"]
CLASSES = [f"class {i}" for i in range(1000)]
MIB = 1 << 20


def write_models(folder, hidden=32):
    def vector(path, brightest, side, length):
        net = Network(folder / path, brightest, seed=length)
        return net.finish(net.vector(side, length, hidden))

    models = SimpleNamespace(
        folder=folder,
        yunet=seeded.yunet(folder / "faces/yunet.onnx", rarity=2.0),
        sface=vector("faces/sface.onnx", 255, 112, 128),
        genderage=vector("faces/genderage.onnx", 255, 96, 3),
        yolo=seeded.yolov8(folder / "yolov8/yolov8n.onnx", NAMES, 640, rarity=3.5),
        resnet=vector("imagenet/resnet18.onnx", 4, 224, 1000),
    )
    (folder / "imagenet/labels.txt").write_text("\n".join(CLASSES))
    return models


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("models"))


def load(name, models):
    return tarn.Pipeline(f"configs/{name}.yaml", DEVICE, model_folder=models.folder)


def test_classify(models):
    # The short side goes to 256 and the long one to 358, of which the middle 224 are kept.
    middle = np.array([67 / 358 * 420, 16 / 256 * 300, 291 / 358 * 420, 240 / 256 * 300])
    (logits,) = models.resnet.answer(ref.imagenet_batch(ref.resized_crop(PHOTO, middle, 224, 224)))
    odds = ref.softmax(logits[0])
    best = np.argsort(-odds)[:5]
    with load("classify", models) as pipeline:
        classes = pipeline.run(photo=PHOTO)["classes"]
    assert [(c["index"], c["label"]) for c in classes] == [(i, CLASSES[i]) for i in best]
    np.testing.assert_allclose(column(classes, "score"), odds[best], rtol=1e-3)


def test_objects(models):
    frame = ref.Letterbox(PHOTO, 640, 640, pad=114)
    (table,) = models.yolo.answer(ref.as_batch(frame.pixels / 255))
    objects = ref.nms(frame.detections(ref.yolo_table(table[0].T, False), 0.25), 0.45)
    large = (objects["box"][:, 2:] - objects["box"][:, :2]).min(1) >= 16
    animals = ref.pick(objects, large & np.isin(objects["index"], [1, 3, 4]))
    with load("objects", models) as pipeline:
        result = pipeline.run(photo=PHOTO)
    assert_detections(result["objects"], objects)
    assert 2 <= len(result["animals"]) < len(result["objects"])
    for animal, box, index in zip(result["animals"], animals["box"], animals["index"], strict=True):
        portrait = ref.resized_crop(PHOTO, ref.squared(box, 0.1), 224, 224)
        odds = ref.softmax(models.resnet.answer(ref.imagenet_batch(portrait))[0][0])
        assert (animal["label"], animal["kind"]) == (NAMES[index], CLASSES[odds.argmax()])
        assert animal["kind_score"] == pytest.approx(odds.max(), rel=2e-3)


def test_detr(tmp_path):
    net = Network(tmp_path / "detr/detr-resnet-50.onnx", 4)
    logits = net.Mul(net.rows(128, 92), 6.0)
    net.finish([logits, net.Sigmoid(net.rows(128, 4))])
    # The short side goes to 800, and the long one to 1122.67, less its fraction.
    photo = ref.picture(300, 421)
    pixels = np.array(Image.fromarray(photo).resize((1122, 800), Image.Resampling.BILINEAR))
    logits, boxes = (head[0] for head in net.answer(ref.imagenet_batch(pixels)))
    boxes = ref.corners(boxes[:, :2], boxes[:, 2:]).clip(0, 1) * ([421, 300] * 2)
    found = ref.classified(boxes, ref.softmax(logits)[:, :-1])
    best = np.argsort(-found["score"])[: np.sum(found["score"] >= 0.7)]
    with load("detr", SimpleNamespace(folder=tmp_path)) as pipeline:
        assert_detections(pipeline.run(photo=photo)["objects"], ref.pick(found, best))


def test_faces(models, tmp_path):
    frame = ref.Letterbox(PHOTO, 640, 640, centred=False)
    heads = models.yunet.answer(ref.as_batch(frame.pixels[..., ::-1]))
    faces = ref.nms(frame.detections(ref.yunet(heads, 640, 640), 0.6), 0.3)
    crops = [ref.as_batch(ref.aligned(PHOTO, points)) for points in faces["landmarks"]]
    (embeddings,) = models.sface.answer(np.concatenate(crops))
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    crops = [ref.resized_crop(PHOTO, ref.squared(box, 0.25), 96, 96, True) for box in faces["box"]]
    (traits,) = models.genderage.answer(np.concatenate([ref.as_batch(crop) for crop in crops]))

    np.save(tmp_path / "people.npy", embeddings[:2] * 3)
    digest = hashlib.sha256(models.sface.path.read_bytes()).hexdigest()
    (tmp_path / "people.txt").write_text(f"# recognizer: {digest}\nAda\nBo\n")
    config = Path("configs/faces.yaml").read_text().replace("0.363", "0.363, gallery: people.npy")
    (tmp_path / "faces.yaml").write_text(config)
    with tarn.Pipeline(tmp_path / "faces.yaml", DEVICE, model_folder=models.folder) as pipeline:
        result = pipeline.run(photo=PHOTO)

    found, cosines, odds = (
        result["faces"],
        embeddings @ embeddings[:2].T,
        ref.softmax(traits[:, :2]),
    )
    assert_detections(found, faces)
    np.testing.assert_allclose(np.array(result["embeddings"])[:, 0], embeddings, atol=1e-3)
    np.testing.assert_allclose(column(found, "similarity"), cosines.max(1), atol=1e-3)
    np.testing.assert_allclose(column(found, "gender_score"), odds.max(1), atol=1e-3)
    np.testing.assert_allclose(column(found, "age"), traits[:, 2] * 100, atol=0.1)
    assert list(column(found, "gender")) == [["female", "male"][i] for i in odds.argmax(1)]
    ids = [["Ada", "Bo"][row.argmax()] if row.max() >= 0.363 else "unknown" for row in cosines]
    assert list(column(found, "id")) == ids
    assert result.details["lanes"]["features"] != result.details["lanes"]["traits"]


@pytest.mark.skipif(not Path("examples").is_dir(), reason="the bundle has no examples/")
def test_enrolled_faces_are_known(models, tmp_path):
    photos = [tmp_path / "Zoë Ng.png", tmp_path / "Bo.png"]
    for seed, path in enumerate(photos):
        Image.fromarray(ref.picture(300, 420, seed)).save(path)
    config = tmp_path / "faces.yaml"
    config.write_text(Path("configs/faces.yaml").read_text())
    with tarn.Pipeline(config, DEVICE, model_folder=models.folder) as pipeline:
        assert pipeline.run(photo=photos[0])["faces"][0]["id"] == "unknown"
        runpy.run_path("examples/enroll.py")["enroll"](pipeline, tmp_path / "people.npy", photos)
        config.write_text(config.read_text().replace("0.363", "0.99, gallery: people.npy"))
        pipeline.reload()
        assert [pipeline.run(photo=path)["faces"][0]["id"] for path in photos] == ["Zoë Ng", "Bo"]


def test_the_custom_step_example_counts_as_numpy_does(tmp_path):
    config = "configs/custom_step.yaml"
    Image.fromarray(PHOTO).save(tmp_path / "photo.png")
    printed = subprocess.check_output(
        [HOME / "bin/custom_step", config, tmp_path / "photo.png", DEVICE]
    )
    expected = [(PHOTO[y : y + 256, x : x + 256] > 250).sum() for y in (0, 44) for x in (0, 164)]
    assert list(column(json.loads(printed)["tiles"], "overexposed")) == expected
    assert min(expected) > 0


def test_three_pipelines_share_a_budget_smaller_than_their_weights(tmp_path):
    models = write_models(tmp_path, hidden=3600)
    budget_before, budget = tarn.pool_stats(DEVICE)["budget_bytes"], 144 * MIB
    with (
        tarn.Pipeline(CONFIG, DEVICE) as ocr,
        load("faces", models) as faces,
        load("objects", models) as objects,
    ):
        jobs = [
            (ocr, {"page": OCR_DATA / "awkward/plain.png"}),
            (faces, {"photo": PHOTO}),
            (objects, {"photo": PHOTO}),
        ]

        def run(job):
            return job[0].run(job[1])

        def total(key):
            return sum(
                m[key] for pipeline, _ in jobs for m in pipeline.accounts()["models"].values()
            )

        roomy = [run(job) for job in jobs]
        assert roomy[0]["lines"] and roomy[1]["faces"] and roomy[2]["animals"]
        assert total("weight_bytes") > budget and total("evictions") == 0
        tarn.configure_pool(DEVICE, budget=budget)
        try:
            with ThreadPoolExecutor(6) as threads:
                for got, expected in zip(threads.map(run, jobs * 4), roomy * 4, strict=True):
                    assert got == expected
                    assert tarn.pool_stats(DEVICE)["held_bytes"] <= budget
            assert total("evictions") > 0
            print(
                f"{total('weight_bytes') / MIB:.0f} MiB of weights, {total('evictions')} evictions"
            )
        finally:
            tarn.configure_pool(DEVICE, budget=budget_before)
