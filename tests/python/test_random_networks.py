"""Seeded networks of random blocks and sizes, which reach kernels and tiles that no case names."""

import math
import random

import pytest
from graphs import DEVICE, Graph

# A GPU chooses its kernels by size, so it gets more and larger networks.
SEEDS, ELEMENTS = (60, 100_000) if DEVICE == "cpu" else (200, 1_500_000)
CHANNELS = [1, 3, 4, 5, 8, 12, 16, 24, 30, 32, 40, 64, 72, 96, 100, 128, 200, 256, 320]


class Network:
    def __init__(self, g, seed, shape=None):
        self.g, self.chance = g, random.Random(seed)
        self.channels = self.chance.choice(CHANNELS[:14])
        batch = self.chance.choice([1, 1, 2, 3, 9])
        side = math.isqrt(ELEMENTS // batch // max(self.channels, 32))
        self.extent = [self.chance.randint(1, side), self.chance.randint(1, 2 * side)]
        if shape:
            batch, self.channels, *self.extent = shape
        self.x = g.input(batch, self.channels, *self.extent)

    def convolved(self, x, inputs, outputs, size=(1, 1), group=1, **attributes):
        gain = math.sqrt(3 * group / inputs / math.prod(size))
        weights = self.g.weights(outputs, inputs // group, *size) * gain
        return self.g.Conv(x, weights, self.g.weights(outputs) / 4, group=group, **attributes)

    def activated(self, x):
        op = self.chance.choice(["Identity", "Relu", "HardSwish", "LeakyRelu", "Tanh", "Swish"])
        return self.g.Mul(x, self.g.Sigmoid(x)) if op == "Swish" else getattr(self.g, op)(x)

    def window(self, sizes, dilation=1):
        size = [self.chance.choice(sizes)] * 2
        if self.chance.random() < 0.2:
            size[1] = self.chance.choice(sizes)
        strides = self.chance.choice([[1, 1]] * 4 + [[2, 2], [2, 2], [2, 1], [1, 2], [3, 3]])
        pads = [0] * 4
        for axis, extent in enumerate(self.extent):
            reach = (size[axis] - 1) * dilation + 1
            usual = extent < reach or self.chance.random() < 0.7
            pads[axis::2] = [reach // 2] * 2 if usual else [0, self.chance.randint(0, reach // 2)]
            self.extent[axis] = (extent + sum(pads[axis::2]) - reach) // strides[axis] + 1
        return size, {"strides": strides, "pads": pads}

    def dense(self):
        dilation = self.chance.choice([1, 1, 1, 2])
        size, window = self.window([1, 1, 2, 3, 3, 5] + [7] * (self.channels < 9), dilation)
        inputs, self.channels = self.channels, self.chance.choice(CHANNELS)
        return self.activated(
            self.convolved(self.x, inputs, self.channels, size, dilations=[dilation] * 2, **window)
        )

    def depthwise(self):
        size, window = self.window([3, 3, 5, 5, 7])
        return self.activated(
            self.convolved(self.x, *[self.channels] * 2, size, self.channels, **window)
        )

    def residual(self):
        hidden = self.chance.choice(CHANNELS)
        y = self.activated(self.convolved(self.x, self.channels, hidden))
        y = self.convolved(y, hidden, self.channels, (3, 3), pads=[1] * 4)
        return self.activated(self.g.Add(y, self.x))

    def gated(self):
        hidden = max(self.channels // 4, 1)
        y = self.g.Relu(self.convolved(self.g.GlobalAveragePool(self.x), self.channels, hidden))
        return self.g.Mul(self.x, self.g.HardSigmoid(self.convolved(y, hidden, self.channels)))

    def joined(self):
        inputs, added = self.channels, self.chance.choice(CHANNELS[:12])
        self.channels += added
        parts = [self.x, self.activated(self.convolved(self.x, inputs, added))]
        return self.g.Concat(*self.chance.sample(parts, 2), axis=1)

    def pooled(self):
        size, window = self.window([2, 3])
        op = self.chance.choice(["MaxPool", "AveragePool"])
        return getattr(self.g, op)(self.x, kernel_shape=size, **window)

    def pyramid(self):
        coarse = self.convolved(self.x, *[self.channels] * 2, strides=[2, 2])
        sizes = self.g.Shape(self.x)
        mode = self.chance.choice(["nearest", "linear"])
        grown = self.g.Resize(
            coarse, "", "", sizes, mode=mode, coordinate_transformation_mode="asymmetric"
        )
        return self.g.Add(self.x, grown)

    def build(self):
        blocks = [self.dense] * 3 + [self.depthwise] * 2
        blocks += [self.residual, self.gated, self.joined, self.pooled, self.pyramid]
        self.x = self.dense()
        for _ in range(3):
            self.x = self.chance.choice(blocks)()
        return self.x


@pytest.mark.parametrize("seed", range(SEEDS))
def test_agrees_with_onnx_runtime(seed, tmp_path):
    g = Graph(tmp_path)
    g.check(Network(g, seed).build())
