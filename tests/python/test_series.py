"""Neighbouring layers run as one launch in fp16, and agree with ONNX Runtime running them apart."""

import pytest
from graphs import DEVICE, Graph, is_hopper
from test_launches import launches

import tarn

JOINS = DEVICE != "cpu"


def layers_launched(g):
    layers = ("Conv", "Fused dense", "Fused gate")
    return [name for name in launches(g, "fp16").split(", ") if name in layers]


def gated(g, x, channels):
    hidden = g.Relu(g.conv(g.GlobalAveragePool(x), channels, 7))
    return g.Mul(x, g.HardSigmoid(g.conv(hidden, 7, channels)))


ACTIVATIONS = {
    "relu6": lambda g, x: g.Clip(x, 0.0, 6.0),
    "hard swish": lambda g, x: g.HardSwish(x),
    "swish": lambda g, x: g.Mul(x, g.Sigmoid(x)),
}


@pytest.mark.parametrize("has_gate", [False, True])
@pytest.mark.parametrize(
    ("activation", "size", "stride"), [("relu6", 3, 1), ("hard swish", 5, 2), ("swish", 5, 1)]
)
def test_a_mobile_block_is_one_launch(activation, size, stride, has_gate, tmp_path):
    g, activate = Graph(tmp_path), ACTIVATIONS[activation]
    x = g.input(3, 11, 5, 9)
    wide = activate(g, g.conv(x, 11, 27))
    wide = activate(g, g.conv(wide, 27, 27, size, 27, strides=[stride] * 2))
    out = g.conv(gated(g, wide, 27) if has_gate else wide, 27, 11)
    g.check(g.Add(out, x) if stride == 1 else out)
    assert len(layers_launched(g)) == (1 if JOINS else 3 + has_gate)


@pytest.mark.parametrize("gated_input", [0, 1])
def test_a_resize_applies_the_gate_before_it(gated_input, tmp_path):
    def peak_bytes(name, gate):
        (tmp_path / name).mkdir()
        g = Graph(tmp_path / name)
        x = g.conv(g.input(2, 3, 149, 151), 3, 45)
        parts = [x, x]
        parts[gated_input] = gate(g, x)
        resized = g.Resize(parts[0], "", "", [2, 45, 149, 150], mode="nearest")
        if gated_input:
            resized = g.Resize(g.input(2, 45, 5, 7), "", "", [2, 45, 149, 151], mode="linear")
            resized = g.Add(resized, parts[1])
        g.check([resized, x])
        with tarn.Session(g.path, DEVICE, name=name) as session:
            session.run(g.feeds)
            return session.account()["peak_bytes"]

    image_bytes = 2 * 45 * 149 * 151 * 4
    with_gate = peak_bytes("gated", lambda g, x: gated(g, x, 45))
    assert with_gate < peak_bytes("plain", lambda _, x: x) + image_bytes / 2


def test_a_series_stops_at_an_image_that_something_else_reads(tmp_path):
    g = Graph(tmp_path)
    wide = g.Relu(g.conv(g.Relu(g.conv(g.input(2, 9, 7, 5), 9, 45)), 45, 45, 3, 45))
    g.check([g.conv(wide, 45, 10), wide])
    assert len(layers_launched(g)) == (2 if JOINS else 3)


@pytest.mark.parametrize("is_hidden_wanted", [False, True])
def test_a_feed_forward_pair_is_one_launch_on_hopper(is_hidden_wanted, tmp_path):
    g = Graph(tmp_path, 20)
    x = g.input(2, 77, 40)
    hidden = g.Gelu(g.Add(g.MatMul(x, g.weights(40, 104) / 4), g.weights(104)))
    out = g.Add(g.MatMul(hidden, g.weights(104, 40) / 8), x)
    g.check([out, hidden] if is_hidden_wanted else out)
    assert len(layers_launched(g)) == (1 if is_hopper() and not is_hidden_wanted else 2)
