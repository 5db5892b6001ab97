"""What the standard's node tests leave out: integer types, older opsets, larger sizes, inputs that
lie in odd orders or are constant, and faults."""

import numpy as np
import pytest
from graphs import DEVICE, Graph, reference

import tarn


class Scrambled(Graph):
    """Each input lies transposed and reversed, and in fp16 where that is the precision."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.others = []

    def input(self, *shape, **options):
        name = super().input(*shape[::-1], **options)
        if self.feeds[name].dtype == np.float32 and shape:
            self.feeds[name] = self.feeds[name].astype(np.float16).astype(np.float32)
            self.others.append(self.Softmax(name, axis=0))
        if self.opset >= 10 and shape:
            name = self.Slice(name, [-1], [-(2**31)], [0], [-1])
        return self.Transpose(name)

    def check(self, outputs):
        super().check(([outputs] if isinstance(outputs, str) else outputs) + self.others)


class Constant(Graph):
    def input(self, *shape, **options):
        return self.name_of(self.feeds.pop(super().input(*shape, **options)))


def whole(g, *shape, dtype=np.int64, scale=9):
    return g.input(*shape, dtype=dtype, scale=scale)


def truths(g, *shape):
    return g.Greater(g.input(*shape), 0.0)


def byte_image(g, *shape):
    return g.Cast(g.Abs(whole(g, *shape, dtype=np.int32, scale=255)), to=2)


def lstm(g, directions, *extra, batch=3, **attributes):
    weights = [g.weights(directions, *shape) / 2 for shape in ((20, 7), (20, 5), (40,))]
    return g.LSTM(g.input(6, batch, 7), *weights, *extra, outputs=3, hidden_size=5, **attributes)


def resizes(g):
    x = g.input(2, 3, 7, 9)
    return [
        g.Resize(x, "", "", sizes, mode=mode, coordinate_transformation_mode=how)
        for mode in ("nearest", "linear", "cubic")
        for how in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
        for sizes in ([2, 3, 16, 4], [2, 3, 2, 19])
    ]


CASES = {
    "integer arithmetic": lambda g: [
        g.Relu(g.Add(x := whole(g, 4, 5, dtype=np.int32), whole(g, 5, dtype=np.int32))),
        g.Clip(x, np.int32(-2), np.int32(3)),
        g.Sign(x),
        g.Mod(y := whole(g, 30), [-4]),
        g.Mod(y, [4], fmod=1),
        g.Pow(y, [3]),
        g.Pow(g.Abs(y), [2.0]),
        g.Equal(g.Add(y, 2**60), g.Add(g.Abs(y), 2**60)),
    ],
    "integer products": lambda g: g.MatMul(whole(g, 2, 3, 4), whole(g, 4, 5)),
    "integer reductions": lambda g: [
        getattr(g, f"Reduce{name}")(whole(g, 3, 40, 2, dtype=dtype), [axis], keepdims=axis == 1)
        for name in ("Sum", "Max", "Min", "Mean", "L1", "L2")
        for dtype, axis in ((np.int32, 1), (np.int64, 0))
    ],
    "a shape from a product": lambda g: g.Reshape(
        x := g.input(2, 3, 4), g.Concat([-1], g.ReduceProd(g.Shape(x, start=1)), axis=0)
    ),
    "a sum of squares past fp16": lambda g: [
        g.ReduceL2(x := g.input(3, 500, scale=100), [1]),
        g.Softmax(g.Div(x, g.Sqrt(g.ReduceMean(g.Pow(g.Mul(x, 9.0), 2.0), [1])))),
        g.LpNormalization(x),
    ],
    "angles past fp16": lambda g: g.Softmax(
        g.Sin(g.Mul(g.Cast(whole(g, 3, 1, scale=999), to=1), np.linspace(0.1, 1, 80)))
    ),
    "logic": lambda g: [
        g.Xor(a := truths(g, 3, 9), g.Not(b := truths(g, 9))),
        g.Where(g.And(a, b), whole(g, 3, 1), whole(g, 9)),
        g.Where(g.Or(a, b), g.input(3, 9), -1.5),
    ],
    "stray doubles": lambda g: g.Cast(g.Sqrt(g.Cast(g.Abs(g.input(5)), to=11)), to=1),
    "Elu, Softplus and Mish": lambda g: [
        getattr(g, name)(g.input(2, 40, scale=30)) for name in ("Elu", "Softplus", "Mish")
    ],
    "Gather": lambda g: [
        g.Gather(g.weights(90, 12), whole(g, 2, 70, scale=89)),
        g.Gather(whole(g, 3, 9, 2), whole(g, 4, dtype=np.int32), axis=-2),
        g.Gather(g.input(2, 5), np.arange(100) % 5, axis=1),
        g.Gather(g.input(2, 5, 3), [[-2]], axis=1),
    ],
    "GatherElements": lambda g: g.GatherElements(g.input(4, 9, 3), whole(g, 2, 30, 3), axis=1),
    "GatherND": lambda g: [
        g.GatherND(g.input(9, 10, 3), whole(g, 4, 5, 2)),
        g.GatherND(truths(g, 2, 9, 3), whole(g, 2, 5, 1), batch_dims=1),
    ],
    "scatters": lambda g: [
        g.ScatterND(g.input(4, 5, 30), [[0, 1], [3, -1]], g.input(2, 30)),
        g.ScatterElements(whole(g, 3, 40), [[1, 7], [0, -1]], whole(g, 2, 2), axis=1),
    ],
    "TopK": lambda g: [
        *g.TopK(g.input(3, 3000), [700], outputs=2),
        *g.TopK(whole(g, 900, 2), [33], axis=0, largest=0, outputs=2),
        *g.TopK(g.input(2, 5), [5], outputs=2),
    ],
    "TopK by attribute": (lambda g: g.TopK(g.input(2, 50), k=3, outputs=2), 9),
    "ArgMax and ArgMin": lambda g: [
        g.ArgMax(g.input(2, 21, 5, 7), axis=1),
        g.ArgMin(whole(g, 3, 200, dtype=np.int32), axis=1, keepdims=0, select_last_index=1),
    ],
    "Range, CumSum and Trilu": lambda g: [
        g.Add(g.Range(0, g.Gather(g.Shape(x := whole(g, 2, 100)), 1), 1), x),
        g.Range(3.0, -40.0, -0.5),
        g.CumSum(x, 1, reverse=1, exclusive=1),
        g.Trilu(g.input(2, 9, 11), -2, upper=0),
    ],
    "Split into many": lambda g: g.Split(g.input(70, 2), [1] * 70, outputs=70)[::9],
    "Tile": lambda g: [g.Tile(g.input(2, 1, 3, 2, 2), [2, 3, 1, 2, 2]), g.Tile(truths(g, 3), [40])],
    "blocks": lambda g: [
        g.DepthToSpace(g.conv(g.input(2, 3, 4, 5), 3, 18), blocksize=3, mode=mode)
        for mode in ("DCR", "CRD")
    ]
    + [g.conv(g.SpaceToDepth(g.conv(g.input(2, 3, 4, 6), 3, 5), blocksize=2), 20, 3)],
    "Pad": lambda g: [
        g.Pad(g.input(2, 3, 5, 4), [0, 0, 4, 2, 0, 1, 1, 3], mode="reflect"),
        g.Pad(whole(g, 3, 4), [9, 2], "", [-1], mode="edge"),
    ],
    "Pad around": (lambda g: g.Pad(g.input(3, 4), [2, 3, 1, 11], mode="wrap"), 19),
    "Resize": resizes,
    "Resize with antialiasing": lambda g: [
        g.Resize(g.input(1, 2, 30, 41), "", "", [1, 2, 7, 9], mode=mode, antialias=1)
        for mode in ("linear", "cubic")
    ],
    "Resize of other ranks and types": lambda g: [
        g.Resize(g.input(1, 2, 3, 4, 5), "", [1, 1, 2, 1.5, 2.0], mode="linear"),
        g.Resize(g.input(2, 4, 5, 3), "", [1, 2, 2.0, 1], mode="linear"),
        g.Resize(byte_image(g, 2, 3, 7), "", "", [2, 3, 20]),
    ],
    "Resize as TensorFlow has it": (
        lambda g: g.Resize(
            g.input(1, 2, 5, 7),
            np.float32([]),
            [1, 1, 3, 2.0],
            coordinate_transformation_mode="tf_half_pixel_for_nn",
            nearest_mode="floor",
        ),
        11,
    ),
    "Resize in opset 10": (lambda g: g.Resize(g.input(1, 2, 10, 5), [1, 1, 0.7, 2.0]), 10),
    "GridSample": lambda g: [
        g.GridSample(g.input(2, 3, 5, 7), g.input(2, 4, 6, 2, scale=4), **options)
        for options in (
            {"mode": "bicubic"},
            {"mode": "nearest", "padding_mode": "border"},
            {"padding_mode": "reflection"},
            {"padding_mode": "reflection", "align_corners": 1},
        )
    ],
    "Conv with computed weights": lambda g: g.Relu(
        g.Conv(
            g.input(2, 6, 9, 8),
            g.input(4, 3, 3, 2),
            g.input(4),
            group=2,
            strides=[2, 1],
            dilations=[1, 2],
            pads=[2, 0, 1, 3],
        )
    ),
    "Conv in three dimensions": lambda g: g.Conv(
        g.input(2, 3, 5, 6, 7), g.weights(4, 3, 3, 3, 2), auto_pad="SAME_LOWER", strides=[2, 1, 2]
    ),
    "ConvTranspose": lambda g: [
        g.ConvTranspose(
            g.input(2, 4, 5, 6), g.weights(4, 3, 3, 3), g.weights(6), group=2, **options
        )
        for options in (
            {"strides": [2, 2], "auto_pad": "SAME_UPPER"},
            {"strides": [2, 3], "output_shape": [10, 17]},
            {"strides": [2, 1], "pads": [3, 0, 3, 4]},
        )
    ],
    "pools": lambda g: [
        *g.MaxPool(g.Round(g.input(2, 3, 7, 8)), kernel_shape=[3, 2], pads=[1] * 4, outputs=2),
        *g.MaxPool(g.input(2, 2, 5, 4), kernel_shape=[2, 2], storage_order=1, outputs=2),
        g.MaxPool(byte_image(g, 2, 3, 9), kernel_shape=[3], strides=[2]),
        g.AveragePool(g.input(1, 2, 5, 6, 7), kernel_shape=[2, 3, 3], pads=[1] * 6),
    ],
    "norms": lambda g: [
        g.Relu(g.InstanceNormalization(g.conv(g.input(2, 3, 5, 7), 3, 6), *g.weights(2, 6))),
        g.BatchNormalization(g.input(2, 3, 4), *(g.Abs(g.input(3)) for _ in range(4))),
        *g.LayerNormalization(g.input(2, 3, 9), g.weights(3, 9), axis=1, outputs=3),
    ],
    "GroupNormalization": (
        lambda g: g.GroupNormalization(g.input(2, 6, 40, 30), *g.weights(2, 6), num_groups=3),
        21,
    ),
    "LogSoftmax": lambda g: g.LogSoftmax(g.input(2, 3, 2000, scale=20)),
    "LogSoftmax that flattens": (lambda g: g.LogSoftmax(g.input(2, 3, 5)), 11),
    "LSTM": lambda g: lstm(g, 1, direction="reverse", clip=0.8) + lstm(g, 1, input_forget=1),
    "LSTM with everything": lambda g: lstm(
        g,
        2,
        np.int32([6, 2, 2, 5]),
        g.input(2, 4, 5),
        g.input(2, 4, 5),
        g.weights(2, 15),
        batch=4,
        direction="bidirectional",
        activations=["Sigmoid", "Tanh", "Tanh"] * 2,
    ),
    "only an LSTM's last state": lambda g: lstm(g, 2, direction="bidirectional")[2],
}


@pytest.mark.parametrize("kind", [Graph, Scrambled, Constant])
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(name, kind, tmp_path):
    build, opset = CASES[name] if isinstance(CASES[name], tuple) else (CASES[name], 18)
    g = kind(tmp_path, opset)
    g.check(build(g))


def test_each_value_of_a_deciding_input_has_its_own_plan(tmp_path):
    g = Graph(tmp_path)
    x, count = g.input(2, 12), whole(g, 1)
    g.save([g.Reshape(x, g.Concat(g.Mul(count, 2), [-1], axis=0)), g.Add(count, 1)])
    with tarn.Session(g.path, DEVICE) as session:
        for value in (1, 2, 1, 3, 2, 2):
            feeds = {**g.feeds, count: np.int64([value])}
            for got, wanted in zip(
                session.run(feeds).values(), reference(g.path, feeds), strict=True
            ):
                assert np.array_equal(got, wanted)


def test_a_wrong_index_fails_only_its_own_run(tmp_path):
    g = Graph(tmp_path)
    table, ids = g.weights(90, 4), whole(g, 100)
    g.save(g.Gather(table, ids))
    with tarn.Session(g.path, DEVICE) as session:
        for wrong in (90, -91, 2**40):
            with pytest.raises(tarn.BadInputError, match="Gather node .* index is outside"):
                session.run({ids: np.int64([0] * 99 + [wrong])})
            (rows,) = session.run(g.feeds).values()
            assert np.array_equal(rows, table[g.feeds[ids]])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g: g.Gather(g.input(3), [1, 3]), "index 3 is outside an axis of 3"),
        (lambda g: g.GatherND(g.input(3), [[0, 0]]), "indices of 1x2 do not fit 3"),
        (lambda g: g.TopK(g.input(3), [4], outputs=2), "it cannot pick 4 of 3 elements"),
        (lambda g: g.Range(0, g.Size(g.input(3)), 0), "its steps never reach its limit"),
        (lambda g: g.Sqrt(whole(g, 3)), "Sqrt node 'Sqrt0_0': it does not take int64"),
        (lambda g: g.Cast(g.input(3), to=13), "Cast to uint64"),
        (lambda g: g.Pad(g.weights(3), [1, 1], mode="mirror"), "Pad with mode 'mirror'"),
        (lambda g: g.DepthToSpace(g.input(1, 6, 2, 2), blocksize=2), "does not divide into blocks"),
        (lambda g: g.Tile(g.input(3, 3), [2**20, 2**20]), "it would give a dimension of"),
        (lambda g: lstm(g, 1, direction="bidirectional"), "its input 2 must be 2x20x7, not 1x20x7"),
        (lambda g: lstm(g, 1, np.int32([1, 7, 1])), "a sequence of 7 does not fit in 6 steps"),
        (lambda g: lstm(g, 1, activations=["Sin"] * 3), "LSTM with activations 'Sin Sin Sin'"),
    ],
)
def test_faults_name_the_rule(build, message, tmp_path):
    g = Graph(tmp_path)
    g.check_refused(build(g), message)
