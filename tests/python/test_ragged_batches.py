"""Items of several widths, which run as one ragged batch, against each of them alone."""

import numpy as np
import pytest
from graphs import DEVICE, TOLERANCES, Graph, reference
from test_random_networks import Network

import tarn
from bench.arrays import relative_error

HEIGHT = 13
# More widths than one ragged batch takes.
WIDTHS = [9, 70, 9, 33, 17, 70, 131, 21, 9, 48, 10, 11, 29, 12, 16, 64, 65, 14, 40]
RUNS = 2
PRECISION = "fp32" if DEVICE == "cpu" else "fp16"
CONFIG = f"""version: 1
inputs: {{page: image, regions: boxes}}
models: {{net: {{path: model.onnx, precision: {PRECISION}}}}}
steps:
  strip: {{op: crop, from: {{image: page, region: regions.quad}}}}
  strip_in: {{op: to_tensor, from: strip, height: {HEIGHT}, min_width: {min(WIDTHS)}}}
  features: {{model: net, from: strip_in}}
outputs:
  strips: {{fields: {{x: strip_in, y: features}}}}
"""


def runs_in_checking(g, output, folder):
    """How many times the model ran."""
    g.save(output)
    (folder / "strips.yaml").write_text(CONFIG)
    page = g.random.integers(0, 256, (HEIGHT + len(WIDTHS), max(WIDTHS), 3), np.uint8)
    regions = [[0, top, width, top + HEIGHT] for top, width in enumerate(WIDTHS)]
    with tarn.Pipeline(folder / "strips.yaml", DEVICE) as pipeline:
        before = pipeline.accounts()["models"]["net"]["runs"]
        strips = pipeline.run(page=page, regions=regions)["strips"]
        runs = pipeline.accounts()["models"]["net"]["runs"] - before
        # The first width, at the same batch but in other company.
        fewer = pipeline.run(page=page, regions=regions[:4] + regions[8:9])["strips"]
    assert fewer[0]["y"] == strips[0]["y"]
    for strip, width in zip(strips, WIDTHS, strict=True):
        x = np.array(strip["x"], np.float32)
        assert x.shape == (1, 3, HEIGHT, width)
        (wanted,) = reference(g.path, {"input0": x})
        assert relative_error(np.array(strip["y"], np.float32), wanted) <= TOLERANCES[PRECISION]
    return runs


@pytest.mark.parametrize("seed", range(12 if DEVICE == "cpu" else 40))
def test_random_networks(seed, tmp_path):
    """Not every network suits ragged batches, so it goes on until it has checked one that does."""
    for turn in range(10):
        g = Graph(tmp_path)
        network = Network(g, seed + 1000 * turn, (1, 3, HEIGHT, min(WIDTHS)))
        features = network.build()
        if runs_in_checking(g, network.convolved(features, network.channels, 3), tmp_path) == RUNS:
            return
    pytest.fail("none of ten networks ran in ragged batches")


def test_a_recognizer_runs_its_widths_together(tmp_path):
    g = Graph(tmp_path)
    network = Network(g, 0, (1, 3, HEIGHT, min(WIDTHS)))
    network.x, network.channels = g.Relu(g.conv(network.x, 3, 72, 3)), 72
    network.x = g.HardSwish(g.conv(network.x, 72, 72, 5, 72))
    x = g.conv(network.gated(), 72, 24)  # Only the wider ones need a launch for the gate's sums.
    x = g.Transpose(g.Squeeze(g.AveragePool(x, kernel_shape=[HEIGHT, 2]), [2]), perm=[0, 2, 1])
    normal = g.LayerNormalization(x, g.weights(24), g.weights(24))
    q, k, v = (g.Reshape(g.MatMul(normal, g.weights(24, 24) / 4), [0, 0, 3, 8]) for _ in range(3))
    q, v = (g.Transpose(part, perm=[0, 2, 1, 3]) for part in (q, v))
    mixed = g.MatMul(g.Softmax(g.MatMul(q, g.Transpose(k, perm=[0, 2, 3, 1]))), v)
    x = g.Add(x, g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, 24]))
    assert runs_in_checking(g, g.Softmax(g.MatMul(x, g.weights(24, 37) / 4)), tmp_path) == RUNS


def test_a_recurrent_network_runs_once_for_each_width(tmp_path):
    g = Graph(tmp_path)
    columns = g.Transpose(g.ReduceMean(g.input(1, 3, HEIGHT, 9), [2], keepdims=0), perm=[2, 0, 1])
    states = g.LSTM(columns, g.weights(1, 20, 3), g.weights(1, 20, 5), hidden_size=5)
    output = g.Transpose(g.Squeeze(states, [1]), perm=[1, 0, 2])
    assert runs_in_checking(g, output, tmp_path) == len(set(WIDTHS))
