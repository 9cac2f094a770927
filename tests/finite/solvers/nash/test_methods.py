"""Each method alone, since in the search the next one would hide its failure."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import equipoise as eq
from equipoise.core.progress import Budget
from equipoise.finite import evaluation
from equipoise.finite.solvers.layout import joint_policy, lay_out
from equipoise.finite.solvers.nash import minimax as zero_sum
from equipoise.finite.solvers.nash import newton
from equipoise.finite.solvers.nash.homotopy import Barrier, follow_path
from equipoise.finite.solvers.nash.newton import finish
from equipoise.finite.solvers.nash.selection import Selection
from equipoise.finite.solvers.nash.stage import measured
from equipoise.finite.solvers.tableau import invert
from tests.fixtures import oracle
from tests.fixtures.families import random_game
from tests.fixtures.nash_families import awkward_game

seeds = st.integers(0, 10**6)


def prepared(arrays):
    game = eq.FiniteGame(*arrays)
    return game, lay_out(game)


def gap(arrays, layout, strategies):
    policy = joint_policy(layout, layout.normalised(strategies))
    return oracle.gap(arrays, policy.reshape(arrays.rewards[:, 0].shape))


def random_strategies(layout, seed):
    return layout.normalised(np.random.default_rng(seed).uniform(0.1, 1, layout.slots[-1]))


def path_point(game, layout, seed, barrier):
    path = islice(follow_path(Barrier(game, layout, random_strategies(layout, seed))), 5000)
    return next((np.exp(at[:-1]), values) for at, values in path if at[-1] < np.log(barrier))


@given(seeds, st.integers(1, 9))
def test_inverse_and_sign(seed, size):
    matrix = np.random.default_rng(seed).normal(size=(size, size))
    inverse = matrix.copy()
    assert invert(inverse, size, np.empty(size, np.int64)) == np.linalg.slogdet(matrix).sign
    assert inverse @ matrix == pytest.approx(np.eye(size), abs=1e-8)


@given(seeds, st.integers(1, 9), st.integers(1, 9))
def test_pivoting_solves_bimatrix_games_full_of_ties(seed, rows, columns):
    rng = np.random.default_rng(seed)
    payoffs = rng.integers(3, size=(30, 2, rows, columns))
    payoffs[:15, 1] = 2 - payoffs[:15, 0]  # these seldom have a pure equilibrium
    _, layout = prepared((payoffs, np.zeros((30, rows, columns, 30)), 0))
    selection = Selection(layout, rng, Budget(), random_strategies(layout, seed))
    selection.update(layout.zero_values(), rivals=0)
    assert measured(layout, selection.strategies, selection.earned)[0].error < 1e-11


@given(seeds, st.sampled_from([0, 0.01, 1]))
def test_the_error_limits_the_gap_whatever_the_values(seed, noise):
    arrays = awkward_game(seed, 5, [(3,), (2, 3), (2, 2, 2)])._replace(discount=0.8)
    game, layout = prepared(arrays)
    strategies = random_strategies(layout, seed)
    values = evaluation.values(game, joint_policy(layout, strategies), game.unit_rewards).T.copy()
    values += noise * np.random.default_rng(seed).normal(size=values.shape)
    assert gap(arrays, layout, strategies) <= measured(layout, strategies, values)[0].error + 1e-12


@pytest.mark.parametrize("seed", range(20))
def test_the_path_alone_reaches_an_equilibrium(seed):
    arrays = awkward_game(seed, 6, [(2, 2), (3, 4), (2, 2, 2)])
    game, layout = prepared(arrays)
    assert gap(arrays, layout, path_point(game, layout, seed, 1e-8)[0]) <= 1e-7


@pytest.mark.parametrize("largest_factored", [0, 1000], ids=["iterative", "factored"])
def test_newton_finishes_from_nearby(monkeypatch, largest_factored):
    arrays = random_game(15, (3, 2, 2), 1)
    game, layout = prepared(arrays)
    strategies, values = path_point(game, layout, 0, 1e-8)
    noise = np.random.default_rng(0).normal(1, 1e-3, len(strategies))
    start = layout.normalised(strategies * noise * (strategies > 1e-4))
    assert gap(arrays, layout, start) > 1e-7
    monkeypatch.setattr(newton, "NEWTON", newton.NewtonSettings(largest_factored=largest_factored))
    assert gap(arrays, layout, finish(layout, start, values, Budget()).strategies) < 1e-12


@pytest.mark.parametrize("patience", [0, zero_sum._PATIENCE], ids=["safeguard alone", "newton"])
def test_minimax_converges(monkeypatch, patience):
    monkeypatch.setattr(zero_sum, "_PATIENCE", patience)
    arrays = random_game(20, (3, 3), 0, successors=1, discount=0.99, zero_sum=True)
    game, layout = prepared(arrays)
    selection = Selection(layout, np.random.default_rng(0), Budget())
    points = islice(zero_sum.iterate_minimax(game, layout, selection, Budget()), 2000)
    assert gap(arrays, layout, next(p for p in points if p.error < 1e-10).strategies) < 1e-10
