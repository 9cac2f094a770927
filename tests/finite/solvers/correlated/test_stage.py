import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import equipoise as eq
from equipoise.core.kernels import kernel
from equipoise.finite.solvers.correlated.proximal.simplex import scratch_for, solve_stage
from equipoise.finite.solvers.layout import lay_out


@kernel
def compiled_stage(layout, state, scratch, cost, slack, policy):
    return solve_stage(layout, state, scratch, cost, slack, policy)


def deviation_rows(payoffs, informed):
    for player, own in enumerate(payoffs):
        told = np.indices(own.shape)[player]
        for action in range(own.shape[player]):
            gain = own.take([action], player) - own
            yield from (gain * (told == t) for t in np.unique(told)) if informed else [gain]


@settings(max_examples=100)
@given(
    st.integers(0, 10**6),
    st.sampled_from([(2, 2), (3, 3), (5, 4), (2, 3, 2), (4,), (1, 3)]),
    st.booleans(),
    st.booleans(),
)
def test_the_simplex_finds_the_optimum_that_highs_does(seed, actions, informed, ties):
    rng, players = np.random.default_rng(seed), len(actions)
    payoffs = rng.normal(size=(players, *actions))
    payoffs = payoffs.round() if ties else payoffs
    flat, cost = payoffs.reshape(players, -1), rng.random(np.prod(actions))
    layout = lay_out(eq.FiniteGame.normal_form(payoffs), informed)
    scratch, policy = scratch_for(layout), np.empty(len(cost))
    scratch.payoffs[:] = flat
    assert compiled_stage(layout, 0, scratch, cost, 0.0, policy)

    gains = np.array([row.ravel() for row in deviation_rows(payoffs, informed)])
    distance = -np.eye(players)
    rows = np.block([[gains, np.zeros((len(gains), players))], [flat, distance], [-flat, distance]])
    total = [np.r_[np.ones(len(cost)), np.zeros(players)]]
    best = linprog(np.r_[cost, np.ones(players)], rows, np.zeros(len(rows)), total, [1])
    assert (gains @ policy).max() <= 1e-10
    assert cost @ policy + np.abs(flat @ policy).sum() == pytest.approx(best.fun, abs=1e-7)
