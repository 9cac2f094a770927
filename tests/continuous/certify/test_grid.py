import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq

import equipoise as eq
from tests.fixtures.continuous_families import game_of

SHARE = 0.55 / 1.55  # each player's catch in the fish war's equilibrium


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


def test_a_grid_that_misses_the_values_certifies_nothing(regulator):
    game = regulator(dynamics=lambda x, u, w: 1.2 * x + 0.1 * jnp.sin(x) + u.sum(), initial=[0.5])

    def policy(x):  # it rests far from 0, and gives up beyond the region
        return jnp.tile(jnp.where(abs(x) < 0.9, 0.2 - 0.35 * x, 3 * x), 2)

    assert not eq.certify(game, policy, eq.Nash()).holds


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


def test_the_deviation_from_a_loss_making_firm_is_to_close_and_can_be_saved(tmp_path):
    game = game_of(lambda x, u, w: u * (1 + 0.1 * x - u) - jnp.where(u > 0, 0.5, 0))
    certificate = eq.certify(game, lambda x: (1 + 0.1 * x) / 2, eq.Nash())
    assert certificate.gain == pytest.approx(10 * (0.5 - 0.52**2))
    assert eq.simulate(game, certificate.deviation, steps=50, runs=1).returns[0, 0] == 0
    eq.save(eq.solve(game, eq.Nash()), tmp_path / "shut.eqp")
    assert eq.load(tmp_path / "shut.eqp").certificate.deviation([0.7]) == 0


def test_a_reservation_wage_that_is_a_little_off_is_found():
    def working(x, u):
        return (x[1] > 0.5) | (u[0] > 0.5)

    game = game_of(
        lambda x, u, w: jnp.where(working(x, u), x[0], 0.3),
        lambda x, u, w: [jnp.where(working(x, u), x[0], w), 1.0 * working(x, u)],
        size=2,
        noise=eq.Uniform(0, 1),
        initial=[0.4, 0],
        discount=0.99,
    )

    def value(wage):
        return (0.3 + 99 * (1 - wage**2) / 2) / (1 - 0.99 * wage)

    best = brentq(lambda wage: value(wage) - 100 * wage, 0, 1)
    for off in -0.008, 0.008:
        certificate = eq.certify(game, lambda x, off=off: 1.0 * (x[0] > best + off), eq.Nash())
        assert not certificate.holds
        assert certificate.gain == pytest.approx(value(best) - value(best + off), rel=0.25)
    assert eq.certify(game, lambda x: 1.0 * (x[0] > best), eq.Nash()).holds


def test_a_grim_trigger_holds_a_cartel_only_among_patient_firms():
    def profits(x, u, w):
        return u * jnp.where(u < u[::-1], 1, jnp.where(u == u[::-1], 0.5, 0))

    def trigger(x):
        return jnp.where(x >= 0.8, 0.8, 0) * jnp.ones(2)

    for discount, gain in (0.6, 0), (0.4, 0.8 - 0.4 / 0.6):
        game = game_of(profits, lambda x, u, w: u.min(), 2, initial=[1], discount=discount)
        certificate = eq.certify(game, trigger, eq.Nash())
        assert certificate.holds == (gain == 0)
        assert certificate.gain == pytest.approx(gain, abs=1e-6)


def test_a_flaw_on_a_thin_band_of_states_is_found():
    game = game_of(lambda x, u, w: x * u - u**2, lambda x, u, w: w, noise=eq.Uniform(0, 1))
    idle = eq.certify(game, lambda x: jnp.where((x > 0.9001) & (x < 0.9004), 0, x / 2), eq.Nash())
    assert not idle.holds and idle.worst_gain == pytest.approx(0.45**2, rel=0.01)


def test_a_gain_that_the_grid_blurs_is_found_along_a_path():
    """A double integrator whose input saturates; the grid alone saw a sixth of the gain."""
    motion, push = np.array([[1, 1], [0, 1.0]]), np.array([0, 1.0])
    game = eq.ContinuousGame(
        rewards=lambda x, u, _: -(x[0] ** 2 + 0.1 * u**2),
        dynamics=lambda x, u, _: motion @ x + push * u,
        actions=[eq.Box(-1, 1)],
        states=eq.Box(-np.inf, np.inf),
        region=eq.Box([-15, -4], [15, 4]),
        initial=[3, 0],
        discount=0.9999,
    )
    solution, least = eq.solve(game, eq.Nash()), 22.4795  # by a quadratic program
    allowed = 1e-4 * solution.certificate.spreads[0] / (1 - game.discount)
    assert 0 <= -solution.values[0] - least <= allowed
