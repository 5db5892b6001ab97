"""Quantised operators. Those that give integers must give ONNX Runtime's exactly."""

import numpy as np
import onnx
import pytest
from graphs import DEVICE, IN_FP32, RUNTIME, TOLERANCES, Graph
from onnx import helper

import tarn

U8, I8 = np.uint8, np.int8


def integers(g, dtype, *shape):
    """Signed ones keep to 7 bits, where ONNX Runtime's products never saturate."""
    low, high = (0, 256) if dtype == U8 else (-64, 64)
    return g.random.integers(low, high, shape).astype(dtype)


def activation(g, *shape, scale=0.0213, dtype=U8):
    return g.given(integers(g, dtype, *shape)), scale, integers(g, dtype)


def weights(g, *shape, axis=None, dtype=I8):
    count = () if axis is None else (shape[axis],)
    scale = g.random.uniform(0.002, 0.004, count)
    return integers(g, dtype, *shape), scale, np.full(count, 3, dtype)


def there_and_back(g, scale, zero, **attributes):
    quantized = g.QuantizeLinear(g.input(3, 10, 7, scale=9), scale, zero, **attributes)
    return g.DequantizeLinear(quantized, scale, zero, **attributes)


def nibbles(g, code, *shape):
    name = f"nibbles{len(g.constants)}"
    values = g.random.integers(0, 16, shape) - 8 * (code == onnx.TensorProto.INT4)
    g.constants.append(helper.make_tensor(name, code, shape, values.ravel()))
    return name


def dynamic(g, op, x, weight, bias=None, **attributes):
    """As ONNX Runtime's quantize_dynamic writes a product. Its older releases add the bias."""
    quantized, scale, zero = g.DynamicQuantizeLinear(x, outputs=3)
    product = getattr(g, op)(quantized, weight[0], zero, weight[2], **attributes)
    product = product if bias is None else g.Add(product, bias)
    return g.Mul(g.Cast(product, to=1), g.Mul(scale, weight[1]))


def in_blocks(g, bits, depth, zero_points):
    blocks, inputs = -(-depth // 16), [g.input(2, 5, depth)]
    inputs += [integers(g, U8, 6, blocks, 2 * bits), g.random.uniform(0.01, 0.02, 6 * blocks)]
    if zero_points:
        inputs += [integers(g, U8, 6 * -(-blocks * bits // 8)), "", g.weights(6)]
    return g.MatMulNBits(*inputs, K=depth, N=6, bits=bits, block_size=16, **RUNTIME)


def dynamic_lstm(g):
    first, second = integers(g, I8, 2, 6, 20), integers(g, I8, 2, 5, 20)
    parameters = [g.random.uniform(0.005, 0.01, (2, 20)), np.zeros((2, 20), I8)]
    parameters += [[0.01, 0.02], np.zeros(2, I8)]
    inputs = [g.input(4, 1, 6), first, second, g.weights(2, 40), "", "", "", "", *parameters]
    settings = {"hidden_size": 5, "direction": "bidirectional", "outputs": 3}
    return g.DynamicQuantizeLSTM(*inputs, **settings, **RUNTIME)


RESULT = 0.0371, U8(120)
CASES = {
    "by tensor": lambda g: [
        there_and_back(g, 0.031, kind(zero))
        for kind, zero in [(U8, 100), (I8, -3), (np.int16, 5), (np.uint16, 40000)]
    ],
    "by axis": lambda g: there_and_back(g, g.random.uniform(0.02, 0.2, 10), integers(g, I8, 10)),
    "by block": lambda g: there_and_back(
        g, g.random.uniform(0.02, 0.2, (3, 3, 7)), integers(g, U8, 3, 3, 7), axis=-2, block_size=4
    ),
    "four bits": lambda g: [
        there_and_back(g, g.random.uniform(0.5, 1, 7), nibbles(g, code, 7), axis=2)
        for code in (onnx.TensorProto.INT4, onnx.TensorProto.UINT4)
    ],
    "four-bit weights": lambda g: g.MatMul(
        g.input(3, 31),
        g.DequantizeLinear(nibbles(g, 22, 31, 5), g.weights(2, 5), axis=0, block_size=16),
    ),
    "dynamic": lambda g: [
        name
        for x in (g.input(2, 3, 40), g.given(np.zeros(70)), g.given([2.0, 3]))
        for name in g.DynamicQuantizeLinear(x, outputs=3)
    ],
    "convolutions": lambda g: [
        g.QLinearConv(
            *activation(g, 2, 8, 9, 9),
            *weights(g, 16, 8 // group, 3, 3, axis=0),
            *RESULT,
            g.random.integers(-9000, 9000, 16, np.int32),
            pads=[1, 1, 0, 2],
            group=group,
        )
        for group in (1, 8)
    ],
    "matrix products": lambda g: [
        g.QLinearMatMul(*activation(g, 2, 5, 70), *weights(g, 70, 9, axis=1), *RESULT),
        g.QLinearMatMul(*activation(g, 2, 5, 7), *activation(g, 2, 7, 3), *RESULT),
        g.QGemm(
            *activation(g, 5, 70),
            *weights(g, 9, 70, axis=0),
            g.random.integers(-9000, 9000, 9, np.int32),
            *RESULT,
            transB=1,
            alpha=0.5,
            **RUNTIME,
        ),
        g.QGemm(*activation(g, 70, 5), *weights(g, 70, 9), transA=1, **RUNTIME),
    ],
    "integer results past 2^24": lambda g: [
        g.MatMulInteger(g.given(integers(g, U8, 3, 3001) | 1), integers(g, U8, 3001, 4) | 1),
        g.ConvInteger(
            g.given(integers(g, U8, 1, 400, 4, 4)),
            integers(g, U8, 3, 400, 3, 3),
            U8(1),
            pads=[1] * 4,
        ),
    ],
    "a sum that is always a tie": lambda g: g.QLinearAdd(
        *(g.given(integers(g, U8, 300)), 2 / 255, U8(128)),
        *(U8(255), 1 / 255, U8(0)),
        *(2 / 255, U8(1)),
        **RUNTIME,
    ),
    "embeddings": lambda g: g.QEmbedLayerNormalization(
        *(g.given(g.random.integers(0, count, (2, 5), np.int32)) for count in (9, 2)),
        *(integers(g, U8, *shape) for shape in [(9, 8), (6, 8), (2, 8), (8,), (8,)]),
        g.given(np.int32([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]])),
        *(0.01, 0.02, 0.03, 0.04, 0.05),
        *U8([120, 100, 130, 3, 128]),
        outputs=2,
        **RUNTIME,
    ),
    "dynamic products": lambda g: [
        dynamic(g, "MatMulInteger", g.input(2, 5, 70), weights(g, 70, 9, axis=1)),
        dynamic(
            g, "ConvInteger", g.input(1, 4, 9, 9), weights(g, 6, 4, 3, 3, dtype=U8), pads=[1] * 4
        ),
        g.DynamicQuantizeMatMul(
            g.input(5, 70), *weights(g, 70, 9, axis=1), g.weights(9), **RUNTIME
        ),
        g.MatMulIntegerToFloat(
            g.given(integers(g, U8, 5, 70)), integers(g, I8, 70, 9), 0.02, 0.01, U8(7), **RUNTIME
        ),
    ],
    "between conversions": lambda g: [
        g.QLinearAdd(*activation(g, 2, 40), *activation(g, 40, scale=0.0117), *RESULT, **RUNTIME),
        g.QLinearMul(*activation(g, 2, 40), *activation(g, 2, 1), *RESULT, **RUNTIME),
        g.QLinearLeakyRelu(*activation(g, 80, dtype=I8), 0.0371, I8(0), alpha=0.3, **RUNTIME),
        g.QLinearSigmoid(*activation(g, 80), 1 / 256, U8(0), **RUNTIME),
        g.QLinearSoftmax(*activation(g, 9, 8), 1 / 256, U8(0), opset=13, **RUNTIME),
        g.QLinearGlobalAveragePool(*activation(g, 2, 9, 5, 5), *RESULT, **RUNTIME),
        g.QLinearAveragePool(*activation(g, 1, 2, 7, 7), *RESULT, kernel_shape=[3, 3], **RUNTIME),
        g.QLinearConcat(*RESULT, *activation(g, 2, 40), *activation(g, 2, 3), axis=1, **RUNTIME),
        g.QLinearWhere(
            g.given([True, False]), *activation(g, 40, 2), *activation(g, 2), *RESULT, **RUNTIME
        ),
    ],
    "weights in blocks": lambda g: [
        in_blocks(g, *form)
        for form in [(4, 64, False), (4, 40, True), (8, 48, True), (2, 64, False)]
    ],
    "dynamic lstm": dynamic_lstm,
    "a pool of bytes": lambda g: g.MaxPool(
        g.given(integers(g, I8, 1, 2, 9, 9)), kernel_shape=[2, 2]
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(name, tmp_path):
    g = Graph(tmp_path, 21)
    outputs = CASES[name](g)
    g.check(outputs, IN_FP32)


@pytest.mark.parametrize("precision", TOLERANCES)
def test_large_sums_and_small_scales_survive_every_precision(precision, tmp_path):
    g = Graph(tmp_path)
    x = g.given(g.random.integers(0, 256, (4, 2000)) / 2.0**14)
    weight = integers(g, U8, 2000, 24), np.float32(1e-5), U8(0)
    g.check(dynamic(g, "MatMulInteger", x, weight), {precision: TOLERANCES[precision]})


def test_a_rescaled_product_with_an_integer_bias_is_computed_in_floats(tmp_path):
    g = Graph(tmp_path)
    bias = g.random.integers(-9000, 9000, (6, 1, 1), np.int32)
    weight = weights(g, 6, 4, 3, 3, dtype=U8)
    g.check(dynamic(g, "ConvInteger", g.input(1, 4, 9, 9), weight, bias), IN_FP32)
    assert "Integer" not in str(g.inspect()["plan"])


def test_inspection_counts_quantised_weights(tmp_path):
    g = Graph(tmp_path)
    x = g.MatMul(g.input(1, 8), g.DequantizeLinear(integers(g, I8, 8, 32), 0.01))
    packed, scales = integers(g, U8, 6, 2, 8), g.weights(12)
    g.save(g.MatMulNBits(x, packed, scales, K=32, N=6, bits=4, block_size=16, **RUNTIME))
    assert g.inspect()["parameters"] == 8 * 32 + 1 + 32 * 6 + 12


def test_the_accounts_show_what_quantised_weights_really_take(tmp_path):
    g = Graph(tmp_path)
    table = g.Gather(integers(g, I8, 4096, 256), g.given([1, 2]))
    floats = g.DequantizeLinear(integers(g, I8, 256, 1024), 0.01)
    g.save(g.MatMul(g.DequantizeLinear(table, 0.01), floats))
    with tarn.Session(g.path, DEVICE) as session:
        account = session.account()
    # The table stays in bytes, and the product's weights become floats.
    assert account["weight_bytes"] == pytest.approx(4096 * 256 + 4 * 256 * 1024, rel=0.01)
