"""A constant that several nodes read in the same form is stored once."""

import numpy as np
import onnx
import pytest
from graphs import DEVICE, Graph, outputs_of
from pools import evict_without_copies

import tarn

WIDTH = 128


def dense(g, weights):
    return g.MatMul(g.input(3, WIDTH), weights)


def gemm(g, weights):
    return g.Gemm(g.input(3, WIDTH), weights, g.weights(WIDTH), transB=1, alpha=0.5)


def transposed(g, weights):
    return dense(g, g.Transpose(weights))


def conv(g, weights):
    stride = 1 + len(g.feeds) % 2
    filters = g.Reshape(weights, [WIDTH, WIDTH // 4, 2, 2])
    return g.Conv(g.input(1, WIDTH // 4, 5, 5), filters, g.weights(WIDTH), strides=[stride] * 2)


def gate(g, weights):
    x = g.input(1, WIDTH, 3, 3, scale=0.1)
    filters = g.Reshape(weights, [WIDTH, WIDTH, 1, 1])
    hidden = g.Relu(g.Conv(g.GlobalAveragePool(x), filters, g.weights(WIDTH) / 8))
    return g.Mul(x, g.HardSigmoid(g.Conv(hidden, filters, g.weights(WIDTH))))


def lstm(g, weights):
    gates = g.Reshape(g.Mul(weights, 0.1), [1, 2 * WIDTH, WIDTH // 2])
    return g.LSTM(g.input(2, 1, WIDTH // 2), gates, gates, hidden_size=WIDTH // 2)


def table(g, weights):
    return g.Gather(weights, g.input(3, dtype=np.int64, scale=100))


def weight_bytes(g):
    before = tarn.pool_stats(DEVICE)["weight_bytes"]
    with tarn.Session(g.path, DEVICE):
        return tarn.pool_stats(DEVICE)["weight_bytes"] - before


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("layer", [dense, gemm, transposed, conv, gate, lstm, table])
def test_four_readers_store_it_once(tmp_path, layer, copied):
    sizes = []
    for readers in (1, 4):
        g = Graph(tmp_path)
        matrix = g.weights(WIDTH, WIDTH)
        weights = matrix if copied else g.name_of(matrix)
        g.check([layer(g, weights) for _ in range(readers)])
        sizes.append(weight_bytes(g))
    assert matrix.nbytes <= sizes[0] <= sizes[1] < 1.1 * sizes[0]


def test_readers_that_differ_keep_their_own(tmp_path):
    g = Graph(tmp_path)
    matrix = g.weights(WIDTH, WIDTH)
    nearly = matrix.copy()
    nearly[-1, -1] += 5
    shared = g.name_of(matrix)
    scaled = g.Mul(dense(g, shared), g.weights(WIDTH))
    by_output = g.Gemm(g.input(3, WIDTH), shared, transB=1)
    g.check([dense(g, shared), dense(g, nearly), scaled, by_output, table(g, shared)])


def test_external_data_is_shared_and_built_again(tmp_path):
    g = Graph(tmp_path)
    first, second = (g.name_of(g.weights(WIDTH, 4096)) for _ in range(2))
    g.check([dense(g, weights) for weights in (first, second, first, second)])
    with tarn.Session(g.path, DEVICE) as session:
        expected = outputs_of(session, g.feeds)
    onnx.save(onnx.load(g.path), g.path, save_as_external_data=True)
    assert weight_bytes(g) < 2.1 * WIDTH * 4096 * 4
    with tarn.Session(g.path, DEVICE) as session:
        evict_without_copies()
        assert all(map(np.array_equal, outputs_of(session, g.feeds), expected))
