import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import equipoise as eq
from equipoise.continuous.control.payoffs import payoffs_for
from equipoise.continuous.control.whole.exchanges import symmetry_of
from equipoise.continuous.control.whole.model import model_of
from equipoise.continuous.game.policies import policy_of
from tests.fixtures import continuous_whole as whole

SPOT = np.array([9.0, 2, 5])  # a state that is not sorted


@pytest.fixture(scope="module")
def duopoly():
    return eq.solve(whole.ladder(), eq.Nash())


@pytest.fixture(scope="module")
def triopoly():
    """Large enough to be judged in its sorted states."""
    return eq.solve(whole.ladder(3, 11), eq.Nash())


def test_values_are_sums_and_the_verdict_is_an_estimate(duopoly):
    values, gains = whole.true_gains(duopoly.game, duopoly.policy, np.linspace(0, 4, 401))
    np.testing.assert_allclose(duopoly.values, values, rtol=1e-9)
    assert gains.max() < 1e-9
    assert (duopoly.method, duopoly.certificate.kind) == ("Tabular", "estimate")
    assert not duopoly.value_errors.any()


@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_gains_are_those_of_value_iteration(duopoly, seed):
    rule = duopoly.policy.rule
    actions = rule.actions * np.random.default_rng(seed).uniform(0, 3, (len(rule.actions), 1))
    policy = policy_of(duopoly.game, rule._replace(actions=actions))
    verdict = eq.certify(duopoly.game, policy, eq.Nash())
    gains = whole.true_gains(duopoly.game, policy, np.linspace(0, 4, 801))[1]
    assert not verdict.holds
    np.testing.assert_allclose(verdict.gains, gains, rtol=2e-3)


def test_a_narrow_window_far_from_play_is_found(duopoly):
    game = whole.ladder(extra=lambda x, u: 4.0 * (x == 2) * (u > 3.1) * (u < 3.1001))
    verdict = eq.certify(game, duopoly.policy, eq.Nash())
    assert not verdict.holds
    assert 3.1 < verdict.deviation([2, 2])[verdict.player] < 3.1001


def test_a_flaw_of_the_policy_in_one_unsorted_state_is_found(triopoly):
    def flawed(x):
        return triopoly.policy(x) + 3 * (x == SPOT).all() * np.array([0, 0, 1])

    verdict = eq.certify(triopoly.game, flawed, eq.Nash())
    assert not verdict.holds
    assert verdict.worst_state.tolist() == SPOT.tolist()


def test_the_certifier_does_not_trust_the_guess_of_symmetry(triopoly):
    game = whole.ladder(3, 11, extra=lambda x, u: 2 * u * (x == SPOT).all() * jnp.array([0, 1, 0]))
    assert not symmetry_of(model_of(payoffs_for(game, eq.Nash()))).trivial
    verdict = eq.certify(game, triopoly.policy, eq.Nash())
    assert not verdict.holds
    assert verdict.worst_state.tolist() == SPOT.tolist()


def test_a_table_is_saved_with_its_symmetry(triopoly, tmp_path):
    eq.save(triopoly, tmp_path / "ladder.eqp")
    policy = eq.load(tmp_path / "ladder.eqp").policy
    np.testing.assert_array_equal(policy(SPOT), triopoly.policy(SPOT[::-1])[::-1])
    assert len(policy.rule.actions) == 11 * 12 * 13 // 6


def test_real_states_are_declined(fish_war):
    with pytest.raises(eq.InputError, match="all whole"):
        eq.solve(fish_war, eq.Nash(), method=eq.Tabular())
