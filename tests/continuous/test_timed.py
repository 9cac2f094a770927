"""Games with steps, regimes and lotteries, through every verb."""

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import equipoise as eq
from tests.fixtures import continuous_timed as timed
from tests.fixtures.continuous_families import constant, game_of


def worst_error(policy, wanted, states, steps):
    return max(np.abs(policy(x, t) / wanted(x, t) - 1).max() for x in states for t in range(steps))


@pytest.fixture(scope="module")
def seasons():
    known = timed.fish_war([0.3, 0.8, 0.6], 0.9)
    return known, eq.solve(known.game, eq.Nash())


@pytest.mark.slow
def test_a_fish_war_with_seasons_meets_its_closed_form(seasons):
    known, nash = seasons
    assert worst_error(nash.policy, known.nash, np.array([[0.15], [0.9]]), 3) < 1e-3
    assert nash.values == pytest.approx(known.values, rel=1e-4)
    assert nash.policy([0.5], 4) == pytest.approx(nash.policy([0.5], 1))


def test_a_deviation_in_one_season_is_found(seasons):
    known, _ = seasons
    verdict = eq.certify(known.game, timed.planted(known.nash, 1, 1.1), eq.Nash())
    assert not verdict.holds
    assert verdict.worst_step == 1
    wrong = timed.planted(known.nash, 1, 1.1)
    held, best = (
        eq.simulate(known.game, own, steps=200, runs=1).returns[0, verdict.player]
        for own in (wrong, verdict.deviation)
    )
    assert verdict.gain == pytest.approx(best - held, rel=0.01)


def test_a_timed_solution_is_saved_tabulated_and_drawn(seasons, tmp_path):
    known, nash = seasons
    eq.save(nash, tmp_path / "nash.eqp")
    assert eq.load(tmp_path / "nash.eqp").policy([0.5], 2) == pytest.approx(nash.policy([0.5], 2))
    row = eq.to_frame(nash).iloc[-1]
    assert (row["t"], row["x_0"]) == (2, 1)
    assert row["a_0_0"] == pytest.approx(float(known.nash(np.ones(1), 2)[0]), rel=1e-3)
    eq.write_report(nash, tmp_path / "nash.html")
    assert "a period of 3 steps" in (tmp_path / "nash.html").read_text()


def test_a_regulator_with_a_horizon_is_solved_and_judged_exactly(tmp_path):
    known = timed.regulator(8)
    for concept, wanted in (eq.PotentialOptimum(), known.optimum), (eq.Nash(), known.nash):
        found = eq.solve(known.game, concept)
        assert found.certificate.kind == "exact"
        assert worst_error(found.policy, wanted, np.array([[0.4]]), 8) < 1e-6
    assert found.values == pytest.approx(known.values, rel=1e-12)
    eq.save(found, tmp_path / "nash.eqp")
    assert eq.load(tmp_path / "nash.eqp").policy([0.4], 7) == pytest.approx(found.policy([0.4], 7))
    late = eq.certify(known.game, timed.planted(known.nash, 7, 2), eq.Nash())
    assert (late.holds, late.kind, late.worst_step) == (False, "exact", 7)


@pytest.mark.slow
def test_a_deadline_that_some_states_cannot_meet_is_kept():
    known = timed.deadline()
    found = eq.solve(known.game, eq.Nash())
    assert found.values == pytest.approx(known.values, rel=1e-3)
    assert eq.simulate(known.game, found.policy, steps=6, runs=1).states[0, -1] >= 1 - 1e-9


def test_chances_that_move_with_the_action_are_optimised_and_judged():
    """Effort u ends play with the chance (1 + u) / 4."""
    game = game_of(
        lambda x, u, w: 1 + 2 * u - 2 * u**2,
        lambda x, u, w: eq.Lottery(x, (3 - u) / 4),
        discount=1,
    )
    best = 1.5**0.5 - 1  # which maximises 4 (1 + 2 u - 2 u^2) / (1 + u)
    found = eq.solve(game, eq.Nash())
    assert found.policy([0.4]) == pytest.approx([best], rel=1e-3)
    assert found.values == pytest.approx([8 * (1 - 2 * best)], rel=1e-4)
    myopic = eq.certify(game, constant(0.5), eq.Nash())
    assert myopic.gain == pytest.approx(found.values[0] - 4, rel=1e-3)


def test_only_regimes_that_can_occur_are_judged():
    """Regime 1 follows with the chance 0.1, and regime 2 never."""
    game = game_of(
        lambda x, u, w: -((u - 0.2 * x[1]) ** 2) + x[0],
        lambda x, u, w: eq.Lottery([[x[0], 0], [x[0], 1]], [0.9, 0.1]),
        states=eq.Box(0, [1, 2], integer=[False, True]),
        initial=[0.5, 0],
    )
    for regime in 1, 2:
        wrong = lambda x, regime=regime: 0.2 * x[1:] + 0.3 * (x[1] == regime)  # noqa: E731
        verdict = eq.certify(game, wrong, eq.Nash())
        assert verdict.holds == (regime == 2)
        assert verdict.gain == pytest.approx(0.09 * 0.1 * 9 * (regime == 1), abs=1e-9)


@pytest.mark.parametrize(
    ("changes", "exists"),
    [
        ({"period": 5}, False),
        ({"period": 4}, True),
        ({"dynamics": lambda x, u, w: eq.Lottery(x, 0.9 - u[0] / 2), "horizon": 3}, False),
    ],
)
def test_a_potential_must_hold_at_each_step_and_at_the_end_of_play(changes, exists):
    def rewards(x, u, noise, t):
        return (1 + t) * u.prod() * jnp.array([1, jnp.where(t == 4, -1, 1)]) - u**2

    found = eq.potential(game_of(rewards, players=2, **changes))
    assert found.exists == exists
    if exists:
        change = found.function([0.4], [1, 1], 3) - found.function([0.4], [0, 1], 3)
        assert change == pytest.approx(3)
    elif "period" in changes:
        assert found.witness.step == 4


def test_an_episode_shows_the_step_and_ends_with_the_terminal_reward():
    game = game_of(lambda x, u, w: u, horizon=2, terminal=lambda x: 10 * x, discount=0.5)
    env = eq.as_gymnasium(game)
    check_env(env, skip_render_check=True)
    assert env.reset(seed=0)[0] == pytest.approx([0.4, 0])
    assert env.step([0.1])[1:4] == (pytest.approx(0.1), False, False)
    seen, *rest, _ = env.step([0.1])
    assert (seen, rest) == (pytest.approx([0.4, 2]), [pytest.approx(2.1), True, False])


def test_letting_a_state_run_away_is_a_deviation():
    """Holding it solves the Riccati equation too, but nobody pays for the state."""
    game = game_of(
        lambda x, u, w: -(u**2),
        lambda x, u, w: 2 * x + u,
        actions=[eq.Box(-np.inf, np.inf)],
        states=eq.Box(-np.inf, np.inf),
        region=eq.Box(-1, 1),
    )
    holding = lambda x: -(2 - 1 / 1.8) * x  # noqa: E731
    assert eq.certify(game, holding, eq.Nash()).gain == pytest.approx(0.16 * 2.6 / 0.9)
    assert eq.solve(game, eq.Nash(), start=lambda x: 0 * x).policy([1.0]) == pytest.approx([0])


def test_network_flow_takes_a_gain_for_each_path_and_a_battery_for_each_relay():
    game = eq.games.network_flow(top_gain=[[1, 2], [3, 4]], battery=[5, 7])
    assert (game.noise.high.tolist(), game.initial.tolist()) == ([1, 2, 3, 4], [5, 7])
    with pytest.raises(eq.InputError, match="one for each relay"):
        eq.games.network_flow(battery=[5, 6, 7])
