"""yolox.yaml on trained weights. $TARN_OBJECTS is the folder that has yolox_nano.onnx."""

import os
from pathlib import Path

import numpy as np
import pytest
from graphs import DEVICE

import tarn

pytest.importorskip("cv2")
pytest.importorskip("skimage")

YOLOX = Path(os.environ.get("TARN_OBJECTS", "../shared/objects")).absolute() / "yolox_nano.onnx"
pytestmark = pytest.mark.skipif(not YOLOX.exists(), reason=f"there is no {YOLOX}")


def load(folder, before="", after=""):
    config = Path("configs/yolox.yaml").read_text().replace("yolox/yolox_nano.onnx", str(YOLOX))
    (folder / "yolox.yaml").write_text(config.replace(before, after))
    return tarn.Pipeline(folder / "yolox.yaml", DEVICE)


def test_its_boxes_are_those_of_its_own_processing(tmp_path):
    from bench.detectors.compare import compare, photographs
    from bench.detectors.references import Yolox

    with load(tmp_path) as pipeline:
        assert compare("YOLOX-Nano", pipeline, "candidates", 0.3, Yolox(YOLOX))
        objects = pipeline.run(photo=photographs()["coffee"])["objects"]
    assert [found["label"] for found in objects] == ["cup", "dining table"]


@pytest.mark.parametrize("level", [0, 114, 255])
def test_a_blank_image_tells_the_layouts_apart(tmp_path, level):
    blank = np.full((300, 500, 3), level, np.uint8)
    with load(tmp_path) as pipeline:
        assert pipeline.run(photo=blank)["objects"] == []
    with (
        load(tmp_path, "layout: yolox", "layout: v5") as pipeline,
        pytest.raises(tarn.BadConfigError, match="use 'layout: yolox'"),
    ):
        pipeline.run(photo=blank)
