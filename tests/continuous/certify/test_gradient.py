import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from equipoise.continuous.certify.gradient import gradient_findings
from equipoise.continuous.certify.survey import survey
from equipoise.continuous.control.payoffs import payoffs_for
from equipoise.continuous.game.policies import checked_policy
from equipoise.core.progress import show_progress
from tests.fixtures import continuous_families as families
from tests.fixtures.continuous_families import constant, game_of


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


def test_doing_nothing_is_refused_where_the_gradient_is_infinite():
    game = eq.games.network_flow(relays=4)
    certificate = eq.certify(game, lambda x: jnp.zeros(8), eq.Nash())
    assert "gradient" in certificate.search
    # A flow f earns 0.9 sqrt(f) and drains charge worth 0.5625 f: at best 0.36 a step, or 3.6.
    assert not certificate.holds and certificate.gain == pytest.approx(3.6, rel=0.03)


def test_a_second_basin_is_found_among_many_states():
    game = game_of(
        lambda x, u, w: 3 * x[0] ** 4 / (x[0] ** 4 + 0.13) - 0.5 * u + 0.05 * x[-1],
        lambda x, u, w: [0.9 * x[0] + 0.1 * u, 0.5 * x[1:] + 0.2],
        size=4,
        region=eq.Box(0, [0.1, 1, 1, 1]),
        initial=[0.05] * 4,
    )
    never, always = (
        eq.simulate(game, constant(u), steps=300, runs=1).returns[0, 0] for u in (0, 1)
    )
    assert eq.certify(game, constant(0), eq.Nash()).gain >= 0.999 * (always - never) > 1


def test_the_hours_of_a_clock_are_searched_among_many_states():
    prices = np.random.default_rng(0).uniform(0.8, 1.2, 24)
    game = game_of(
        lambda x, u, w: u * (jnp.asarray(prices)[x[0].astype(int) % 24] - u),
        lambda x, u, w: [(x[0] + 1) % 24, 0.5 * x[1:]],
        states=eq.Box(0, [24, 1, 1, 1]),
        initial=[0, 0.5, 0.5, 0.5],
    )
    gain = 0.9 ** np.arange(240) @ np.tile((prices / 2 - 0.5) ** 2, 10)
    assert eq.certify(game, constant(0.5), eq.Nash()).gain == pytest.approx(gain, rel=0.02)


def test_a_dead_band_is_found_among_many_states(regulator):
    game = regulator(
        rewards=lambda x, u, w: -(x[0] ** 2) - 0.1 * u**2,
        dynamics=lambda x, u, w: 0.8 * x + u * np.eye(4)[0] + w,
        actions=[eq.Box(-np.inf, np.inf)],
        noise=eq.Normal(np.zeros(4), 0.1),
        initial=[0.1] * 4,
    )
    best = eq.solve(game, eq.Nash()).policy

    def idle(x):
        return jnp.where(abs(best(x)) < 0.05, 0, best(x))

    earned = [eq.simulate(game, p, steps=100, runs=4000).returns.mean() for p in (best, idle)]
    assert eq.certify(game, idle, eq.Nash()).gain == pytest.approx(earned[0] - earned[1], rel=0.2)


def test_a_closed_plant_passes_among_many_states_and_hides_no_other_mistake():
    game = game_of(
        lambda x, u, w: (u * (1 - u)).sum() - 0.5 * (u[0] > 0) + x[0],
        actions=[eq.Box([0, 0], 1)],
        size=4,
    )
    assert eq.certify(game, constant(0, 0.5), eq.Nash()).holds
    assert eq.certify(game, constant(0, 0.48), eq.Nash()).gain == pytest.approx(0.004, rel=0.02)
    assert eq.certify(game, constant(0.5, 0.5), eq.Nash()).gain == pytest.approx(2.5, rel=0.02)


def test_like_players_share_a_search_only_where_the_policy_treats_them_alike():
    game = game_of(lambda x, u, w: u * (x - u) + jnp.sin(x), players=4, size=4, discount=0.5)
    shares = np.array([0.52, 0.52, 0.55, 0.52])
    lines = []
    with show_progress(lines.append):
        certificate = eq.certify(game, lambda x: shares * x, eq.Nash())
    assert certificate.gains == pytest.approx(2 * (0.4 * (shares - 0.5)) ** 2, rel=0.02)
    assert sum("searching deviations" in line for line in lines) == 2


def test_a_deviation_that_pays_only_through_a_lotterys_chances_is_found():
    def dynamics(x, u, noise):
        states = jnp.array([jnp.append(0.5 * x[:4], won) for won in (0, 1)])
        return eq.Lottery(states, jnp.array([1 - u[0], u[0]]))

    game = game_of(
        lambda x, u, w: x[4] - u**2,
        dynamics,
        states=eq.Box([0] * 5, 1, integer=[False] * 4 + [True]),
        initial=[0.4] * 4 + [0],
        discount=0.8,
    )
    # Effort u earns 0.8 u - u² a step, which is best at 0.4.
    seen = survey(payoffs_for(game, eq.Nash()), checked_policy(game, constant(0.1)), 1e-4)
    (found,) = gradient_findings(seen)
    assert found.deviation(game.initial) == pytest.approx([0.4], abs=0.06)
    assert found.gain == pytest.approx(0.3**2 / 0.2, rel=0.25)
