"""Recurrent layers, Einsum, transforms, random numbers and the like, at sizes and in forms that the
standard's own tests do not reach."""

import numpy as np
import pytest
from graphs import DEVICE, IN_FP32, Graph, outputs_of, pipeline_of

import tarn

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent(g, op, hidden=37, times=6, lengths="", **attributes):
    ways, width = 1 + (attributes.get("direction") == "bidirectional"), GATES[op] * hidden
    weights = g.weights(ways, width, 5) / 2, g.weights(ways, width, hidden) / hidden**0.5
    inputs = g.input(times, 3, 5), *weights, g.weights(ways, 2 * width), lengths
    first = g.input(ways, 3, hidden, scale=1)
    return getattr(g, op)(*inputs, first, hidden_size=hidden, outputs=2, **attributes)


def einsum(g, equation, *shapes):
    return g.Einsum(*(g.input(*shape) for shape in shapes), equation=equation)


def regions(g, **attributes):
    starts = g.random.integers(-3, 14, (30, 2))
    boxes = np.hstack([starts, starts + g.random.integers(0, 16, (30, 2))]).astype(np.float32)
    inputs = (
        g.conv(g.input(2, 3, 9, 11), 3, 70),  # The host takes 64 channels at a time.
        g.given(boxes),
        g.given(g.random.integers(0, 2, 30)),
    )
    return g.RoiAlign(*inputs, output_height=3, output_width=2, spatial_scale=0.5, **attributes)


def scatters(g, reduction):
    places = g.random.integers(-4, 4, (2, 30, 2))
    return [
        g.ScatterElements(
            g.input(3, 4, 9),
            g.given(places),
            g.input(2, 30, 2, scale=1),
            axis=1,
            reduction=reduction,
        ),
        g.ScatterND(
            g.input(4, 4, 9), g.given(places), g.input(2, 30, 9, scale=1), reduction=reduction
        ),
        g.ScatterND(
            g.input(5, dtype=np.int64, scale=9), [[1], [1], [3]], [4, -2, 3], reduction=reduction
        ),
    ]


def unpooled(g):
    x = g.given(g.random.permutation(330).reshape(1, 3, 10, 11) / 1.0)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    return g.MaxUnpool(*g.MaxPool(x, outputs=2, **window), g.Shape(x), **window)


CASES = {
    "rnn": lambda g: [
        *recurrent(g, "RNN", direction="reverse"),
        *recurrent(g, "RNN", direction="bidirectional", activations=["Relu", "Relu"]),
    ],
    "gru": lambda g: [
        *recurrent(g, "GRU", hidden=150, direction="bidirectional"),
        *recurrent(g, "GRU", linear_before_reset=1, clip=1.5),
        *recurrent(g, "GRU", lengths=g.given(np.int32([6, 2, 4])), direction="bidirectional"),
    ],
    "lstm with hard sigmoids": lambda g: recurrent(
        g,
        "LSTM",
        activations=["HardSigmoid", "Tanh", "Tanh"],
        activation_alpha=[0.2],
        activation_beta=[0.5],
    ),
    "einsum": lambda g: [
        einsum(g, "bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 3, 6, 5)),
        einsum(g, "ij,jk,kl", (3, 4), (4, 5), (5, 2)),
        einsum(g, "...ij,...jk->...ki", (2, 1, 3, 4), (1, 5, 4, 2)),
        einsum(g, "iij->j", (4, 4, 3)),
        einsum(g, "i,j->ji", (3,), (4,)),
        einsum(g, "abc,cd->", (2, 3, 4), (4, 2)),
        einsum(g, "ba", (2, 3)),
        g.Einsum(g.input(3, 4, dtype=np.int64, scale=9), np.arange(4), equation="ij,j"),
    ],
    "regions": lambda g: [
        regions(g),
        regions(g, sampling_ratio=2, coordinate_transformation_mode="output_half_pixel"),
        regions(g, mode="max", sampling_ratio=3),
    ],
    "deformable": (
        lambda g: g.DeformConv(
            g.input(2, 4, 7, 8),
            g.weights(6, 2, 3, 2),
            g.given(g.random.integers(-9, 9, (2, 24, 4, 8)) / 4),
            g.weights(6),
            g.input(2, 12, 4, 8),
            group=2,
            offset_group=2,
            strides=[2, 1],
            dilations=[1, 2],
            pads=[1, 1, 1, 1],
        ),
        19,
    ),
    "short-time transforms": lambda g: [
        g.STFT(g.input(2, 300, 1), 16, g.weights(50), 50),
        g.STFT(g.input(1, 100, 2), 7, "", 32, onesided=0),
    ],
    "local norms and pools": lambda g: [
        g.LRN(g.conv(g.input(2, 3, 6, 6), 3, 9), size=5, alpha=0.3, beta=0.6, bias=2.0),
        g.LRN(g.input(1, 5, 4, 3), size=3, alpha=0.03, beta=2.0, bias=-3.0),
        g.LpPool(g.input(1, 3, 9, 8), kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1], p=3),
        g.GlobalLpPool(g.input(2, 3, 9, 8)),
    ],
    "a window larger than its input": lambda g: [
        g.MaxPool(g.input(1, 9, 5, 20), kernel_shape=[7, 7], strides=[7, 7]),
        g.AveragePool(g.input(1, 9, 6, 6), kernel_shape=[7, 7], strides=[2, 2]),
        g.AveragePool(g.input(1, 9, 3), kernel_shape=[4], strides=[4], count_include_pad=1),
    ],
    "unpooling": unpooled,
    "positions": lambda g: [
        g.OneHot(g.input(9, 9, dtype=np.int64, scale=8), 6, [-1.0, 3.0], axis=1),
        g.EyeLike(g.input(20, 9), k=-2, dtype=7),
        g.Hardmax(g.given(g.random.permutation(120).reshape(4, 6, 5) / 1.0), axis=1),
        g.ReverseSequence(g.input(3, 9, 4), g.given([9, 1, 4]), batch_axis=0, time_axis=1),
    ],
    "log of a sum of large powers": lambda g: g.ReduceLogSumExp(g.input(5, 40, scale=900), [1]),
    **{
        f"scatters that {name}": lambda g, name=name: scatters(g, name)
        for name in ("add", "mul", "max", "min")
    },
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(name, tmp_path):
    build, opset = CASES[name] if isinstance(CASES[name], tuple) else (CASES[name], 18)
    g = Graph(tmp_path, opset)
    g.check(build(g))


@pytest.mark.parametrize("length", [10, 11, 400])
def test_transforms_agree_with_numpy(length, tmp_path):
    g = Graph(tmp_path, 20)
    parts, real = g.input(3, length, 2), g.input(length, 3, 1)
    signal, half = g.feeds[parts] @ [1, 1j], g.DFT(real, "", 0, onesided=1)
    outputs = [g.DFT(parts), g.DFT(parts, inverse=1), g.DFT(parts, length + 3), half]
    *got, again = g.run([*outputs, g.DFT(half, length, 0, onesided=1, inverse=1)])
    expected = [np.fft.fft(signal), np.fft.ifft(signal), np.fft.fft(signal, length + 3)]
    for one, wanted in zip(
        got, [*expected, np.fft.rfft(g.feeds[real][..., 0], axis=0)], strict=True
    ):
        np.testing.assert_allclose(one @ [1, 1j], wanted, atol=1e-5 * np.abs(wanted).max())
    np.testing.assert_allclose(again, g.feeds[real], atol=1e-5)


@pytest.mark.parametrize("op", GATES)
def test_a_recurrent_plan_does_not_grow_with_the_length(op, tmp_path):
    sizes = []
    for times in (5, 150_000):
        g = Graph(tmp_path)
        last = recurrent(g, op, hidden=2, times=times)[1]
        g.check(last, IN_FP32)
        with tarn.Session(g.path, DEVICE) as session:
            session.run(g.feeds)
            sizes.append(session.account()["plan_bytes"])
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g: einsum(g, "ij,jk", (2, 3), (4, 2)), "its equation 'ij,jk' does not fit"),
        (lambda g: einsum(g, "ij->iq", (2, 3)), "does not fit its inputs"),
        (lambda g: einsum(g, "ijk", (2, 3)), "does not fit its inputs"),
        (
            lambda g: recurrent(g, "RNN", activations=["Softplus"]),
            "RNN with activations 'Softplus'",
        ),
        (
            lambda g: g.RoiAlign(g.input(1, 1, 4, 4), g.input(1, 4), g.given([1])),
            "an index is outside",
        ),
        (lambda g: g.ReverseSequence(g.input(3, 40), g.given([4] * 40)), "an index is outside"),
        (
            lambda g: g.ScatterND(g.input(3), g.given([[3]]), [1.0], reduction="add"),
            "an index is outside",
        ),
        (lambda g: g.DFT(g.input(1, 4, 1), 20000), "it takes 1 to 16384 points"),
    ],
)
def test_faults_name_the_rule(build, message, tmp_path):
    g = Graph(tmp_path)
    g.check_refused(build(g), message)


# Random numbers


def test_random_numbers_have_their_distributions(tmp_path):
    g = Graph(tmp_path)
    like = g.given(np.full((200, 200), 0.3))
    normal, uniform, other, drawn, classes = g.run(
        [
            g.RandomNormalLike(like, mean=2.0, scale=3.0),
            g.RandomUniform(shape=[200, 200], low=-1.0, high=3.0),
            g.RandomUniformLike(like, low=-1.0, high=3.0),
            g.Bernoulli(like),
            g.Multinomial(g.given(np.log([[0.2, 0.1, 0.7]])), sample_size=40000),
        ]
    )
    assert (normal.mean(), normal.std()) == pytest.approx((2, 3), abs=0.05)
    assert np.mean(np.abs(normal - 2) < 3) == pytest.approx(0.683, abs=0.01)
    assert np.histogram(uniform, 4, (-1, 3))[0] == pytest.approx([10000] * 4, rel=0.04)
    for a, b in [(uniform, other), (uniform[:, 1:], uniform[:, :-1])]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.02
    assert set(drawn.ravel()) == {0, 1} and drawn.mean() == pytest.approx(0.3, abs=0.01)
    assert np.bincount(classes[0]) / 40000 == pytest.approx([0.2, 0.1, 0.7], abs=0.01)


def test_random_numbers_follow_the_seed_and_the_turn_and_repeat(tmp_path):
    g = Graph(tmp_path)

    def inner(_, going):
        return going, g.RandomNormal(shape=[50], seed=1.0)

    turns = g.loop(3, "", [], lambda _, going: (going, g.loop(3, "", [], inner)))
    g.save([turns, *(g.RandomNormalLike(g.input(99), seed=seed) for seed in (1.0, 1.0, 2.0))])
    with tarn.Session(g.path, DEVICE) as session:
        first, second = outputs_of(session, g.feeds), outputs_of(session, g.feeds)
    assert all(map(np.array_equal, first, second))
    assert len(np.unique(first[0].reshape(9, 50), axis=0)) == 9
    assert np.array_equal(first[1], first[2]) and not np.array_equal(first[1], first[3])


# Old models, and a model's edge


def test_opset_6_and_the_operators_that_were_dropped(tmp_path):
    g = Graph(tmp_path, 6)
    name, by_channel = g.input(2, 3, 5, 3), np.float32([1, -2, 3])
    x, column = g.feeds[name], by_channel[:, None, None]
    cases = [
        (g.Add(name, by_channel, broadcast=1, axis=1), x + column),
        (g.Mul(name, by_channel, broadcast=1), x * by_channel),
        (g.Less(name, by_channel, broadcast=1, axis=1), x < column),
        (g.PRelu(name, by_channel), np.where(x < 0, x * column, x)),
        (g.Upsample(name, height_scale=2.0, width_scale=1.0), x.repeat(2, 2)),
        (g.Dropout(name, is_test=1), x),
        (g.Affine(name, alpha=2.0, beta=1.0), 2 * x + 1),
        (g.ImageScaler(name, scale=0.5, bias=by_channel.tolist()), x / 2 + column),
        (g.Crop(name, border=[1, 2, 0, 1]), x[:, :, 2:-1, 1:]),
        (g.Crop(name, border=[0, 1, 0, 0], scale=[3, 2]), x[:, :, 1:4, :2]),
    ]
    for got, (_, expected) in zip(g.run([output for output, _ in cases]), cases, strict=True):
        np.testing.assert_allclose(got, expected, 1e-6, 1e-6)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.uint16, np.float64])
def test_more_types_at_the_edge(dtype, tmp_path):
    g = Graph(tmp_path)
    x = g.input(8, 16, dtype=dtype)
    g.feeds[x] = g.random.integers(-100 * (dtype != np.uint16), 100, (8, 16)).astype(dtype)
    g.check([g.Transpose(x), g.Cast(x, to=1), g.CastLike(g.Abs(g.Cast(x, to=1)), x)])


def test_a_model_has_up_to_1024_inputs_and_outputs(tmp_path):
    g = Graph(tmp_path)
    outputs = [g.Neg(g.input(2)) for _ in range(1024)]
    assert np.array_equal(g.run(outputs), -np.array(list(g.feeds.values())))
    g.check_refused([*outputs, g.Abs("input0")], "more than 1024 inputs or outputs")


def test_a_pipeline_feeds_a_model_of_many_inputs(tmp_path):
    g = Graph(tmp_path)
    outputs = [g.Neg(g.input(2, dtype=np.float64)) for _ in range(100)]
    g.save(outputs)
    with pipeline_of(
        tmp_path,
        inputs={name: {"type": "float64", "shape": [2]} for name in g.feeds},
        models={"m": "model.onnx"},
        steps={"y": {"model": "m", "from": {name: name for name in g.feeds}}},
        outputs={"last": f"y.{outputs[-1]}"},
    ) as pipeline:
        np.testing.assert_allclose(pipeline.run(**g.feeds)["last"], -g.feeds["input99"], 1e-6)
