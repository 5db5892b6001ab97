"""What is saved only once the shapes are known, as the launches in a trace show."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from graphs import DEVICE, Graph

TRACER = """
import sys, numpy, tarn
with tarn.Session(sys.argv[1] + "/model.onnx", sys.argv[2]) as session:
    with tarn.trace(sys.argv[1] + "/trace.json"):
        session.run(dict(numpy.load(sys.argv[1] + "/feeds.npz")))
"""


def launches(g):
    """Whether operators are traced is settled when a process starts."""
    folder = g.path.parent
    np.savez(folder / "feeds.npz", **g.feeds)
    command = [sys.executable, "-c", TRACER, folder, DEVICE]
    subprocess.run(command, env=os.environ | {"TARN_TRACE_OPERATORS": "1"}, check=True)
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    ranges = sorted((e["ts"], e["name"]) for e in events if e.get("cat") == "operator")
    return ", ".join(name.rpartition(" ")[0] for _, name in ranges)


def dense(g, x, inputs=24, outputs=40):
    return g.MatMul(x, g.weights(inputs, outputs) / 4)


def heads(g, x):
    return g.Transpose(g.Reshape(dense(g, x), [2, 7, 5, 8]), perm=[0, 2, 1, 3])


def self_attention(g):
    queries, keys, values = (heads(g, x) for x in [g.input(2, 7, 24)] * 3)
    scores = g.Add(g.MatMul(queries, g.Transpose(keys, perm=[0, 1, 3, 2])), g.input(2, 1, 1, 7))
    return g.MatMul(g.Softmax(scores), values)


def densely_joined(g):
    parts = [g.conv(g.input(2, 8, 5, 7), 8, 8)]
    for count in range(1, 5):
        parts.append(g.conv(g.Relu(g.Concat(*parts, axis=1)), 8 * count, 8, 3))
    return parts[-1]


def as_tokens(g, image):
    return g.Transpose(g.Reshape(image, [2, 16, 35]), perm=[0, 2, 1])


CASES = {
    "queries, keys and values together": (self_attention, "Fused dense, Fused attention"),
    "not products of other sizes": (
        lambda g: [dense(g, x := g.input(7, 24)), dense(g, x, outputs=16)],
        "Fused dense, Fused dense",
    ),
    "the copies of a concatenation together": (
        lambda g: g.Concat(*(g.input(3, count) for count in (5, 8, 1)), axis=1),
        "Concat",
    ),
    "concatenations that extend one another": (
        densely_joined,
        "Conv, " + ", ".join(["Fused activation, Conv"] * 4),
    ),
    "a residual after a reshape": (
        lambda g: g.Relu(
            g.Add(g.input(2, 7, 40), g.Reshape(dense(g, g.input(14, 24)), [2, 7, 40]))
        ),
        "Fused dense",
    ),
    "not a residual in another order": (
        lambda g: g.Add(
            g.input(8, 8, 40), g.Transpose(dense(g, g.input(8, 8, 24)), perm=[1, 0, 2])
        ),
        "Fused dense, Add",
    ),
    "an activation after a transpose that moves nothing": (
        lambda g: g.Sigmoid(as_tokens(g, g.conv(g.input(2, 16, 5, 7), 16, 16, 3, group=16))),
        "Conv",
    ),
    "padding by nothing": (lambda g: g.Neg(g.Pad(g.input(3, 5), [0, -1, 0, 0])), "Neg"),
}


@pytest.mark.parametrize("name", CASES)
def test_saves_launches(name, tmp_path):
    build, expected = CASES[name]
    g = Graph(tmp_path)
    g.check(build(g))
    assert launches(g) == expected
