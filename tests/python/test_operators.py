"""Each operator against ONNX Runtime. A case is a function of the graph, with an optional opset."""

import numpy as np
import pytest
from graphs import Graph
from onnx import TensorProto, numpy_helper

LAST = np.iinfo(np.int64).max


def image(g, channels=5):
    """As convolutions leave it: channels last, with padding between pixels."""
    return g.conv(g.input(2, 3, 9, 11), 3, channels)


def resized(mode, mapping, rounding="floor"):
    attributes = {"mode": mode, "coordinate_transformation_mode": mapping, "nearest_mode": rounding}
    return lambda g: [
        g.Resize(image(g), "", [1, 1, 2.0, 0.5], **attributes),
        g.Resize(g.input(1, 2, 5, 8), "", "", [1, 2, 12, 1], **attributes),
    ]


UNARY = "Abs Erf Exp Gelu HardSigmoid HardSwish Identity Dropout LeakyRelu Neg Relu Sigmoid Tanh"
CASES = {
    **{
        op: (lambda g, op=op: [getattr(g, op)(x) for x in (g.input(3, 7), image(g))], 20)
        for op in UNARY.split()
    },
    **{
        op: lambda g, op=op: [
            getattr(g, op)(g.input(2, 1, 4), g.Add(g.Abs(g.input(3, 1)), 0.5)),
            getattr(g, op)(image(g), g.weights(5, 1, 1) + 2),
            getattr(g, op)(g.input(6, dtype=np.int64, scale=99), np.int64(7)),
            getattr(g, op)(g.input(), 1.5),
        ]
        for op in ("Add", "Sub", "Mul", "Div", "Max", "Min")
    },
    **{
        op: lambda g, op=op: [
            getattr(g, op)(g.input(3, 4, 5), [0, -1], keepdims=0),
            getattr(g, op)(g.input(3, 4, 5)),
            getattr(g, op)(image(g), [2, 3]),
            getattr(g, op)(image(g), [1]),
        ]
        for op in ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum")
    },
    "Floor": lambda g: g.Floor(
        g.Div(g.Cast(g.input(9, dtype=np.int32, scale=50), to=TensorProto.FLOAT), 4.0)
    ),
    "Sqrt and Pow": lambda g: g.Pow(g.Sqrt(g.Abs(g.input(4, 5))), [1.0, 2, 3, 0.5, 1.5]),
    "Max of three": lambda g: g.Max(g.input(3), g.input(2, 3), g.input(1)),
    "PRelu": lambda g: g.PRelu(image(g), g.weights(5, 1, 1)),
    "Clip": lambda g: [g.Clip(g.input(9), -0.5, 1.0), g.Clip(g.input(9), "", 0.25)],
    "Clip by attributes": (lambda g: g.Clip(g.input(9), min=-0.5), 9),
    "Cast": lambda g: [g.Cast(g.input(9, dtype=np.int32, scale=3), to=to) for to in (1, 6, 7, 9)],
    "Constant": lambda g: [
        g.Mul(g.input(2), g.Constant(value_floats=[1.0, 2.0])),
        g.Constant(value_ints=[3, 4]),
        g.Constant(value=numpy_helper.from_array(g.weights(90))),
    ],
    "BatchNormalization": lambda g: [
        g.batch_norm(g.input(2, 3, 4, 5), 3),
        g.batch_norm(g.input(2, 3), 3),
    ],
    "Conv": lambda g: [
        g.Conv(
            g.input(2, 6, 9, 8),
            g.weights(4, 3, 3, 2),
            group=2,
            strides=[2, 1],
            dilations=[1, 2],
            pads=[0, 1, 2, 0],
        ),
        g.Conv(g.input(1, 3, 8, 7), g.weights(9, 3, 2, 4), auto_pad="SAME_UPPER", strides=[2, 2]),
        g.Conv(g.input(1, 3, 8, 7), g.weights(3, 1, 2, 4), auto_pad="SAME_LOWER", group=3),
        g.Conv(g.input(2, 4, 13), g.weights(5, 4, 3), g.weights(5), pads=[1, 2], strides=[2]),
        g.Conv(g.input(1, 96, 4, 5), g.weights(256, 96, 3, 3) / 9, g.weights(256), pads=[1] * 4),
    ],
    "Conv of a slice": lambda g: [
        g.conv(g.Slice(image(g, 24), [start], [start + 5], [1]), 5, 4, 3) for start in (3, 8)
    ],
    "ConvTranspose": lambda g: [
        g.ConvTranspose(g.input(2, 3, 4, 5), g.weights(3, 9, 2, 3), g.weights(9), strides=[2, 3]),
        g.ConvTranspose(
            g.input(1, 4, 4, 5),
            g.weights(4, 3, 3, 3),
            strides=[2, 2],
            pads=[1, 0, 1, 1],
            output_padding=[1, 0],
            group=2,
        ),
        g.ConvTranspose(
            g.input(1, 4, 4, 5), g.weights(4, 1, 4, 4), strides=[2, 2], pads=[1] * 4, group=4
        ),
        g.ConvTranspose(g.input(1, 2, 6), g.weights(2, 3, 3), dilations=[2]),
        g.ConvTranspose(g.input(1, 2, 6), g.weights(2, 3, 2), strides=[2]),
    ],
    "MatMul": lambda g: [
        g.MatMul(g.input(2, 3, 7), g.weights(7, 5)),
        g.MatMul(g.input(7), g.weights(7, 5)),
        g.MatMul(g.input(2, 1, 3, 4), g.input(5, 4, 2)),
        g.MatMul(g.input(4), g.input(2, 4, 3)),
        g.MatMul(g.Transpose(g.input(4, 3)), g.input(4)),
        g.MatMul(g.weights(2, 3), g.input(3, 2)),
    ],
    "Gemm": lambda g: [
        g.Gemm(g.input(3, 7), g.weights(5, 7), g.weights(5), transB=1, alpha=0.5, beta=2.0),
        g.Gemm(g.input(7, 3), g.input(7, 5), g.input(3, 1), transA=1, alpha=2.0, beta=0.5),
        g.Gemm(g.input(3, 7), g.weights(7, 5), g.weights(3, 5)),
    ],
    "MaxPool": lambda g: [
        g.MaxPool(image(g), kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0], ceil_mode=1),
        g.MaxPool(image(g), kernel_shape=[2, 2], auto_pad="SAME_UPPER"),
        g.MaxPool(g.input(1, 2, 9), kernel_shape=[2], dilations=[3]),
    ],
    "AveragePool": lambda g: [
        g.AveragePool(
            image(g), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, count_include_pad=padded
        )
        for padded in (0, 1)
    ],
    "GlobalAveragePool": lambda g: [
        g.GlobalAveragePool(x)
        for x in (image(g), g.input(2, 3, 5), g.conv(g.input(1, 2, 40, 45), 2, 9))
    ],
    "GlobalMaxPool": lambda g: g.GlobalMaxPool(image(g)),
    "Softmax": lambda g: [g.Softmax(g.input(2, 3, 4), axis=axis) for axis in (0, 1, -1)]
    + [g.Softmax(image(g), axis=1)],
    "Softmax that flattens": (lambda g: g.Softmax(g.input(2, 3, 4)), 11),
    "LayerNormalization": lambda g: [
        g.LayerNormalization(g.input(2, 3, 9), g.weights(9), g.weights(9)),
        g.LayerNormalization(g.input(2, 3, 9), g.weights(3, 9), axis=1, epsilon=0.5),
    ],
    **{
        f"Resize nearest {rounding}": resized("nearest", "asymmetric", rounding)
        for rounding in ("floor", "ceil")
    },
    **{
        f"Resize nearest {rounding}": resized("nearest", "half_pixel", rounding)
        for rounding in ("round_prefer_floor", "round_prefer_ceil")
    },
    **{
        f"Resize linear {mapping}": resized("linear", mapping)
        for mapping in ("half_pixel", "pytorch_half_pixel", "align_corners")
    },
    "Upsample": (lambda g: g.Upsample(image(g), [1, 1, 2.0, 3]), 9),
    "Upsample by attribute": (lambda g: g.Upsample(image(g), scales=[1.0, 1.0, 2.0, 2.0]), 7),
    "Reshape": lambda g: [
        g.Reshape(image(g), shape) for shape in ([0, 0, -1], [-1], [2, 5, 3, 3, 11])
    ],
    "Shape and Gather": lambda g: [
        g.Reshape(
            x := image(g),
            g.Concat(g.Unsqueeze(g.Mul(g.Gather(g.Shape(x), 0), 5), [0]), [-1], axis=0),
        ),
        g.Shape(x, start=1, end=-1),
    ],
    "Gather": lambda g: [
        g.Gather(image(g), [[0, -1], [2, 2]], axis=2),
        g.Gather(g.input(3, 4), 1),
        g.Gather(g.weights(90, 2), np.arange(80)),
    ],
    "Flatten": lambda g: [g.Flatten(image(g), axis=axis) for axis in (0, 1, -1, 4)],
    "Squeeze and Unsqueeze": lambda g: [
        g.Squeeze(g.input(1, 3, 1)),
        g.Unsqueeze(g.Squeeze(g.input(1, 3, 1), [-1]), [0, -1]),
    ],
    "Transpose": lambda g: [
        g.Transpose(image(g), perm=[0, 3, 1, 2]),
        g.Relu(g.Transpose(g.input(2, 3, 4))),
    ],
    "Expand": lambda g: [
        g.Expand(g.input(3, 1), [2, 1, 4]),
        g.conv(g.Expand(g.input(1, 1, 4, 4), [2, 3, 4, 4]), 3, 2),
    ],
    "ConstantOfShape": lambda g: g.Add(
        x := image(g), g.ConstantOfShape(g.Shape(x), value=numpy_helper.from_array(np.float32([3])))
    ),
    "Slice": lambda g: [
        g.Slice(image(g), [1, -1], [LAST, -LAST], [1, 3], [2, -3]),
        g.Relu(g.Slice(g.input(4, 5), [3], [1])),
        g.Softmax(g.Slice(g.input(4, 5), [9], [-9], [0], [-1])),
    ],
    "Slice by attributes": (lambda g: g.Slice(g.input(4, 5), starts=[1], ends=[-1], axes=[1]), 9),
    "Split": lambda g: g.Split(image(g), [2, 3], axis=1, outputs=2)
    + g.Split(g.input(7), num_outputs=3, outputs=3),
    "Concat": lambda g: [
        g.Concat(image(g), image(g, 8), g.input(2, 1, 9, 11), axis=1),
        g.Concat(g.input(2, 2), g.weights(2, 1), axis=-1),
    ],
    "Pad": lambda g: [
        g.Pad(image(g), [0, 1, 2, -1, 0, 0, -2, 3], 0.5),
        g.Pad(g.input(3, dtype=np.int64), [1, 1]),
    ],
    "an input as an output": lambda g: [
        g.Identity(g.input(3, dtype=dtype)) for dtype in (np.float16, np.int32, bool)
    ],
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(name, tmp_path):
    build, opset = CASES[name] if isinstance(CASES[name], tuple) else (CASES[name], 18)
    g = Graph(tmp_path, opset)
    g.check(build(g))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g: g.Add(g.input(2, 3), g.input(4)), "shapes 2x3 and 4 do not broadcast"),
        (
            lambda g: g.conv(g.input(1, 4, 5, 5), 3, 2),
            "its weights take 3 channels, but it is given 4",
        ),
        (
            lambda g: g.MaxPool(g.input(1, 1, 2, 2), kernel_shape=[3, 3]),
            "its 2x2 input is smaller than its window",
        ),
        (lambda g: g.Reshape(g.input(7), [2, -1]), "7 cannot be reshaped to 2x3"),
        (lambda g: g.Expand(g.input(1), [70000, 70000]), "a dimension of 4900000000"),
        (
            lambda g: g.Resize(image(g), "", [1, 1, 2.0, 2], mode="area"),
            "Resize with mode 'area'",
        ),
    ],
)
def test_faults_name_the_rule(build, message, tmp_path):
    g = Graph(tmp_path)
    g.check_refused(build(g), message)
