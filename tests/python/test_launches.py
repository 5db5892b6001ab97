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
with tarn.Session(sys.argv[1] + "/model.onnx", *sys.argv[2:]) as session:
    feeds = dict(numpy.load(sys.argv[1] + "/feeds.npz"))
    for _ in range(2):
        session.run(feeds)
    with tarn.trace(sys.argv[1] + "/trace.json"):
        session.run(feeds)
"""


def launches(g, precision="fp32"):
    """Those of a third run. Whether operators are traced is settled when a process starts."""
    folder = g.path.parent
    np.savez(folder / "feeds.npz", **g.feeds)
    command = [sys.executable, "-c", TRACER, folder, DEVICE, precision]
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


def attention_of_columns(g):
    """As in YOLO11, whose tokens are the last axis."""
    queries, keys, values = (g.input(2, 3, width, 19) for width in (5, 5, 7))
    scores = g.Mul(g.MatMul(g.Transpose(queries, perm=[0, 1, 3, 2]), keys), 0.4)
    return g.MatMul(values, g.Transpose(g.Softmax(scores), perm=[0, 1, 3, 2]))


def attention_of_paddle(g):
    queries = g.Add(g.Mul(g.input(2, 3, 11, 5), 0.4), 0.0)
    return g.MatMul(
        g.Softmax(g.MatMul(queries, g.Transpose(g.input(2, 3, 19, 5), perm=[0, 1, 3, 2]))),
        g.input(2, 3, 19, 7),
    )


def attention_of_matrices(g):
    keys = g.Transpose(g.input(6, 19, 5), perm=[0, 2, 1])
    scores = g.Add(g.MatMul(g.input(6, 11, 5), keys), g.input(6, 1, 19))
    return g.MatMul(g.Softmax(scores), g.input(6, 19, 7))


def densely_joined(g):
    parts = [g.conv(g.input(2, 8, 5, 7), 8, 8)]
    for count in range(1, 5):
        parts.append(g.conv(g.Relu(g.Concat(*parts, axis=1)), 8 * count, 8, 3))
    return parts[-1]


def as_tokens(g, image):
    return g.Transpose(g.Reshape(image, [2, 16, 35]), perm=[0, 2, 1])


def after_its_activation(g):
    x = g.conv(g.input(2, 16, 5, 7), 16, 24)
    return g.Add(x, g.Mish(g.conv(x, 24, 24, 3)))


def split_and_joined(g):
    """As in YOLOv8 and later."""
    halves = g.Split(g.conv(g.input(2, 16, 5, 7), 16, 48), axis=1, num_outputs=2, outputs=2)
    extra = g.Add(halves[1], g.Relu(g.conv(halves[1], 24, 24, 3)))
    return g.conv(g.Concat(*halves, extra, axis=1), 72, 8)


def sloped(g):
    x = g.PRelu(g.conv(g.input(2, 16, 5, 7), 16, 24, 3), g.weights(24, 1, 1))
    return g.conv(x, 24, 8)


def chained(g):
    x, y = g.input(3, 5, 7), g.input(5, 1)
    return g.Sub(g.Mul(g.Exp(g.Sub(x, y)), x), g.input(7))


def out_of_windows(g):
    windows = g.Transpose(g.input(2, 3, 5, 7, 9), perm=[0, 2, 1, 3, 4])
    return g.Add(g.Reshape(windows, [10, 21, 9]), g.input(10, 21, 9))


def on_a_grid(g):
    x = g.input(2, 70, 71)
    height, width = (g.Cast(g.Gather(g.Shape(x), axis), to=1) for axis in (1, 2))
    rows, columns = g.Unsqueeze(g.Range(0.0, height, 1.0), [1]), g.Range(0.0, width, 1.0)
    return g.Add(x, g.Softmax(g.CumSum(g.Sin(g.Div(g.Add(rows, columns), 8.0)), 1)))


def time_first_and_back(g):
    x = g.input(3, 7, 24)
    rows = g.Reshape(g.Transpose(g.Reshape(x, [3, 7, 2, 12]), perm=[1, 0, 2, 3]), [21, 24])
    return g.Add(x, g.Transpose(g.Reshape(dense(g, rows, 24, 24), [7, 3, 24]), perm=[1, 0, 2]))


def two_heads(g):
    x = g.input(7, 24)
    return [g.Softmax(dense(g, x, outputs=outputs)) for outputs in (40, 16)]


def upsampled_twice(g):
    x = g.ConvTranspose(g.conv(g.input(2, 8, 5, 7), 8, 8), g.weights(8, 16, 2, 3), strides=[2, 3])
    return g.ConvTranspose(g.Relu(x), g.weights(16, 3, 3, 2), strides=[3, 2])


def shuffled_pixels(g):
    return g.DepthToSpace(g.conv(g.input(3, 8, 5, 7), 8, 12), blocksize=2, mode="CRD")


def branches_joined(g):
    x = g.conv(g.input(2, 8, 5, 7), 8, 8)
    parts = [
        g.conv(x, 8, 8),
        g.conv(g.conv(x, 8, 16, 3), 16, 24, 5),
        g.MaxPool(x, kernel_shape=[1, 3], pads=[0, 1, 0, 1]),
    ]
    return g.conv(g.Concat(*parts, axis=1), 40, 8)


def pool_beside_conv(g, side):
    pooled = g.MaxPool(g.conv(g.input(1, 8, side, side), 8, 16), kernel_shape=[2, 2])
    small = g.conv(g.conv(g.input(1, 8, 5, 7), 8, 16), 16, 9)
    return [pooled, small]


CASES = {
    "the copies between and after two upsamplers": (
        upsampled_twice,
        "Conv, ConvTranspose, ConvTranspose",
    ),
    "a result's last copy": (shuffled_pixels, "Conv"),
    "branches that write one concatenation, side by side": (
        branches_joined,
        "Conv, Conv, Conv, MaxPool, Conv, Conv",
    ),
    "a convolution before the shorter launches beside it": (
        lambda g: pool_beside_conv(g, 9),
        "Conv, Conv, Conv, MaxPool",
    ),
    "not before a longer one": (lambda g: pool_beside_conv(g, 201), "Conv, Conv, MaxPool, Conv"),
    "a residual after the activation": (after_its_activation, "Conv, Conv"),
    "the halves of a split that are joined again": (split_and_joined, "Conv, Conv, Conv"),
    "a slope for each channel": (sloped, "Conv, Conv"),
    "a chain of arithmetic": (chained, "Sub"),
    "a reshape's copy": (out_of_windows, "Add"),
    "a mean of few pixels": (
        lambda g: g.GlobalAveragePool(g.conv(g.input(2, 8, 5, 7), 8, 21)),
        "Conv, GlobalAveragePool",
    ),
    "a large window's maximum, along each axis in turn": (
        lambda g: g.MaxPool(
            g.conv(g.input(2, 8, 11, 13), 8, 9),
            kernel_shape=[7, 9],
            pads=[3, 1, 2, 4],
            strides=[2, 3],
        ),
        "Conv, MaxPool, MaxPool",
    ),
    "resizing to the same size": (
        lambda g: g.Neg(g.Resize(g.input(2, 8, 5, 7), "", "", [2, 8, 5, 7], mode="linear")),
        "Neg",
    ),
    "what depends only on shapes": (on_a_grid, "Add"),
    "independent heads side by side": (two_heads, "Fused dense, Fused dense, Softmax, Softmax"),
    "queries, keys and values together": (self_attention, "Fused dense, Fused attention"),
    # The first three launches turn the queries, the keys and the values into rows.
    "attention that is transposed": (attention_of_columns, ", ".join(["Fused attention"] * 4)),
    "a scale with a shift of nothing": (attention_of_paddle, "Fused attention"),
    "attention with no axis for heads": (attention_of_matrices, "Fused attention"),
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
    "rows that are reordered only for a product": (time_first_and_back, "Fused dense"),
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
