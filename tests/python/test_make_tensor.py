"""Constants and an image's sizes as a model's further inputs."""

import re

import numpy as np
import onnx
import pytest
from graphs import Graph, pipeline_of

import tarn

PAGE = np.full((30, 80, 3), 255, np.uint8)
SIZES = ["height", "width", "content_height", "content_width", "image_height", "image_width"]


def made(folder, source="page_in", sampling=None, **settings):
    steps = {
        "page_in": {"op": "to_tensor", "from": "page", **(sampling or {})},
        "made": {"op": "make_tensor", "from": source, **settings},
    }
    inputs = {"page": "image", "row": {"type": "float32", "shape": [2]}}
    with pipeline_of(folder, inputs=inputs, steps=steps, outputs={"made": "made"}) as pipeline:
        return pipeline.run(page=PAGE, row=np.zeros(2, np.float32))["made"]


@pytest.mark.parametrize(
    ("source", "sampling", "wanted"),
    [
        ("page", {}, [30, 80, 30, 80, 30, 80, 1, 1]),
        ("page_in", {"height": 60, "width": 20}, [60, 20, 60, 20, 30, 80, 2, 0.25]),
        (
            "page_in",
            {"height": 40, "width": 40, "fit": "letterbox"},
            [40, 40, 15, 40, 30, 80, 0.5, 0.5],
        ),
        ("page_in", {"height": 15, "width": 15, "fit": "cover"}, [15] * 4 + [30, 30, 0.5, 0.5]),
    ],
)
def test_sizes(source, sampling, wanted, tmp_path):
    assert made(tmp_path, source, sampling, values=[*SIZES, "scale_y", "scale_x"]) == wanted


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({"values": 0.5, "source": "row"}, 0.5),
        ({"values": [[1, "width"], [-3, 4]]}, [[1, 80], [-3, 4]]),
        ({"values": [1, "width"], "shape": [3, 2]}, [[1, 80]] * 3),
        ({"values": 1, "shape": [1, "height", "width"]}, [[[1] * 80] * 30]),
    ],
)
def test_shapes(settings, wanted, tmp_path):
    assert made(tmp_path, **settings) == wanted


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"values": ["heigth"]}, "did you mean 'height'"),
        ({"values": [[1, 2], [3]]}, "alike in length and depth"),
        ({"values": [1, [2]]}, "alike in length and depth"),
        ({"values": [0] * 257}, "at most 256 numbers"),
        ({"values": [1, 2], "shape": [2, 3]}, "must end with the shape of 'values'"),
        ({"values": 1, "shape": 3}, "must be a list"),
        ({"values": 1, "shape": ["scale_x"]}, "a size must be a whole number"),
        ({"values": 1, "shape": [65536, 65536]}, "2^31 elements"),
        ({"values": "width", "source": "row"}, "which 'row' is not"),
    ],
)
def test_faults(settings, message, tmp_path):
    with pytest.raises(tarn.TarnError, match=re.escape(message)):
        made(tmp_path, **settings)


def over_regions(folder, **further):
    """The model's inputs are the further ones, and then the image."""
    steps = {name: {"op": "make_tensor", "from": "part_in", **x} for name, x in further.items()}
    steps |= {
        "part": {"op": "crop", "from": {"image": "page", "region": "regions.quad"}},
        "part_in": {"op": "to_tensor", "from": "part", "height": 4, "width": 6},
        "y": {"model": "net", "from": {f"input{i}": x for i, x in enumerate([*steps, "part_in"])}},
    }
    inputs = {"page": "image", "regions": "boxes"}
    return pipeline_of(
        folder, inputs=inputs, models={"net": "model.onnx"}, steps=steps, outputs={"y": "y"}
    )


REGIONS = [[0, 0, 7, 29], [3, 2, 80, 13], [1, 1, 50.4, 4]]


def test_items_are_batched_with_their_own_sizes_in_the_models_types(tmp_path):
    g = Graph(tmp_path)
    size, mask = g.input(1, 2, dtype=np.int64), g.input(1, 4, 6, dtype=bool)
    seen = g.Mul(g.Cast(mask, to=1), g.ReduceMean(g.input(1, 3, 4, 6), [1], keepdims=0))
    g.save(g.Concat(g.Cast(size, to=1), g.ReduceSum(g.Flatten(seen), [1]), axis=1))
    mask = {"values": 1, "shape": [1, "height", "width"]}
    with over_regions(
        tmp_path, size={"values": [["image_width", "image_height"]]}, mask=mask
    ) as pipeline:
        before = pipeline.accounts()["models"]["net"]["runs"]
        got = pipeline.run(page=PAGE, regions=REGIONS)["y"]
        assert pipeline.accounts()["models"]["net"]["runs"] == before + 1
    np.testing.assert_allclose(got, [[[7, 29, 24]], [[77, 11, 24]], [[49, 3, 24]]], rtol=1e-5)
    with pytest.raises(tarn.TarnError, match="reads 'size' as int64, so its values must be whole"):
        over_regions(tmp_path, size={"values": [[1, "scale_x"]]}, mask=mask)


def test_inputs_with_no_batch_axis_and_a_requests_own_values(tmp_path):
    g = Graph(tmp_path)
    pair, threshold = g.input(2), g.input()
    g.save(g.Add(g.Mul(pair, threshold), g.ReduceMax(g.input(1, 3, 4, 6), keepdims=0)))
    model = onnx.load(g.path)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 2
    onnx.save(model, g.path)
    with over_regions(
        tmp_path, pair={"values": ["image_height", 2]}, threshold={"values": 0.5}
    ) as pipeline:
        got = pipeline.run(page=PAGE, regions=REGIONS)["y"]
        np.testing.assert_allclose(got, [[15.5, 2], [6.5, 2], [2.5, 2]], rtol=1e-5)
        got = pipeline.run(page=PAGE, regions=REGIONS[:1], overrides={"threshold.values": 2})["y"]
        np.testing.assert_allclose(got, [[59, 5]], rtol=1e-5)


def test_a_size_may_decide_the_models_shapes(tmp_path):
    g = Graph(tmp_path)
    size = g.input(2, dtype=np.int64)
    g.save(g.Expand(g.ReduceMax(g.input(1, 3, 4, 6), keepdims=0), size))
    with over_regions(tmp_path, size={"values": ["image_height", "image_width"]}) as pipeline:
        got = pipeline.run(page=PAGE, regions=REGIONS)["y"]
    assert [np.shape(y) for y in got] == [(29, 7), (11, 77), (3, 49)]
