import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from tests.fixtures import continuous_families as families

SHARE = 0.55 / 1.55  # each player's catch in the fish war's equilibrium


@pytest.mark.parametrize("seed", [0, 1, 9, 13, 14, 16])
def test_planted_deviations_are_found_on_both_sides_of_the_tolerance(seed):
    known = families.member(seed)
    exact = eq.certify(known.game, known.policy(0), eq.Nash())
    assert exact.holds and "whole region" in exact.covers
    for gap, sign in ((1.1e-4, 1), (0.9e-4, -1)):
        error = families.planted(known, gap, exact.spreads, sign)
        certificate = eq.certify(known.game, known.policy(error), eq.Nash())
        assert certificate.holds == (gap < 1e-4)
        assert certificate.gains.max() == pytest.approx(known.gains(error).max(), rel=0.01)


def test_the_gradient_search_finds_a_deviation_just_past_the_tolerance():
    known = families.fish_war(19, stocks=4)
    spreads = (
        np.ptp(np.log([0.1, 1]))
        * np.ones(2)
        * float(known.game.rewards(0, np.r_[np.e, np.ones(7)], 0)[0])
    )
    error = families.planted(known, 1e-4, spreads)
    truth = known.gains(error).max() * (1 - known.game.discount)
    certificate = eq.certify(known.game, known.policy(error), eq.Nash(), tolerance=1e-9)
    assert "gradient" in certificate.search
    assert certificate.gap == pytest.approx(
        truth / certificate.spreads[certificate.player], rel=0.1
    )


def test_the_deviation_earns_the_gain_and_the_gap_is_scaled_by_the_spread(fish_war):
    def policy(x):
        return jnp.array([0.2, SHARE]) * x

    certificate = eq.certify(fish_war, policy, eq.Nash())
    held, deviated = (
        eq.simulate(fish_war, played, steps=200, runs=1).returns[0, certificate.player]
        for played in (policy, certificate.deviation)
    )
    assert deviated - held == pytest.approx(certificate.gain, rel=1e-3)
    assert certificate.gap == pytest.approx(0.1 * (certificate.gains / certificate.spreads).max())


@pytest.mark.parametrize("push", [0.0, 5.0])
def test_play_that_runs_away_does_not_stretch_its_own_yardstick(regulator, push):
    game = regulator(dynamics=lambda x, u, w: 1.15 * x + 0.1 * jnp.sin(x) + u.sum(), discount=0.95)
    certificate = eq.certify(game, lambda x: jnp.full(2, push), eq.Nash())
    assert not certificate.holds
    assert certificate.spreads.max() < 1e5


@pytest.mark.parametrize("seed", [0, 9])
def test_no_wild_policy_is_certified(seed):
    game = families.member(seed).game
    for policy in families.wild_policies(game):
        assert not eq.certify(game, policy, eq.Nash()).holds


def test_a_grid_that_misses_the_values_certifies_nothing(regulator):
    game = regulator(dynamics=lambda x, u, w: 1.2 * x + 0.1 * jnp.sin(x) + u.sum(), initial=[0.5])

    def policy(x):  # it rests far from 0, and gives up beyond the region
        return jnp.tile(jnp.where(abs(x) < 0.9, 0.2 - 0.35 * x, 3 * x), 2)

    assert not eq.certify(game, policy, eq.Nash()).holds


def test_doing_nothing_is_refused_where_the_gradient_is_infinite():
    game = eq.games.network_flow(relays=4)
    certificate = eq.certify(game, lambda x: jnp.zeros(8), eq.Nash())
    assert "gradient" in certificate.search
    # A flow f earns 0.9 sqrt(f) and drains charge worth 0.5625 f: at best 0.36 a step, or 3.6.
    assert not certificate.holds and certificate.gain == pytest.approx(3.6, rel=0.03)


def test_a_reward_of_minus_infinity_is_refused():
    game = families.fish_war(3, stocks=4).game
    certificate = eq.certify(game, lambda x: jnp.zeros(8), eq.Nash())
    assert not certificate.holds and "not finite" in certificate.defect


def test_a_flaw_between_the_nodes_is_found_where_play_rests(fish_war):
    rest = 1 - 2 * SHARE

    def policy(x):
        return jnp.array([SHARE * jnp.where(abs(x[0] - rest) < 1e-5, 0.5, 1), SHARE]) * x

    assert not eq.certify(fish_war, policy, eq.Nash()).holds


def test_a_flaw_that_play_never_meets_is_no_equilibrium_of_the_region(fish_war):
    def policy(x):
        return jnp.array([SHARE * (1 - 0.8 * jnp.exp(-(((x[0] - 0.1) / 0.02) ** 2))), SHARE]) * x

    certificate = eq.certify(fish_war, policy, eq.Nash())
    assert certificate.gap < certificate.tolerance and not certificate.holds
    assert certificate.worst_gain > 0.5
    assert certificate.worst_state == pytest.approx([0.1], abs=0.01)


def test_a_local_maximum_does_not_pass(regulator):
    game = regulator(
        rewards=lambda x, u, w: x[0] + jnp.maximum(-(u**2), 0.05 - 20 * (u - 0.8) ** 2),
        dynamics=lambda x, u, w: 0.5 * x,
        actions=[eq.Box(-1, 1)] * 2,
    )
    assert eq.certify(game, lambda x: jnp.zeros(2), eq.Nash()).gain == pytest.approx(0.5, rel=1e-3)


def test_a_deviator_is_held_to_the_shared_constraint(regulator):
    game = regulator(
        rewards=lambda x, u, w: u + x[0],
        dynamics=lambda x, u, w: 0.5 * x,
        constraints=lambda x, u: u @ u - 1,
        actions=[eq.Box(0, 2)] * 2,
    )
    assert eq.certify(game, lambda x: jnp.array([0.6, 0.8]), eq.Nash()).holds
    assert eq.certify(game, lambda x: jnp.array([0.5, 0.8]), eq.Nash()).gains[0] == pytest.approx(1)
    broken = eq.certify(game, lambda x: jnp.array([0.8, 0.8]), eq.Nash())
    assert not broken.holds and "breaks a constraint" in broken.defect
    assert broken.violation == pytest.approx(0.28)


def test_ruinous_policies_fail(regulator, fish_war):
    assert eq.certify(regulator(), lambda x: jnp.tile(x, 2), eq.Nash()).gain == np.inf
    for share in (0.0, 0.5, 0.7):
        assert not eq.certify(fish_war, lambda x, s=share: s * jnp.tile(x, 2), eq.Nash()).holds


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda x: x, "policy returns the shape"),
        (lambda x: np.tile(np.asarray(x), 2), "policy .* plain NumPy"),
        (lambda x: jnp.full(2, jnp.nan), "policy returns NaN"),
        (3, "policy must be a function"),
    ],
)
def test_bad_policies_are_named(fish_war, policy, message):
    with pytest.raises(eq.InputError, match=message):
        eq.certify(fish_war, policy, eq.Nash())
