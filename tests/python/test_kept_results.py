"""What a model computes from shapes alone is kept between runs, in memory that others may take."""

import numpy as np
import pytest
from graphs import DEVICE, Graph, outputs_of, reference
from test_launches import on_a_grid

import tarn
from bench.arrays import relative_error

MIB = 1 << 20


@pytest.fixture
def grid(tmp_path):
    g = Graph(tmp_path)
    g.save(on_a_grid(g))
    return g


def assert_runs_rightly(session, g, *shape):
    feeds = dict.fromkeys(g.feeds, np.random.default_rng(0).random(shape, np.float32) / 100)
    (wanted,) = reference(g.path, feeds)
    for _ in range(4):
        assert relative_error(outputs_of(session, feeds)[0], wanted) < 1e-4


def test_each_shape_keeps_its_own(grid):
    with tarn.Session(grid.path, DEVICE) as session:
        for shape in [(2, 70, 71), (2, 71, 70), (2, 70, 71)]:
            assert_runs_rightly(session, grid, *shape)


def test_results_are_made_again_after_their_memory_has_been_taken(grid):
    budget = tarn.pool_stats(DEVICE)["budget_bytes"]
    with tarn.Session(grid.path, DEVICE) as session:
        assert_runs_rightly(session, grid, 2, 70, 71)
        try:
            tarn.configure_pool(DEVICE, budget=2 * MIB)
            assert tarn.pool_stats(DEVICE)["held_bytes"] <= 2 * MIB
        finally:
            tarn.configure_pool(DEVICE, budget=budget)
        assert_runs_rightly(session, grid, 2, 70, 71)


def test_a_quota_that_fits_the_first_run_fits_them_all(grid):
    shape = (1, 1000, 1000)
    with tarn.Session(grid.path, DEVICE) as session:
        session.run(dict.fromkeys(grid.feeds, np.zeros(shape, np.float32)))
        least = session.account()["peak_bytes"]
        assert_runs_rightly(session, grid, *shape)
        assert session.account()["peak_bytes"] > least
    with tarn.Session(grid.path, DEVICE, quota=least) as session:
        assert_runs_rightly(session, grid, *shape)
        assert session.account()["peak_bytes"] <= least


def test_an_index_that_is_out_of_range_for_the_shape_fails_every_run(tmp_path):
    g = Graph(tmp_path)
    y = on_a_grid(g)
    height = g.Cast(g.Gather(g.Shape(y), 1), to=1)
    places = g.Cast(g.Floor(g.Exp(g.Sqrt(g.Range(0.0, height, 0.01)))), to=7)
    g.save([y, g.Add(g.ReduceSum(g.Sin(g.Gather(g.weights(9), places))), y)])
    with tarn.Session(g.path, DEVICE) as session:
        for _ in range(4):
            with pytest.raises(tarn.BadInputError, match="index"):
                session.run(g.feeds)
