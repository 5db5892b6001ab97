"""Random elementwise work between random changes of layout, which the planner joins into chains."""

import math

import numpy as np
import pytest
from graphs import Graph

SHAPE = (2, 3, 4, 10)


def factors_of(random, count):
    dims = []
    while count > 1 and len(dims) < 4:
        dims.append(int(random.choice([d for d in range(2, count + 1) if count % d == 0][:5])))
        count //= dims[-1]
    return (*dims, count)


def moved(g, random, x, shape):
    axis = int(random.integers(len(shape)))
    before, extent, after = shape[:axis], shape[axis], shape[axis + 1 :]
    choice = random.integers(4)
    if choice == 0:
        order = random.permutation(len(shape)).tolist()
        return g.Transpose(x, perm=order), tuple(shape[i] for i in order)
    if choice == 1:
        shape = factors_of(random, math.prod(shape))
        return g.Reshape(x, list(shape)), shape
    if choice == 2:
        return g.Concat(x, g.Neg(x), axis=axis), (*before, 2 * extent, *after)
    start, step = int(random.integers(extent)), int(random.choice([1, 1, 2, -1]))
    count = len(range(start, extent if step > 0 else -1, step))
    return g.Slice(x, [start], [step * 1000], [axis], [step]), (*before, count, *after)


def computed(g, random, x, shape):
    repeated = [extent if random.random() < 0.6 else 1 for extent in shape]
    choice = random.integers(6)
    if choice == 0:
        return getattr(g, random.choice(["Tanh", "Sin", "Abs", "Sigmoid", "Neg"]))(x)
    if choice == 1:
        return g.Where(g.Greater(g.input(*repeated), 0.0), x, 0.5)
    other = [x, g.weights(*repeated), g.input(*repeated), g.Cos(g.input(*shape))][choice - 2]
    operands = (x, other) if random.random() < 0.5 or other is x else (other, x)
    return getattr(g, random.choice(["Add", "Max"] if other is x else ["Sub", "Mul"]))(*operands)


@pytest.mark.parametrize("seed", range(150))
def test_random_chains(seed, tmp_path):
    g, random = Graph(tmp_path), np.random.default_rng(seed)
    x, shape, outputs = g.input(*SHAPE), SHAPE, []
    for _ in range(10):
        x, shape = moved(g, random, x, shape)
        if random.random() < 0.7:
            x = computed(g, random, x, shape)
        if random.random() < 0.1:
            outputs.append(g.Exp(g.Tanh(x)))
    g.check([*outputs, g.Add(x, 3.0)])
