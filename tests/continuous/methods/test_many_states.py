import numpy as np
import pytest

import equipoise as eq
from equipoise.continuous.control.payoffs import payoffs_for
from equipoise.continuous.game.policies import policy_of
from equipoise.continuous.saving import decode_policy, encode_policy
from equipoise.continuous.solvers.fitted import fitted_rules
from equipoise.continuous.solvers.path_library import library_rules
from tests.fixtures import continuous_families as families
from tests.fixtures import continuous_large as large
from tests.fixtures import continuous_timed as timed


def fitted(game, tolerance=1e-4):
    rules = fitted_rules(payoffs_for(game, eq.Nash()), tolerance, 0, None, last=True)
    return policy_of(game, next(rules))


def across(game):
    return game.region.at(np.random.default_rng(0).random((200, game.states.size)))


@pytest.mark.slow
def test_a_fish_war_with_four_stocks_meets_its_closed_form_and_is_saved():
    known = families.fish_war(3, stocks=4)
    policy, x = fitted(known.game), across(known.game)
    assert policy(x) == pytest.approx(np.array([known.policy(0)(own) for own in x]), rel=0.01)
    assert policy.actions(x[:0]).shape == (0, 8)
    assert decode_policy(*encode_policy(policy))(x) == pytest.approx(policy(x), rel=1e-12)


def test_each_step_of_a_horizon_gets_its_own_rule():
    known = timed.regulator(5, size=4)
    policy, x = fitted(known.game), across(known.game)
    for t in range(5):
        exact = np.array([known.nash(own, t) for own in x])
        assert policy(x, t) == pytest.approx(exact, abs=0.01)


@pytest.mark.slow
def test_a_hopeless_rule_is_offered_only_where_no_method_follows():
    game = eq.games.network_flow(users=4, relays=4, paths=4, top_gain=2)
    payoffs = payoffs_for(game, eq.PotentialOptimum())
    assert not list(fitted_rules(payoffs, 1e-4, 0, None, last=False))
    with pytest.raises(eq.NotCertified) as refusal:
        eq.solve(game, eq.PotentialOptimum(), method=eq.Fitted())
    assert refusal.value.solution.method == "Fitted"


@pytest.mark.slow
def test_seasons_and_a_chance_of_ending_are_weighed():
    known = timed.fish_war([0.3, 0.8], 0.9, survival=0.9)
    policy = fitted(known.game, tolerance=1e-2)
    for t in range(2):
        assert policy([0.5], t) == pytest.approx(np.array(known.nash(np.array([0.5]), t)), rel=0.02)


@pytest.mark.slow
def test_paths_hold_an_unstable_system_whose_inputs_saturate():
    game, drift, push = large.saturated_regulator()
    policy = policy_of(game, next(library_rules(payoffs_for(game, eq.Nash()), 0)))
    policy = decode_policy(*encode_policy(policy))
    x, costs = np.vstack([game.initial, across(game)]), 0
    for t in range(150):
        u = policy(x)
        x = x @ drift.T + u @ push.T
        costs += game.discount**t * ((x**2).sum(axis=1) + (u**2).sum(axis=1))
    assert costs[0] == pytest.approx(large.least_cost(game, drift, push), rel=1e-4)
    assert costs.max() < 1.3 * costs[0]


@pytest.mark.parametrize(
    ("method", "players", "cause"),
    [
        (eq.Fitted(), 1, "miss a step"),
        (eq.PathLibrary(), 1, "or step"),
        (eq.PathLibrary(), 2, "one player"),
    ],
)
def test_what_derivatives_would_miss_is_declined(method, players, cause):
    game = families.game_of(lambda x, u, w: u - 0.5 * (u > 0), players=players)
    with pytest.raises(eq.InputError, match=cause):
        eq.solve(game, eq.Nash(), method=method)
