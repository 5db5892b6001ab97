"""Denormal numbers, and callers whose threads are not in the default floating-point mode."""

import contextlib
import ctypes
import platform

import numpy as np
import pytest
from graphs import DEVICE, Graph, outputs_of

import tarn

TINY = np.float32(2.0**-140)
LIBM = ctypes.CDLL("libm.so.6")
# The last member of glibc's fenv_t is the register that governs SSE and AVX.
Environment = ctypes.c_uint32 * 8
FLUSH_DENORMALS, ROUND_UP, FLAGS = 0x8040, 0x4000, 0x3F
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it knows only x86's modes")


def float_mode():
    environment = Environment()
    LIBM.fegetenv(environment)
    return environment[7] & ~FLAGS


@contextlib.contextmanager
def float_mode_with(bits):
    before = Environment()
    LIBM.fegetenv(before)
    LIBM.fesetenv(Environment(*before[:7], before[7] | bits))
    try:
        yield
    finally:
        LIBM.fesetenv(before)


def given(g, array):
    name = g.input(*array.shape)
    g.feeds[name] = array
    return name


def run(g):
    with tarn.Session(g.path, DEVICE) as session:
        return outputs_of(session, g.feeds)


def test_arithmetic_keeps_denormals(tmp_path):
    g = Graph(tmp_path)
    tiny = np.full((256, 256), TINY)
    x = given(g, tiny)
    g.save([g.Add(x, x), g.Mul(x, 2.0**100), g.Greater(x, 0.0), g.ReduceSum(x, [1])])
    twice, enlarged, is_positive, sums = run(g)
    assert np.array_equal(twice, 2 * tiny)
    assert np.all(enlarged == 2.0**-40)
    assert is_positive.all()
    assert np.all(sums == 256 * TINY)


def test_a_product_of_computed_tensors_keeps_them_on_every_thread(tmp_path):
    g = Graph(tmp_path)
    ones = np.ones((256, 256), np.float32)
    g.save(g.MatMul(given(g, ones * TINY), given(g, ones)))
    assert np.all(run(g)[0] == 256 * TINY)


@on_x86
@pytest.mark.skipif(DEVICE != "cpu", reason="only the CPU is slow on denormals")
def test_layers_with_weights_flush_them_on_every_thread(tmp_path):
    g = Graph(tmp_path)
    x = given(g, np.full((1, 16, 64, 64), TINY))
    dense, depthwise = np.ones((16, 16, 1, 1)), np.ones((16, 1, 3, 3))
    g.save([g.Conv(x, dense), g.Conv(x, depthwise, group=16)])
    assert not any(y.any() for y in run(g))


@on_x86
@pytest.mark.parametrize("bits", [FLUSH_DENORMALS, ROUND_UP])
def test_the_callers_mode_changes_nothing_and_is_kept(tmp_path, bits):
    g = Graph(tmp_path)
    x = g.input(2, 16, 40, 40)
    folded = g.Mul(np.full(40, TINY), 3.0)
    g.save([g.batch_norm(g.conv(x, 16, 16, 3), 16), g.Add(g.Mul(x, float(TINY)), folded)])
    expected = [y.tobytes() for y in run(g)]
    with float_mode_with(bits):
        mode = float_mode()
        got = run(g)
        assert mode & bits == bits
        assert float_mode() == mode
    assert [y.tobytes() for y in got] == expected
