"""`to_tensor` against Pillow."""

import json

import numpy as np
import pytest
from graphs import DEVICE

import tarn


def sampled(folder, image, **settings):
    config = {
        "version": 1,
        "inputs": {"image": "image"},
        "steps": {"tensor": {"op": "to_tensor", "from": "image", **settings}},
        "outputs": {"tensor": "tensor"},
    }
    (folder / "sample.yaml").write_text(json.dumps(config))
    with tarn.Pipeline(folder / "sample.yaml", DEVICE) as pipeline:
        return np.array(pipeline.run(image=image)["tensor"])


@pytest.mark.parametrize(
    ("size", "wanted"), [((4, 10), (10, 25)), ((16, 20), (32, 40)), ((40, 50), (40, 50))]
)
def test_max_scale_limits_enlarging(size, wanted, tmp_path):
    image = np.zeros((*size, 3), np.uint8)
    assert sampled(tmp_path, image, min_side=32, max_scale=2.5).shape == (1, 3, *wanted)
