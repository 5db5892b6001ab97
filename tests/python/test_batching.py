"""Requests that share a batch each get their own answer."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from graphs import DEVICE, TOLERANCES, Graph, pipeline_of, reference
from test_random_networks import Network

import tarn
from bench.arrays import relative_error

CALLERS = 16  # More than a ragged batch takes, so one run means that their rows were stacked.
PRECISION = "fp32" if DEVICE == "cpu" else "fp16"


def serve(g, output, folder, wait_ms, feeds=None, fixed=False):
    """Each caller's answer or error, its true answer, and the number of runs."""
    g.save(output)
    ((name, example),) = g.feeds.items()
    if fixed:
        model = onnx.load(g.path)
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = len(example)
        onnx.save(model, g.path)
    feeds = feeds or [g.weights(*example.shape) * 2 for _ in range(CALLERS)]
    rows = sum(map(len, feeds))
    net = {
        "path": "model.onnx",
        "precision": PRECISION,
        "batching": {"max_rows": rows, "wait_ms": wait_ms},
    }
    with pipeline_of(
        folder,
        inputs={
            "x": {
                "type": example.dtype.name,
                "shape": [len(example) if fixed else -1] + [-1] * (example.ndim - 1),
            }
        },
        models={"net": net},
        steps={"y": {"model": "net", "from": "x"}},
        outputs={"y": "y"},
    ) as pipeline:

        def ask(x):
            try:
                return np.array(pipeline.run(x=x)["y"], np.float32)
            except tarn.TarnError as error:
                return error

        with ThreadPoolExecutor(len(feeds)) as threads:
            answers = list(threads.map(ask, feeds))
        runs = pipeline.accounts()["models"]["net"]["runs"]
    for answer, x in zip(answers, feeds, strict=True):
        if not isinstance(answer, tarn.TarnError):
            (wanted,) = reference(g.path, {name: x})
            assert answer.shape == wanted.shape
            assert relative_error(answer, wanted) <= TOLERANCES[PRECISION]
    return [answer for answer in answers if isinstance(answer, tarn.TarnError)], runs


def attention(g, x):
    q, k, v = (g.Reshape(g.MatMul(x, g.weights(8, 16) / 4), [0, 0, 2, 8]) for _ in range(3))
    q, v = (g.Transpose(part, perm=[0, 2, 1, 3]) for part in (q, v))
    return g.MatMul(g.Softmax(g.MatMul(q, g.Transpose(k, perm=[0, 2, 3, 1]))), v)


def batch_size(g, x):
    return g.Shape(x, end=1)


def with_class_token(g, x):
    token = g.Expand(g.weights(1, 1, 8), g.Concat(batch_size(g, x), [1, 8], axis=0))
    return g.Concat(token, x, axis=1)


def recurrent(g, x, perm):
    states = g.LSTM(
        g.Transpose(x, perm=perm), g.weights(1, 20, 8), g.weights(1, 20, 5), hidden_size=5
    )
    return g.Transpose(g.Squeeze(states, [1]), perm=perm)


INDEPENDENT = {
    "attention": attention,
    "layer norm": lambda g, x: g.LayerNormalization(x, g.weights(8)),
    "a class token": with_class_token,
    "rows merged and split": lambda g, x: g.Reshape(
        g.MatMul(g.Reshape(x, [-1, 8]), g.weights(8, 3)), [-1, 5, 3]
    ),
    "a recurrent layer": lambda g, x: recurrent(g, x, [1, 0, 2]),
    "slices, pads and sums": lambda g, x: g.CumSum(
        g.Pad(g.Slice(x, [1], [4], [1]), [0, 1, 0, 0, 1, 0]), 1
    ),
    "a pick from each row": lambda g, x: g.Gather(x, 2, axis=1),
}

MIXING = {
    "a mean over rows": lambda g, x: g.Sub(x, g.Mul(g.ReduceMean(x, [0]), 0.5)),
    "a softmax over rows": lambda g, x: g.Softmax(x, axis=0),
    "a norm over rows": lambda g, x: g.LayerNormalization(x, g.weights(8), axis=0),
    "a running sum": lambda g, x: g.CumSum(x, 0),
    "rows reversed": lambda g, x: g.Slice(x, [-1], [-99], [0], [-1]),
    "rows shifted": lambda g, x: g.Add(x, g.Pad(x, [1, 0, 0, -1, 0, 0])),
    "the first row": lambda g, x: g.Add(x, g.Gather(x, 0)),
    "the number of rows": lambda g, x: g.Div(x, g.Cast(batch_size(g, x), to=1)),
    "each row's position": lambda g, x: g.Add(
        x, g.Reshape(g.Cast(g.Range(0, g.Squeeze(batch_size(g, x)), 1), to=1), [-1, 1, 1])
    ),
    "rows read in another order": lambda g, x: g.Transpose(
        g.Reshape(x, [5, -1, 8]), perm=[1, 0, 2]
    ),
    "rows as time": lambda g, x: recurrent(g, x, [0, 1, 2]),
    "attention across rows": lambda g, x: g.Transpose(
        attention(g, g.Transpose(x, perm=[1, 0, 2])), perm=[2, 0, 1, 3]
    ),
    "rows doubled": lambda g, x: g.Concat(x, g.Neg(x), axis=0),
}


@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_are_stacked(name, tmp_path):
    g = Graph(tmp_path)
    assert serve(g, INDEPENDENT[name](g, g.input(1, 5, 8)), tmp_path, 10000) == ([], 1)


@pytest.mark.parametrize("name", MIXING)
def test_rows_that_would_mix_are_kept_apart(name, tmp_path):
    g = Graph(tmp_path)
    errors, runs = serve(g, MIXING[name](g, g.input(1, 5, 8)), tmp_path, 100)
    assert not errors
    assert runs > 1


@pytest.mark.parametrize("seed", range(8))
def test_random_networks(seed, tmp_path):
    g = Graph(tmp_path)
    network = Network(g, seed, (1, 3, 13, 17))
    features = network.build()
    assert serve(g, network.convolved(features, network.channels, 3), tmp_path, 10000) == ([], 1)


@pytest.mark.parametrize("sizes", [[1, -1], [1, 128]])
def test_a_model_exported_with_a_batch_of_one_is_stacked(sizes, tmp_path):
    g = Graph(tmp_path)
    features = g.Reshape(g.Relu(g.conv(g.input(1, 3, 4, 4), 3, 8, 3)), sizes)
    assert serve(g, g.MatMul(features, g.weights(128, 5) / 8), tmp_path, 10000, fixed=True) == (
        [],
        1,
    )


def test_requests_of_several_shapes_and_lengths_share_a_run(tmp_path):
    g = Graph(tmp_path)
    output = g.conv(g.Relu(g.conv(g.input(1, 3, 9, 9), 3, 8, 3)), 8, 4, 3)
    feeds = [g.weights(1 + i % 3, 3, 9, 9 + i % 4) for i in range(CALLERS)]
    assert serve(g, output, tmp_path, 10000, feeds) == ([], 1)


def test_an_index_out_of_range_fails_its_own_request_alone(tmp_path):
    g = Graph(tmp_path)
    output = g.Gather(g.weights(50, 8), g.input(1, 4, dtype=np.int64))
    feeds = [np.array([[i, 1, 2, 3]]) for i in range(CALLERS - 1)] + [np.array([[1, 50, 2, 3]])]
    (error,), _ = serve(g, output, tmp_path, 10000, feeds)
    assert "an index is outside its axis" in str(error)


@pytest.mark.parametrize(
    ("batching", "message"),
    [
        ("often", "'batching'"),
        ({"max_row": 4}, "did you mean 'max_rows'"),
        ({"wait_ms": -1}, "'wait_ms'"),
    ],
)
def test_a_wrong_setting_is_named(batching, message, tmp_path):
    g = Graph(tmp_path)
    g.save(g.Relu(g.input(1, 4)))
    with pytest.raises(tarn.TarnError, match=message):
        pipeline_of(
            tmp_path,
            inputs={"x": {"type": "float32", "shape": [1, 4]}},
            models={"net": {"path": "model.onnx", "batching": batching}},
            steps={"y": {"model": "net", "from": "x"}},
            outputs={"y": "y"},
        )
