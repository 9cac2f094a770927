"""Games that move one way are solved a part at a time."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import equipoise as eq
from equipoise.core.progress import Budget
from equipoise.finite.solvers.layout import joint_policy, lay_out
from equipoise.finite.solvers.nash.parts import parts_of
from equipoise.finite.solvers.nash.portfolio import NashPortfolio
from equipoise.finite.solvers.nash.symmetry import symmetry_of
from tests.fixtures.families import random_game


def by_parts(game, symmetric=False):
    layout = lay_out(game)
    portfolio = NashPortfolio(game, layout, 1e-7, np.random.default_rng(0), Budget(60))
    if symmetric:
        portfolio = replace(portfolio, symmetry=symmetry_of(game, layout))
    (point,) = portfolio._by_parts()
    return game.by_state(joint_policy(layout, point.strategies))


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from([0.9, 0.999, (0.5, 0.99), 1.0]))
def test_the_parts_make_an_equilibrium_of_the_whole(seed, discount):
    rng, moves = np.random.default_rng(seed), np.zeros((60, 2, 2, 60))
    for state in range(60):  # levels of three states, each of which leads to itself and the next
        reach = moves[state, ..., state - state % 3 :][..., :6]
        reach[:] = rng.dirichlet(np.ones(reach.shape[-1]), (2, 2))
    order = rng.permutation(60)
    moves = moves[order][..., order] * (0.9 if discount == 1 else 1)
    game = eq.FiniteGame(5 + rng.random((60, 2, 2, 2)), moves, discount)
    assert eq.certify(game, by_parts(game), eq.Nash())


def test_mirror_images_play_alike():
    def step(left, efforts):
        if 0 in left:
            return [10 * (own == 0) for own in left], None
        ahead = [(left[0] - 1, left[1]), (left[0], left[1] - 1), left]
        chances = [0.3 * own for own in efforts]
        return [-0.4 * own for own in efforts], list(
            zip(ahead, [*chances, 1 - sum(chances)], strict=True)
        )

    race = eq.games.from_rule(step, (8, 8), [range(2)] * 2, 0.95, label=str)
    verdict = eq.certify(race, by_parts(race, symmetric=True), eq.Nash())
    near, far = (verdict.values[race.state_index(own)] for own in ("(2, 3)", "(3, 2)"))
    assert verdict.holds and near == pytest.approx(far[::-1]) and near[0] > near[1]


def test_a_game_that_goes_everywhere_has_no_parts():
    assert not parts_of(eq.FiniteGame(*random_game(100, (2, 2), 0)), None)


def test_strategic_experimentation_in_short_steps():
    """Two try an arm that is good with the chance 0.6. Sweeps alone end at a gap of 4e-5."""
    discount, luck, last = np.exp(-0.001), 1 - np.exp(-0.005), 900

    def step(failures, arms):
        if failures < 0:
            return [400 * luck] * 2, -1
        belief = 1 / (1 + 2 / 3 / (1 - luck) ** failures)
        win = belief * (1 - (1 - luck) ** sum(arms))
        onward = {-1: win, min(failures + sum(arms), last): 1 - win}
        return [400 * luck * belief if risky else 1 for risky in arms], onward

    game = eq.games.from_rule(step, 0, [range(2)] * 2, discount, label=str)
    values = (1 - discount) * eq.solve(game, eq.Nash()).start_values
    assert values == pytest.approx([1.464] * 2, abs=0.005)
