"""Each fusion happens, and agrees with ONNX Runtime running the graph unfused, at odd sizes."""

import math
from functools import partial

import numpy as np
import pytest
from graphs import DEVICE, IN_FP32, Graph, is_hopper

import tarn


def conv(g, channels=10):
    return g.conv(g.input(2, 3, 7, 9), 3, channels, 3)


def hard_swish(g, x):
    return g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 6.0)), 6.0)


def erf_gate(g, x):
    return g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)


def tanh_gelu(g, x, cube):
    inner = g.Mul(g.Add(x, g.Mul(cube, 0.044715)), (2 / math.pi) ** 0.5)
    return g.Mul(g.Mul(x, 0.5), g.Add(g.Tanh(inner), 1.0))


def lowered(g, axis):
    return g.Sub(x := g.input(3, 7, 5), g.ReduceMax(x, [axis]))


def layer_norm(g, x, axis):
    centred = g.Sub(x, g.ReduceMean(x, [axis]))
    return g.Div(centred, g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), [axis]), 0.01)))


def gate(g, mean):
    return g.HardSigmoid(g.conv(g.Relu(g.conv(mean, 10, 3)), 3, 10))


def attention(g, width, axis=-1):
    scores = g.Div(g.MatMul(g.Mul(g.input(2, 3, 7, width), 0.5), g.input(2, 3, width, 9)), 3.0)
    return g.MatMul(g.Softmax(scores, axis=axis), g.input(2, 3, 9, 5))


def scaled_by_shape(g, start, end):
    queries = g.input(2, 3, 7, 4)
    factor = g.Reciprocal(g.Cast(g.Slice(g.Shape(queries), start, end), to=1))
    scores = g.MatMul(g.Mul(queries, factor), g.Mul(g.input(2, 3, 4, 4), factor))
    return g.MatMul(g.Softmax(scores), g.input(2, 3, 4, 5))


def dense_channels_first(g):
    return g.Transpose(g.MatMul(g.input(2, 5, 5, 7), g.weights(7, 5)), perm=[0, 3, 1, 2])


def masked_attention(g, bias, guarded=False, width=15):
    scores = g.MatMul(
        g.input(4, 3, 7, width), g.Transpose(g.input(4, 3, 9, width), perm=[0, 1, 3, 2])
    )
    weights = g.Softmax(bias(g.Mul(scores, 0.3)))
    if guarded:
        weights = g.Where(g.IsNaN(weights), 0.0, weights)
    return g.MatMul(weights, g.input(4, 3, 9, 5))


def padding(g, hidden):
    """The last item is all padding."""
    return g.given(np.where(np.arange(9) < np.reshape([9, 4, 1, 0], (4, 1, 1, 1)), 0, hidden))


def in_windows(g, scores):
    by_window = g.Reshape(g.Add(scores, g.weights(3, 7, 9)), [-1, 2, 3, 7, 9])
    return g.Reshape(g.Add(by_window, g.weights(2, 1, 7, 9)), [-1, 3, 7, 9])


CASES = {
    "batch norm and affine chain": (
        lambda g: g.Relu(g.Sub(g.Div(g.batch_norm(conv(g), 10), g.weights(10, 1, 1) + 2), 0.5)),
        "Conv+relu",
    ),
    "hard swish between affines": (
        lambda g: g.Add(g.Mul([0.5], hard_swish(g, g.Mul([1.5], conv(g)))), [0.25]),
        "Conv+hard swish+affine",
    ),
    "hard swish by its sigmoid": (
        lambda g: g.Mul(g.HardSigmoid(x := conv(g)), x),
        "Conv+hard swish",
    ),
    "swish": (lambda g: g.Mul(x := conv(g), g.Sigmoid(g.Mul(x, [1.0]))), "Conv+swish"),
    "gelu, halved last": (lambda g: g.Mul(g.Mul(x := conv(g), erf_gate(g, x)), 0.5), "Conv+gelu"),
    "gelu, halved first": (
        lambda g: g.Mul(g.Mul(x := g.input(5), 0.5), erf_gate(g, x)),
        "Fused activation+gelu",
    ),
    "gelu by tanh": (lambda g: tanh_gelu(g, x := conv(g), g.Pow(x, 3.0)), "Conv+gelu by tanh"),
    "gelu by tanh and products": (
        lambda g: tanh_gelu(g, x := conv(g), g.Mul(x, g.Mul(x, x))),
        "Conv+gelu by tanh",
    ),
    "mish": (lambda g: g.Mul(x := conv(g), g.Tanh(g.Softplus(x))), "Conv+mish"),
    "softmax": (lambda g: g.Div(e := g.Exp(lowered(g, 1)), g.ReduceSum(e, [1])), "Softmax"),
    "log softmax": (
        lambda g: g.Sub(y := lowered(g, 1), g.Log(g.ReduceSum(g.Exp(y), [1]))),
        "LogSoftmax",
    ),
    "not a softmax over two axes": (
        lambda g: g.Div(e := g.Exp(lowered(g, 1)), g.ReduceSum(e, [2])),
        "ReduceMax, Sub, Exp, ReduceSum, Div",
    ),
    "residual": (lambda g: g.Relu(g.Add(g.input(2, 10, 7, 9), conv(g))), "Conv+residual+relu"),
    "residual that broadcasts": (
        lambda g: g.Relu(g.Add(conv(g), g.input(3, 1, 1, 7, 1))),
        "Conv+residual+relu",
    ),
    "depthwise residual": (
        lambda g: g.Add(x := conv(g), g.conv(x, 10, 10, 5, group=10)),
        "Conv, Conv+residual",
    ),
    "dense": (
        lambda g: g.Add(
            g.Add(g.MatMul(g.input(2, 5, 7), g.weights(7, 9)), g.weights(9)), g.input(2, 5, 9)
        ),
        "Fused dense+residual",
    ),
    "a bias that adds axes": (
        lambda g: g.Add(g.MatMul(g.input(5, 7), g.weights(7, 9)), g.weights(1, 1, 1, 9)),
        "Fused dense",
    ),
    "upsampling with batch norm": (
        lambda g: g.Sigmoid(
            g.batch_norm(
                g.ConvTranspose(g.input(1, 3, 4, 5), g.weights(3, 2, 2, 2), strides=[2, 2]), 2
            )
        ),
        "ConvTranspose+sigmoid",
    ),
    "layer norm": (
        lambda g: g.Add(g.Mul(layer_norm(g, g.input(2, 5, 9), -1), g.weights(9)), g.weights(9)),
        "Fused layer norm",
    ),
    "layer norm over channels": (
        lambda g: g.Mul(layer_norm(g, conv(g), 1), g.weights(10, 1, 1)),
        "Conv, Fused layer norm",
    ),
    "gate": (
        lambda g: g.Mul(x := conv(g), gate(g, g.ReduceMean(x, [2, 3]))),
        "Conv, Fused gate+hard sigmoid",
    ),
    "gate with a skip": (
        lambda g: g.Add(x := conv(g), g.Mul(x, gate(g, g.GlobalAveragePool(x)))),
        "Conv, Fused gate+hard sigmoid+affine",
    ),
    "gate of a large image": (
        lambda g: g.Mul(gate(g, g.GlobalAveragePool(x := g.input(2, 10, 91, 101))), x),
        "Fused gate+hard sigmoid",
    ),
    "not a gate on another image": (
        lambda g: g.Mul(g.input(2, 10, 1, 3), gate(g, g.GlobalAveragePool(conv(g)))),
        "Conv, GlobalAveragePool, Conv+relu, Conv+hard sigmoid, Mul",
    ),
    "resize and add": (
        lambda g: g.Add(g.input(2, 10, 14, 27), g.Resize(conv(g), "", [1, 1, 2, 3.0])),
        "Conv, Resize+residual",
    ),
    "resize and add that broadcasts": (
        lambda g: g.Add(g.Resize(conv(g), "", [1, 1, 2, 3.0]), g.input(27)),
        "Conv, Resize+residual",
    ),
    "patches": (
        lambda g: g.Relu(g.Conv(g.input(2, 3, 27, 35), g.weights(10, 3, 8, 11), strides=[8, 11])),
        "Conv+relu",
    ),
    "dense rows in another order": (
        lambda g: g.Add(
            g.MatMul(g.Transpose(g.input(3, 1, 5, 2, 7), perm=[3, 0, 1, 2, 4]), g.weights(7, 9)),
            g.input(2, 3, 1, 5, 9),
        ),
        "Transpose, Fused dense+residual",
    ),
    "a large dense layer": (
        lambda g: g.Relu(
            g.Add(
                g.Gemm(g.input(2051, 520), g.weights(520, 515), g.weights(515)), g.input(2051, 515)
            )
        ),
        "Fused dense+residual+relu",
    ),
    "attention": (lambda g: attention(g, 15), "Fused attention"),
    "attention scaled by its shape": (
        lambda g: scaled_by_shape(g, [3], [4]),
        "Shape, Slice, Cast, Reciprocal, Fused attention",
    ),
    "attention scaled along an axis": (
        lambda g: scaled_by_shape(g, [0], [4]),
        "Shape, Slice, Cast, Reciprocal, Fused attention",
    ),
    "attention with wide heads": (lambda g: attention(g, 40), "Fused attention"),
    "attention over another axis": (lambda g: attention(g, 15, axis=2), "Fused attention"),
    **{
        f"attention {name}, with heads of {width}": (
            lambda g, build=build, width=width, guarded="guarded" in name: masked_attention(
                g, partial(build, g), guarded, width
            ),
            "Transpose, Fused attention",
        )
        for name, build in {
            "with a bias": lambda g, x: g.Add(g.weights(3, 7, 9), x),
            "with a guarded mask": lambda g, x: g.Add(x, padding(g, -np.inf)),
            "with a bias that adds an axis": lambda g, x: g.Add(x, g.weights(2, 1, 1, 1, 9)),
            "in windows": in_windows,
        }.items()
        for width in (15, 136)
    },
    "constants": (lambda g: g.Add(conv(g), g.Reshape(g.Exp(g.weights(10)), [1, 10, 1, 1])), "Conv"),
    "not what is read twice": (lambda g: [x := conv(g), g.Relu(x)], "Conv, Fused activation+relu"),
    "not a scale along the width": (lambda g: g.Mul(conv(g, 9), g.weights(9)), "Conv, Mul"),
    "not a channel scale after an activation": (
        lambda g: g.Mul(g.Relu(conv(g)), g.weights(10, 1, 1)),
        "Conv+relu, Mul",
    ),
    "not a constant minus the product": (lambda g: g.Sub(1.0, conv(g)), "Conv, Sub"),
    "quick gelu": (lambda g: g.Mul(x := conv(g), g.Sigmoid(g.Mul(x, 1.702))), "Conv+swish"),
    "not a near miss": (
        lambda g: g.Mul(x := g.input(9), g.Sigmoid(g.Add(x, 0.01))),
        "Add+sigmoid, Mul",
    ),
    "a channel scale past a transpose": (
        lambda g: g.Mul(g.weights(5, 1, 1), dense_channels_first(g)),
        "Fused dense, Transpose",
    ),
    "not a row scale past a transpose": (
        lambda g: g.Mul(dense_channels_first(g), g.weights(5, 1)),
        "Fused dense, Transpose, Mul",
    ),
    "work that is written twice": (
        lambda g: g.Sub(g.Pow(g.Max(x := g.input(9), 0.5), 3.0), g.Sin(g.Max(x, 0.5))),
        "Max, Pow, Sin, Sub",
    ),
    "not work that differs in a constant or an attribute": (
        lambda g: [
            g.Sub(g.Max(x := g.input(5, 5), 0.5), g.Max(x, 0.75)),
            g.Sub(g.Softmax(x, axis=0), g.Softmax(x, axis=1)),
        ],
        "Max, Max, Sub, Softmax, Softmax, Sub",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_fuses(name, tmp_path):
    build, plan = CASES[name]
    g = Graph(tmp_path)
    g.check(build(g))
    assert g.plan() == plan


def test_a_query_whose_keys_all_have_the_lowest_bias_takes_them_evenly(tmp_path):
    g = Graph(tmp_path)
    lowest = float(np.finfo(np.float32).min)
    g.check(masked_attention(g, lambda x: g.Add(x, padding(g, lowest))), IN_FP32)


def joined(g, *parts):
    return g.Concat(*parts, axis=1)


# These change only where tensors lie, so there is nothing to see in the list of nodes.
PLACEMENTS = {
    "joined in place": lambda g: g.conv(joined(g, conv(g, 16), conv(g, 8), conv(g, 5)), 29, 4),
    "joined after an odd part": lambda g: g.conv(joined(g, conv(g, 5), conv(g, 8)), 13, 4),
    "joined and read elsewhere": lambda g: [
        joined(g, x := conv(g, 16), g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4), x),
        g.conv(g.Slice(x, [8], [16], [1]), 8, 3, 3),
        g.Relu(g.Slice(x, [-1], [0], [3], [-2])),
    ],
    "joined again and again": lambda g: [
        joined(
            g, y := joined(g, x := conv(g, 8), g.conv(x, 8, 8, 3)), g.conv(y, 16, 16, 3, group=16)
        ),
        joined(g, g.Relu(x), x),
    ],
    "joined but needed packed": lambda g: [
        joined(g, x := conv(g, 8), conv(g, 8)),
        g.Relu(g.Flatten(g.Transpose(x, perm=[0, 2, 3, 1]))),
    ],
    "joined and an output": lambda g: [x := conv(g, 8), joined(g, x, conv(g, 8))],
    "heads joined and parted": lambda g: [
        g.Reshape(
            g.Transpose(
                x := g.Reshape(g.Slice(g.input(5, 3, 36), [12], [24], [2]), [5, 12, 3]),
                perm=[1, 0, 2],
            ),
            [3, 4, 5, 3],
        ),
        g.Reshape(g.Slice(x, [1, 4], [4, 8]), [3, 2, 2, 3]),
        g.Reshape(g.Slice(x, [2], [6], [1]), [5, 4, 3]),
    ],
}


@pytest.mark.parametrize("name", PLACEMENTS)
def test_places(name, tmp_path):
    g = Graph(tmp_path)
    g.check(PLACEMENTS[name](g))


@pytest.mark.skipif(not is_hopper(), reason="it is Hopper's kernel")
@pytest.mark.parametrize("also_wanted", [False, True])
@pytest.mark.parametrize(("channels", "size", "residual"), [(40, 3, True), (72, 5, False)])
def test_a_separable_pair_stores_nothing_between(channels, size, residual, also_wanted, tmp_path):
    g = Graph(tmp_path)
    x = g.input(4, channels, 203, 157)
    between = g.HardSwish(g.conv(x, channels, channels, size, channels))
    out = g.conv(between, channels, channels if residual else 8)
    out = g.Add(out, x) if residual else g.Relu(out)
    g.check([out, between] if also_wanted else out)
    with tarn.Session(g.path, DEVICE, "fp16") as session:
        session.run(g.feeds)
        account = session.account()
    image_bytes = g.feeds[x].size * 2
    images = (account["peak_bytes"] - account["weight_bytes"]) // image_bytes
    assert images == 1 + residual + also_wanted
