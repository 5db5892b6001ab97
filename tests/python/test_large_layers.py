"""Layers of the sizes at which a GPU takes other kernels than it does for small ones."""

import pytest
from graphs import Graph


@pytest.mark.parametrize(("channels", "outputs"), [(24, 1), (5, 8), (50, 3)])
@pytest.mark.parametrize("residual", [False, True])
def test_a_pointwise_convolution_to_a_few_outputs(channels, outputs, residual, tmp_path):
    g = Graph(tmp_path)
    y = g.conv(g.input(3, channels, 201, 157), channels, outputs)
    g.check(g.Sigmoid(g.Add(y, g.input(3, outputs, 201, 157)) if residual else y))


@pytest.mark.parametrize("rows", [3, 1501])
def test_deep_and_wide_products(rows, tmp_path):
    """Cards other than Hopper give the larger to a library, from the same packed weights."""
    g = Graph(tmp_path)
    x = g.input(rows, 776)
    hidden = g.Relu(g.Gemm(x, g.weights(776, 520) / 16, g.weights(520)))
    g.check(g.Add(x, g.Gemm(g.Concat(hidden, x, axis=1), g.weights(1296, 776) / 32)))


@pytest.mark.parametrize("side", [5, 47])
def test_a_deep_and_wide_convolution(side, tmp_path):
    g = Graph(tmp_path)
    residual = g.input(1, 264, side, side)
    g.check(g.Relu(g.Add(g.conv(g.input(1, 104, side, side), 104, 264, 3), residual)))


@pytest.mark.parametrize("length", [67, 256, 1001])
def test_long_rows_of_an_output_that_are_not_aligned(length, tmp_path):
    g = Graph(tmp_path)
    product = g.MatMul(g.input(3, 5, 16), g.weights(16, length + 2))
    g.check([product, g.Slice(product, [-2], [0], [2], [-1])])
