import functools

import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from benchmarks.oligopoly import Ladder
from equipoise.continuous.control.payoffs import payoffs_for
from equipoise.continuous.control.whole.exchanges import symmetry_of
from equipoise.continuous.control.whole.model import model_of
from equipoise.continuous.game.policies import policy_of
from equipoise.continuous.solvers.whole import whole_rules
from tests.fixtures import continuous_whole as whole

GRID = np.linspace(0, 4, 201)


def first_candidate(game, start=None):
    return policy_of(game, next(whole_rules(payoffs_for(game, eq.Nash()), 1e-4, start, True)))


@pytest.mark.parametrize(
    ("build", "grid", "high"),
    [
        (whole.patent_race, GRID, None),
        (whole.budgeted, np.linspace(0, 0.6, 13), None),
        (lambda: whole.ladder(extra=lambda x, u: -0.6 * (u > 0)), GRID, None),
        (whole.entry_and_exit, np.linspace(0, 1, 11), None),
        (whole.orders, np.arange(9.0), np.array([9.0])),
    ],
    ids=["play ends", "budgets bind", "fixed costs", "entry and exit", "no limit"],
)
@pytest.mark.slow
def test_no_player_gains_by_plain_value_iteration(build, grid, high):
    game = build()
    values, gains = whole.true_gains(game, first_candidate(game), grid, high)
    assert (gains <= 1e-6 * values.max()).all()


def test_a_path_leads_to_the_mixed_war_of_attrition():
    # A firm that stays is paid 2 - 3p now, and 20 from the next step if the other has left.
    np.testing.assert_allclose(first_candidate(whole.attrition())([1, 1]), 20 / 21, rtol=1e-6)


def test_a_horizon_ends_in_the_static_game():
    policy = first_candidate(whole.ladder(horizon=3, discount=1, terminal=lambda x: 2 * x))
    # At the last step a level is worth 2, so 2 * 2 / (1 + 2u)^2 = 1.
    np.testing.assert_allclose(policy([3, 2], 2), 0.5, rtol=1e-6)
    assert policy([3, 2], 0).min() > 0.6


def test_only_like_players_share_a_policy():
    game = whole.ladder(3, 3, extra=lambda x, u: -u * jnp.array([0, 0.3, 0]))
    symmetry = symmetry_of(model_of(payoffs_for(game, eq.Nash())))
    assert symmetry.kinds.tolist() == [0, 1, 0]
    assert symmetry.entries.tolist() == [[0], [-1], [2]]


def test_a_start_keeps_its_branch():
    game, forgetful = (eq.games.learning_by_doing(forgetting=f) for f in (0.0275, 0.04))
    starts = None, first_candidate(forgetful)
    prices = [first_candidate(game, start)([1, 1])[0] for start in starts]
    np.testing.assert_allclose(prices, [5.47, 2.18], atol=0.005)


def test_the_built_in_ladder_agrees_with_pakes_and_mcguire():
    invested = Ladder(2, 8, 2, 0.5).solve()[0]
    policy = first_candidate(eq.games.quality_ladder(levels=8, power=2, decay=0.5))
    states = 1 + np.moveaxis(np.indices((8, 8)), 0, -1)
    np.testing.assert_allclose(policy(states), np.dstack([invested, invested.T]), atol=1e-5)


def test_continuous_noise_is_summed_out():
    def rewards(x, u, noise):  # the shock has the mean 1
        return 4 * jnp.exp(noise - 0.045) * x**2 / (4 + (x**2).sum()) - u

    policy = first_candidate(whole.ladder(rewards=rewards, noise=eq.Normal(0, 0.3)))
    assert whole.true_gains(whole.ladder(), policy, GRID)[1].max() < 1e-8


def test_thresholds_on_the_noise_give_what_a_lottery_gives():
    policy = first_candidate(whole.thresholds(levels=3))
    assert whole.true_gains(whole.ladder(levels=3), policy, GRID)[1].max() < 1e-4


def test_efforts_in_a_contest_with_a_branch_are_exact():
    @functools.cache
    def value(own, other):  # a contest for the stakes s and t is worth s^3 / (s + t)^2
        if 4 in (own, other):
            return 1e6 * (own == 4)
        lost = value(own, other + 1)
        s, t = value(own + 1, other) - lost, value(other + 1, own) - value(other, own + 1)
        return lost + s**3 / (s + t) ** 2

    effort = first_candidate(whole.best_of(4, prize=1e6))([0, 0])
    np.testing.assert_allclose(effort, (value(1, 0) - value(0, 1)) / 4, rtol=1e-6)
