"""Results that stay on the device are limited by the budget alone."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
from graphs import DEVICE, Graph
from pools import pool_with
from test_command_inputs import echo, tensor

import tarn

MIB = 1 << 20


@pytest.fixture
def copier(tmp_path):
    with tarn.Pipeline(echo(tmp_path, x=tensor("float32", 1)), DEVICE) as pipeline:
        yield lambda x: pipeline.run(x=x, on_device=True)["x_out"]


@pytest.fixture
def negator(tmp_path):
    g = Graph(tmp_path)
    g.save(g.Neg(g.input(1)))
    with tarn.Session(g.path, DEVICE) as session:
        yield lambda x, on_device=True: session.run({"input0": x}, on_device=on_device)["Neg0_0"]


def filled(length, value):
    return np.full(length, value, np.float32)


def figure(name):
    return tarn.pool_stats(DEVICE)[name]


def reserved_addresses():
    return 1024 * int(re.search(r"VmSize:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def test_twenty_thousand_small_results_fit_in_a_small_budget(negator):
    with pool_with(budget=32 * MIB):
        kept = {i: negator(filled(200, i)) for i in range(20_000)}
        assert figure("edge_bytes") == 20_000 * 1024
        assert figure("pinned_bytes") == 20 * MIB
        order = random.Random(0).sample(range(20_000), 20_000)
        for i in order[:10_000]:
            del kept[i]
        for i in order[:10_000]:
            kept[i] = negator(filled(200, i))
        assert figure("pinned_bytes") == 20 * MIB
        for i in order[::20]:
            assert np.array_equal(negator(kept[i], on_device=False), filled(200, i))
        for i in order:
            del kept[i]
        assert figure("edge_bytes") == figure("pinned_bytes") == figure("slack_bytes") == 0


def test_a_full_budget_names_its_holder_and_recovers(copier):
    with pool_with(budget=16 * MIB):
        kept = []
        with pytest.raises(tarn.OverBudgetError, match=r"held by .*pipeline 'echo"):
            kept.extend(copier(filled(16384, i)) for i in range(300))
        assert len(kept) > 190
        assert figure("held_bytes") <= 16 * MIB
        kept.clear()
        assert copier(filled(MIB, 1)).shape == (MIB,)


def test_a_large_result_reserves_addresses_in_proportion(copier, negator):
    x = filled(MIB // 2 + 1, 7)
    copier(x)
    before = reserved_addresses()
    kept = [copier(x) for _ in range(20)]
    assert reserved_addresses() - before < 8192 * MIB  # The driver may reserve ahead.
    assert all(np.array_equal(negator(y, on_device=False), -x) for y in kept)
