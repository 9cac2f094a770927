"""Verdicts on models as people write them: with penalties, kinks, steps and rare events."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq

import equipoise as eq
from equipoise.continuous.certify.audit import Audit
from equipoise.continuous.game.policies import checked_policy
from equipoise.report.facts import headline
from tests.fixtures.continuous_idioms import IDIOMS, draw


def game_of(rewards, dynamics=lambda x, u, w: 0.5 * x + 0.2, players=1, size=1, **more):
    arguments = {
        "actions": [eq.Box(0, 1)] * players,
        "states": eq.Box([0] * size, 1),
        "initial": [0.4] * size,
        "discount": 0.9,
    }
    return eq.ContinuousGame(rewards=rewards, dynamics=dynamics, **arguments | more)


def constant(*actions):
    return lambda x: jnp.array(actions, float)


def audited_gain(game, policy):
    """What the audit alone is sure of, for the first player."""
    controls = game.owners == np.arange(len(game.players))[:, None]
    audit = Audit(game, checked_policy(game, policy), game.stage_rewards, controls)
    return audit.evidence(0, 1e-9).surely


@pytest.mark.parametrize("seed", [*range(len(IDIOMS)), 12, 16])
def test_each_idiom_is_solved_and_judged_as_its_closed_form_says(seed):
    drawn = draw(seed)
    wrong = eq.certify(drawn.game, drawn.wrong, eq.Nash())
    assert not wrong.holds and wrong.gains[0] == pytest.approx(drawn.gain, rel=0.01)
    assert eq.certify(drawn.game, drawn.right, eq.Nash()).holds
    solution = eq.solve(drawn.game, eq.Nash())
    assert solution.values[0] == pytest.approx(drawn.value, rel=1e-5)
    assert headline(solution).startswith("NO DEVIATION FOUND")


@pytest.mark.parametrize("seed", [0, 2, 6, 7, 8])
def test_the_audit_alone_finds_a_gain_and_invents_none(seed):
    drawn = draw(seed)
    assert audited_gain(drawn.game, drawn.right) <= 1e-9
    shirking = constant(0 if seed in (2, 6, 7) else 1)
    truth = eq.certify(drawn.game, shirking, eq.Nash()).gain
    assert 0.1 * truth < audited_gain(drawn.game, shirking) <= truth * (1 + 1e-6)


def test_the_deviation_from_a_loss_making_firm_is_to_close_and_can_be_saved(tmp_path):
    game = game_of(lambda x, u, w: u * (1 + 0.1 * x - u) - jnp.where(u > 0, 0.5, 0))
    certificate = eq.certify(game, lambda x: (1 + 0.1 * x) / 2, eq.Nash())
    assert certificate.gain == pytest.approx(10 * (0.5 - 0.52**2))
    assert eq.simulate(game, certificate.deviation, steps=50, runs=1).returns[0, 0] == 0
    eq.save(eq.solve(game, eq.Nash()), tmp_path / "shut.eqp")
    assert eq.load(tmp_path / "shut.eqp").certificate.deviation([0.7]) == 0


@pytest.mark.parametrize("wall", [lambda x: jnp.maximum(0.3 - x, 0) ** 2, lambda x: x < 0.3])
def test_a_penalty_that_play_avoids_changes_no_verdict_and_no_value(wall):
    def fishery(penalty):
        return game_of(
            lambda x, u, w: jnp.sqrt(u + 0.01) - 2 * u + x - penalty * wall(x),
            lambda x, u, w: 0.6 * x + 0.35 - 0.2 * u,
            initial=[0.8],
        )

    best = (0.5 / (2 + 0.2 * 0.9 / 0.46)) ** 2 - 0.01
    values = []
    for game in map(fishery, (0, 1e12)):
        assert not eq.certify(game, constant(best + 0.01), eq.Nash()).holds
        values.append(eq.solve(game, eq.Nash()).values[0])
    assert values[1] == pytest.approx(values[0], rel=1e-6)


def test_a_gain_of_a_hundredth_of_the_stake_never_passes():
    game = game_of(lambda x, u, w: 1e6 * x + u * (1 - u), lambda x, u, w: x, initial=[0])
    certificate = eq.certify(game, constant(0.45), eq.Nash())
    assert not certificate.holds and certificate.gain == pytest.approx(0.025, rel=1e-3)


def test_a_penalty_that_comes_late_is_seen():
    game = game_of(
        lambda x, u, w: u - u**2 / 2 - jnp.where(x <= 0, 1e7, 0),
        lambda x, u, w: jnp.maximum(x - u, 0),
        states=eq.Box(0, 300),
        region=eq.Box(140, 141),
        initial=[140.5],
    )
    assert not eq.certify(game, constant(1), eq.Nash()).holds
    assert audited_gain(game, constant(1)) > 10


def test_exact_needs_a_proof_of_the_game_and_of_the_policy(regulator):
    plain = regulator()
    rule = eq.solve(plain, eq.Nash())
    slope = rule.policy([1.0])[0]
    assert headline(rule).startswith("CERTIFIED")
    assert eq.certify(plain, lambda x: slope * jnp.tile(x, 2), eq.Nash()).kind == "exact"
    capped = eq.certify(plain, lambda x: jnp.tile(slope * x.clip(-50, 50), 2), eq.Nash())
    assert capped.holds and capped.kind == "estimate"
    assert (
        eq.solve(regulator(actions=[eq.Box(-9, 9)] * 2), eq.Nash()).certificate.kind == "estimate"
    )
    bonus = regulator(rewards=lambda x, u, w: -(x[0] ** 2) - u**2 + 1e3 * (x[0] > 4))
    assert not eq.certify(bonus, rule.policy, eq.Nash()).holds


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


def test_savings_are_accepted_and_stay_sensible_beyond_the_region():
    game = eq.ContinuousGame(
        rewards=lambda x, u, w: u**-3 / -3,
        dynamics=lambda x, u, w: jnp.exp(w) + 1.02 * (x - u),
        constraints=lambda x, u: u - x,
        actions=[eq.Box(0, np.inf)],
        states=eq.Box(0, np.inf),
        region=eq.Box(0.01, 4),
        noise=eq.Normal(0, 0.1),
        initial=[1.0],
        discount=0.96,
    )
    # From the endogenous grid method, with 2,000 nodes and 61 incomes.
    eaten = eq.solve(game, eq.Nash()).policy([[3], [4.6], [8]])[:, 0]
    assert eaten == pytest.approx([1.1575, 1.2291, 1.3514], rel=0.012)


def test_a_reading_just_outside_the_limits_gets_the_action_at_the_limit(network_optimum, tmp_path):
    eq.save(network_optimum, tmp_path / "flow.eqp")
    for policy in network_optimum.policy, eq.load(tmp_path / "flow.eqp").policy:
        assert np.array_equal(policy([-1e-6, 5 + 1e-6]), policy([0, 5]))
        with pytest.raises(eq.InputError, match="no feasible action"):
            policy([-1, 5])


def test_a_patient_regulator_is_solved_exactly(regulator):
    game = regulator(
        discount=1 - 1e-9,
        noise=eq.Normal(0, 0.1),
        actions=[eq.Box(-np.inf, np.inf)],
        rewards=lambda x, u, w: -(x**2) - u**2,
    )
    solution, golden = eq.solve(game, eq.Nash()), (1 + 5**0.5) / 2
    assert solution.certificate.kind == "exact"
    assert solution.values[0] == pytest.approx(-0.01 * golden / (1 - game.discount), rel=1e-5)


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


def test_a_price_that_is_left_as_it_is_pays_no_menu_cost():
    game = game_of(lambda x, u, w: -((u - 0.5) ** 2) - 0.4 * (u != x), lambda x, u, w: u)
    prices = np.random.default_rng(0).uniform(0.31, 0.69, (100, 1))
    policy = eq.solve(game, eq.Nash()).policy
    assert np.array_equal(policy(prices), prices)
    assert policy([[0.29], [0.71]]) == pytest.approx(0.5, abs=1e-4)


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


def test_a_commons_is_fished_down_to_its_threshold_and_no_further():
    game = game_of(
        lambda x, u, w: jnp.sqrt(u),
        lambda x, u, w: jnp.where(x - u.sum() >= 0.4, 0.9, 0.1),
        players=2,
        constraints=lambda x, u: u - x / 2,
        states=eq.Box(0.1, 1),
        initial=[0.9],
    )
    assert eq.solve(game, eq.Nash()).values == pytest.approx(5, rel=0.02)


def test_a_payoff_that_comes_once_sets_the_scale():
    game = game_of(
        lambda x, u, w: x[1] * u * x[0],
        lambda x, u, w: [w, x[1] * (1 - u)],
        size=2,
        noise=eq.Uniform(0, 1),
        initial=[0.1, 1],
        discount=0.98,
    )
    best = (1 - (1 - 0.98**2) ** 0.5) / 0.98
    assert eq.certify(game, lambda x: 1.0 * (x[0] > best), eq.Nash()).holds
    assert not eq.certify(game, lambda x: 1.0 * (x[0] > best - 0.02), eq.Nash()).holds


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


def test_an_epidemic_is_held_just_under_a_cap_that_is_a_penalty():
    game = game_of(
        lambda x, u, w: -(u**2) - 2 * x - jnp.where(x > 0.05, 1e6, 0),
        lambda x, u, w: 0.7 * x + (0.6 * (1 - u) * x + 0.002) * (1 - x),
        region=eq.Box(0, 0.06),
        initial=[0.01],
        discount=0.95,
    )
    # From optimising the path of infections directly.
    assert eq.solve(game, eq.Nash()).values[0] == pytest.approx(-5.976, abs=1e-3)
