"""Outputs whose size depends on data."""

import numpy as np
import pytest
from graphs import DEVICE, IN_FP32, Graph, outputs_of

import tarn


def coarse(g, *shape, levels=3):
    """Small whole numbers, which every precision keeps."""
    return g.given(g.random.integers(-levels, levels + 1, shape).astype(np.float32))


def detections(g, images, classes, count):
    corners = g.random.integers(0, 40, (images, count, 4)).astype(np.float32)
    scores = g.random.permutation(images * classes * count).reshape(images, classes, count)
    return g.given(corners), g.given(scores.astype(np.float32))


def selected(g):
    """A detector's tail, with a convolution on as many regions as there are."""
    x = coarse(g, 70, 4, 5, 5)
    rows = g.Reshape(g.NonZero(g.Greater(g.ReduceSum(x, [1, 2, 3], keepdims=0), 15.0)), [-1])
    return g.conv(g.Gather(x, rows), 4, 8, 3)


def fed_by_computed_values(g):
    count = g.ArgMax(g.given((np.arange(200) == 5).astype(np.float32)))
    x = coarse(g, 20, 10, levels=500)
    return [
        g.Range(0, g.Squeeze(count), 2),
        g.Reshape(x, g.Concat(count, [-1], axis=0)),
        g.Slice(x, [1], count, [1]),
        g.Expand(g.input(3, 1), g.Concat([3], count, axis=0)),
        *g.TopK(x, count, outputs=2),
        g.Tile(x, g.Concat(count, count, axis=0)),
        g.ConstantOfShape(count),
        g.OneHot([1, 4, -1], count, [0.0, 2.0]),
    ]


def nothing_found(g):
    x = g.given(np.zeros((70, 3), np.float32))
    rows = g.Gather(g.NonZero(x), 0)
    found = g.Gather(x, rows)
    boxes, scores = detections(g, 1, 2, 100)
    return [
        rows,
        g.Softmax(g.Gemm(found, g.weights(3, 5))),
        g.Concat(found, x, axis=0),
        g.ReduceSum(found, [0]),
        *g.Unique(rows, outputs=4),
        g.NonMaxSuppression(boxes, scores, [5], [0.5], [1e4]),
        g.NonMaxSuppression(boxes, scores),
    ]


CASES = {
    "non-zero": lambda g: [
        g.NonZero(coarse(g, *shape, levels=1)) for shape in [(5,), (3, 700), (2, 3, 4, 9), (0, 4)]
    ],
    "non-zero of a view": lambda g: g.NonZero(g.Transpose(g.conv(coarse(g, 1, 2, 9, 9), 2, 3))),
    "compress": lambda g: [
        g.Compress(g.input(4, 90), g.Greater(coarse(g, 80), 0.0), axis=-1),
        g.Compress(g.input(4, 90), g.Greater(coarse(g, 300), 0.0)),
    ],
    "unique": lambda g: [
        name
        for order in (0, 1)
        for x, axis in [(coarse(g, 9, 40, levels=20), None), (coarse(g, 2, 70, 2, levels=1), 1)]
        for name in g.Unique(x, sorted=order, axis=axis, outputs=4)
    ],
    "suppression": lambda g: [
        g.NonMaxSuppression(*detections(g, 2, 3, 300), [20], [0.3], [900.0]),
        g.NonMaxSuppression(*detections(g, 1, 1, 2000), [2**62], [0.55]),
        g.NonMaxSuppression(*detections(g, 1, 2, 90), g.given([7]), [0.1], center_point_box=1),
        g.NonMaxSuppression(*detections(g, 1, 1, 9), [9], g.given([0.5])),
    ],
    "a convolution of what is selected": selected,
    "fed by computed values": fed_by_computed_values,
    "nothing found": nothing_found,
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(name, tmp_path):
    g = Graph(tmp_path)
    g.check(CASES[name](g))


def test_equal_scores_keep_the_earlier_box(tmp_path):
    g = Graph(tmp_path)
    boxes = g.given(np.tile([[0, 0, 1, 1.0], [5, 5, 6, 6]], (1, 600, 1)))
    g.check(g.NonMaxSuppression(boxes, g.given(np.ones((1, 1, 1200))), [9], [0.5]), IN_FP32)


def test_a_result_past_the_quota_fails_with_the_numbers_and_the_next_run_is_right(tmp_path):
    g = Graph(tmp_path)
    x = g.given(np.ones((32, 32, 16, 16), bool))
    g.save(g.NonZero(x))
    with tarn.Session(g.path, DEVICE, quota=12 << 20) as session:
        with pytest.raises(tarn.OverQuotaError, match=r"needs 1\d.* MiB of scratch.* leaves 12"):
            session.run(g.feeds)
        sparse = g.random.random(g.feeds[x].shape) < 0.01
        assert np.array_equal(outputs_of(session, {x: sparse})[0], np.nonzero(sparse))


def test_a_thousand_counts_keep_plans_bounded(tmp_path):
    g = Graph(tmp_path)
    x = g.input(1000)
    g.save(g.Neg(g.Compress(x, g.Greater(x, 0.0))))
    sizes = []
    with tarn.Session(g.path, DEVICE) as session:
        for count in range(1000):
            values = count - np.arange(1000, dtype=np.float32)
            assert np.array_equal(outputs_of(session, {x: values})[0], -values[:count])
            sizes.append(session.account()["plan_bytes"])
    assert max(sizes[500:]) <= max(sizes[:500])


def test_counted_results_can_stay_on_the_device(tmp_path):
    g = Graph(tmp_path)
    x = g.given(np.arange(-50.0, 50))
    g.save(g.Compress(x, g.Greater(x, 45.5)))
    with tarn.Session(g.path, DEVICE) as first:
        (kept,) = first.run(g.feeds, on_device=True).values()
        assert outputs_of(first, {x: kept})[0].tolist() == [46, 47, 48, 49]
