import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize

import equipoise as eq
from equipoise.continuous.game.policies import Plan
from equipoise.continuous.open_loop.problem import problem_of
from tests.fixtures import plan_games as games

PLANS = eq.OpenLoopNash()


@pytest.fixture(scope="module")
def charging():
    return eq.solve(eq.games.fleet_charging(homes=40), PLANS)


@pytest.fixture(scope="module")
def crossing():
    return eq.solve(eq.games.crossing(cars=2, steps=20, caution=10), PLANS)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_game_without_a_potential_has_the_solution_of_its_stacked_conditions(seed):
    game, expected = games.linear_quadratic(seed)
    solution = eq.solve(game, PLANS)
    assert solution.plan == pytest.approx(expected, abs=1e-6)
    assert solution.certificate.kind == "bound"


def oil_field(unit, reward):
    return eq.ContinuousGame(
        rewards=lambda x, u, _: unit * reward(u / unit),
        dynamics=lambda x, u, _: x - u,
        actions=[eq.Box(0, np.inf)],
        states=eq.Box(0, np.inf),
        initial=[260 * unit],
        discount=0.95,
        horizon=20,
    )


@pytest.mark.parametrize(
    ("reward", "value"),
    [
        (lambda u: u, 260),
        (jnp.sqrt, np.sqrt(260 * (0.95 ** np.arange(0, 40, 2)).sum())),
        (lambda u: 2 * u - u**2, (0.95 ** np.arange(20)).sum()),  # the stock is ample
    ],
)
@pytest.mark.parametrize("unit", [1e9, 1e12])
def test_a_plan_in_large_units_is_found_and_a_poor_one_refused(reward, value, unit):
    solution = eq.solve(game := oil_field(unit, reward), PLANS)
    assert solution.values[0] == pytest.approx(value * unit, rel=1e-6)
    assert not eq.certify(game, 0.9 * solution.plan, PLANS)


def test_a_search_in_far_too_small_units_passes_nothing(monkeypatch):
    monkeypatch.setattr("equipoise.continuous.open_loop.units._usual_actions", unit_box)
    verdict = eq.certify(oil_field(1e12, jnp.sqrt), np.linspace([1e13], [1e12], 20), PLANS)
    assert not verdict.holds and "too large for the search" in verdict.defect


def unit_box(*_):
    return eq.Box([0], [1])


def test_a_cake_is_eaten_in_proportion_to_the_discount():
    solution, weights = eq.solve(games.cake(1e6), PLANS), 0.9 ** np.arange(8)
    assert solution.plan == pytest.approx(np.outer(weights / weights.sum(), [5e6, 5e6]), rel=1e-6)
    assert solution.certificate.kind == "bound"


@pytest.mark.parametrize("changes", [{"money": 1e-6, "energy": 1e5}, {"penalty": 1e9}])
def test_kinks_units_and_penalties_give_the_linear_programs_value(changes):
    stock = np.tril(np.ones((8, 8))) @ np.hstack([np.eye(8), -np.eye(8)])
    costs = np.append(games.PRICES, -0.8 * games.PRICES) + 0.05
    best = linprog(costs, np.vstack([stock, -stock]), np.repeat([2, 0], 8), bounds=(0, 1))
    solution = eq.solve(games.battery(**changes), PLANS)
    assert solution.values[0] == pytest.approx(-best.fun * changes.get("money", 1), rel=1e-6)
    assert solution.certificate.kind == "bound"


def test_terminal_equations_are_met():
    solution = eq.solve(games.docking(), PLANS)
    end = eq.simulate(solution.game, solution.plan, steps=8, runs=1).states[0, -1]
    assert end == pytest.approx([2, 3, 0, 0], abs=1e-6)


def test_with_no_feasible_plan_the_constraint_and_the_step_are_named():
    with pytest.raises(eq.NotCertified, match=r"no feasible plan.*constraint 2 at step 7 by 3"):
        eq.solve(games.docking(reach=0.1), PLANS)


@settings(max_examples=8, deadline=None)
@given(seed=st.integers(0, 10_000), home=st.integers(0, 39))
def test_a_bound_is_the_gain_that_another_optimiser_finds(charging, seed, home):
    game, rng = charging.game, np.random.default_rng(seed)
    plan = 0.8 * charging.plan + 0.2 * charging.plan.mean(axis=0) * rng.uniform(1, 1.05, (24, 40))
    others, none = plan.sum(axis=1) - plan[:, home], np.zeros(40)
    with jax.enable_x64():
        limits = -np.array([game.constraints(none, none, t) for t in range(24)])
        prices = np.array([-game.rewards(none, np.eye(40)[0], 0, t)[0] for t in range(24)])
    slope, room, need = 0.03 / 40, limits[:, 0] - others, -limits[-1, 1 + home]

    def cost(u):
        return (prices - slope - 0.005 + slope * (others + u) + 0.005 * u) @ u

    enough, ends = {"type": "ineq", "fun": lambda u: u.sum() - need}, [(0, min(7, r)) for r in room]
    best = minimize(cost, plan[:, home], method="SLSQP", bounds=ends, constraints=enough, tol=1e-13)
    verdict = eq.certify(game, plan, PLANS)
    assert (verdict.holds, verdict.kind) == (False, "bound")
    assert verdict.gains[home] == pytest.approx(cost(plan[:, home]) - best.fun, abs=1e-6)


def test_wrong_duals_prove_nothing(charging):
    plan = 0.9 * charging.plan + 0.1 * charging.plan.mean(axis=0)
    for duals in charging.policy.duals * np.array([[0], [1], [-1], [1e3], [np.nan]]):
        assert not eq.certify(charging.game, Plan(plan, 41, duals), PLANS).holds
    assert eq.certify(charging.game, charging.plan.tolist(), PLANS).kind == "bound"


def test_a_plan_that_breaks_a_limit_is_refused(charging):
    plan = charging.plan.copy()
    plan[19, 3] += 40 * 2.6 + 1e-4 - plan[19].sum()
    verdict = eq.certify(charging.game, plan, PLANS)
    assert not verdict.holds
    assert "constraint 0 at step 19 by 0.0001" in verdict.defect


def test_a_crowd_has_a_program_of_linear_size(charging):
    small, large = (problem_of(own) for own in (charging.game, eq.games.fleet_charging(homes=400)))
    for tape in lambda own: own.tape, lambda own: own.players.tape:
        assert tape(large).arguments.nnz <= 10 * tape(small).arguments.nnz


def test_the_lower_hill_is_refused_and_the_higher_is_only_an_estimate():
    game = games.two_hills()
    low, _, high = np.sort(np.roots([-4, 0, 4, 0.1]))
    verdict = eq.certify(game, [low, low], PLANS)
    assert (verdict.holds, verdict.gain) == (False, pytest.approx(0.4, abs=0.01))
    solution = eq.solve(game, PLANS, start=[low, low])
    assert solution.plan == pytest.approx(np.full((2, 1), high), abs=1e-5)
    assert solution.certificate.kind == "estimate"


def test_a_bonus_behind_a_step_is_found():
    game = games.bonus()
    assert eq.certify(game, np.zeros(8), PLANS).gain == pytest.approx(2.5, abs=1e-3)
    assert eq.solve(game, PLANS).values[0] == pytest.approx(2.5, abs=1e-4)


def test_a_gain_without_end_is_never_proved_small():
    game = games.game(lambda x, u, _: u, lambda x, u, _: x + u, [games.FREE], [0.0])
    assert not eq.certify(game, np.full(8, 1e13), PLANS).holds


def test_vast_boxes_loosen_no_verdict():
    actions = [eq.Box(-1e6, 1e6)] * 40
    game = games.game(lambda x, u, _: -((u - 3) ** 2) - x, lambda x, u, _: x + u, actions, [0] * 40)
    best = np.outer(3 - np.arange(8)[::-1] / 2, np.ones(40))
    assert eq.solve(game, PLANS).plan == pytest.approx(best, abs=1e-6)
    assert not eq.certify(game, best + 0.1, PLANS).holds


def test_players_of_one_stock_meet_their_own_first_order_conditions():
    solution = eq.solve(game := games.fishery(), PLANS)

    def values(plan):
        def step(x, u):
            return game.dynamics(x, u, 0), game.rewards(x, u, 0)

        last, rewards = jax.lax.scan(step, jnp.array([5.0]), plan)
        return 0.95 ** np.arange(20) @ rewards + 0.95**20 * game.terminal(last)

    with jax.enable_x64():
        slopes = np.einsum("iti->ti", np.array(jax.jit(jax.jacrev(values))(solution.plan)))
    assert np.clip(solution.plan + slopes, 0, 0.3) == pytest.approx(solution.plan, abs=1e-5)


def test_cars_keep_apart_and_one_that_dawdles_could_gain(crossing):
    play = eq.simulate(crossing.game, crossing.plan, steps=20, runs=1)
    assert np.linalg.norm(play.states[0, :, :2] - play.states[0, :, 4:6], axis=1).min() > 1 - 1e-6
    assert play.returns[0] == pytest.approx(crossing.values)
    assert crossing.certificate.kind == "estimate"
    plan = crossing.plan.copy()
    plan[14:, 3] *= 0.5
    verdict = eq.certify(crossing.game, plan, PLANS)
    deviated = eq.simulate(crossing.game, verdict.deviation, steps=20, runs=1).returns[0]
    assert (verdict.holds, verdict.player) == (False, 1)
    assert deviated[1] - verdict.values[1] == pytest.approx(verdict.gain)


def test_another_start_compiles_nothing(crossing):
    events, x = [], crossing.game.initial + 0.05

    def listener(event, duration_secs, **_):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        again = eq.solve(crossing.game.starting_at(x), PLANS, start=crossing)
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)
    assert events == []
    assert np.abs(again.plan - crossing.plan).max() < 0.5
    play = eq.simulate(again.game, again.plan, steps=20, runs=1)
    assert (play.states[0, 0], play.returns[0]) == (pytest.approx(x), pytest.approx(again.values))


def test_replanning_meets_a_deadline_in_spite_of_noise():
    def build(noise):
        return games.game(
            lambda x, u, _, t: -jnp.asarray(games.PRICES)[t] * u**2,
            lambda x, u, leak: x + u - leak,
            [eq.Box(0, 5)],
            [0.0],
            constraints=lambda x, u, t: jnp.where(t == 7, 4 - x - u, -1),
            noise=noise,
        )

    model, leaky = build(None), build(eq.Uniform(0, 0.2))
    play = eq.replan(model, leaky, steps=8, runs=2)
    assert play.certified.all()
    assert play.states[:, 7, 0] + play.actions[:, 7, 0] == pytest.approx(4)
    calm = eq.replan(model, model, steps=8).actions[0, :, 0]
    assert calm == pytest.approx(4 / games.PRICES / (1 / games.PRICES).sum(), abs=1e-6)
    with pytest.raises(eq.InputError, match="no noise"):
        eq.solve(leaky, PLANS)


def test_replanning_returns_to_a_limit_that_noise_has_broken():
    def build(noise):
        rules = lambda x, u, _: x - u**2 / 100, lambda x, u, wave: x + u + wave, [eq.Box(-1, 1)]
        return games.game(*rules, [1.0], states=eq.Box(-5, 1), noise=noise, terminal=lambda x: x)

    play = eq.replan(build(None), build(eq.Uniform(-0.1, 0.1)), steps=8)
    levels = play.states[0, :-1, 0]
    assert levels.max() > 1.01
    assert levels + play.actions[0, :, 0] == pytest.approx(1)
    assert (play.certified[0] == (levels <= 1)).all()


def test_a_plan_may_start_on_a_kink():
    """An empty tank, whose outflow is the root of its level, is filled to the brim at once."""
    tank = games.game(
        lambda x, u, _: x,
        lambda x, u, _: x + u - jnp.sqrt(jnp.maximum(x, 0)),
        [eq.Box(0, 5)],
        [0.0],
        states=eq.Box(0, 4),
        terminal=lambda x: x,
    )
    assert eq.solve(tank, PLANS).plan[:, 0] == pytest.approx([4] + [2] * 7, abs=1e-6)


def test_bad_requests_are_refused(charging, fish_war):
    for call, words in [
        (lambda: eq.solve(fish_war, PLANS), "give the game a horizon"),
        (lambda: eq.certify(charging.game, np.zeros((23, 40)), PLANS), r"shape \(24, 40\)"),
        (lambda: charging.game.starting_at([1, 2]), r"shape \(40,\)"),
        (lambda: charging.game.starting_at(-np.ones(40)), "outside the limits"),
        (lambda: eq.solve(fish_war, eq.Nash(), method=eq.Trajectory()), "OpenLoopNash"),
        (lambda: eq.solve(charging.game, PLANS, method=eq.Riccati()), "OpenLoopNash"),
    ]:
        with pytest.raises(eq.InputError, match=words):
            call()


def test_a_plan_is_saved_and_tabulated(charging, tmp_path):
    eq.save(charging, tmp_path / "plan.eqp")
    loaded, frame = eq.load(tmp_path / "plan.eqp"), eq.to_frame(charging)
    assert (loaded.plan == charging.plan).all()
    assert (loaded.concept, loaded.certificate.gap) == (PLANS, charging.certificate.gap)
    assert frame["a_home 3_draw"].tolist() == charging.plan[:, 2].tolist()
    assert frame["x_charge 3"][23] == pytest.approx(charging.plan[:23, 2].sum())


def test_pictures_show_the_feeder_the_paths_and_who_is_left_out(charging, crossing):
    feeder, _, _, gains = charging.plot().axes
    assert feeder.lines[0].get_ydata() == pytest.approx(charging.plan.sum(axis=1))
    assert feeder.lines[1].get_ydata()[19] == pytest.approx(40 * 2.6)
    assert "8 largest of 40 players" in gains.get_xlabel()
    titles = [axes.get_title("left").split(":")[0] for axes in crossing.plot().axes]
    assert titles[:6] == ["Paths", "Shared constraint", "Heading", "Speed", "Turn", "Acceleration"]


def test_a_sweep_of_plans():
    sweep = eq.sweep(eq.games.fleet_charging, PLANS, {"homes": [40], "feeder": [3, 1.9]}, workers=1)
    assert [row["status"] for row in sweep.rows] == ["certified", "not certified"]


def test_set_up_costs_are_saved_by_ordering_once():
    game = games.game(
        lambda x, u, _: -jnp.where(u > 0, 3.0, 0) - u - 0.05 * x,
        lambda x, u, _: x + u - 1,
        [eq.Box(0, 10)],
        [0.0],
        states=eq.Box(0, 20),
    )
    assert eq.solve(game, PLANS).values[0] == pytest.approx(-3 - 8 - 0.05 * 28, abs=1e-4)


@pytest.mark.parametrize("capacity", [100, 1])
def test_a_crowds_capacities_are_kept_whether_or_not_they_bind(capacity):
    game = games.game(
        lambda x, u, _: u - u**2,
        lambda x, u, _: x + u,
        [eq.Box(0, 1)] * 150,
        np.zeros(150),
        states=eq.Box(0, capacity),
    )
    solution = eq.solve(game, PLANS)
    assert solution.plan == pytest.approx(np.full((8, 150), min(0.5, capacity / 8)), abs=1e-6)
    assert solution.certificate.kind == "bound"


@pytest.mark.parametrize("most", [10, np.inf])
def test_a_gain_between_fixed_costs_is_found(most):
    """An exhaustible stock, sold in eight of twenty seasons: only the amounts are wrong."""
    game = eq.ContinuousGame(
        rewards=lambda x, u, _: (9 - u) * u - 4 * (u > 0),
        dynamics=lambda x, u, _: x - u,
        actions=[eq.Box(0, most)],
        states=eq.Box(0, np.inf),
        initial=[21.0],
        horizon=20,
        discount=0.95,
    )
    weights = 0.95 ** np.arange(8)
    best = (9 - (72 - 42) / (1 / weights).sum() / weights) / 2  # equal discounted margins
    plan = np.append(best + 0.2 * np.eye(8)[3] - 0.2 * np.eye(8)[0], np.zeros(12))
    gain = weights @ ((9 - best) * best - (9 - plan[:8]) * plan[:8])
    verdict = eq.certify(game, plan[:, None], PLANS)
    assert not verdict.holds and verdict.gain >= gain - 1e-5


@pytest.mark.parametrize(("start", "thrust"), [([-100], 1000), ([-100, -50], 100)])
def test_least_fuel_meets_a_terminal_equation(start, thrust):
    """A step to NaN at the last barriers must not lose the answer."""
    axes = np.eye(len(start))
    drift, push = np.kron([[1, 10], [0, 1]], axes), np.kron([[0.1], [0.02]], axes)

    def arrival(x, u, t):
        miss = drift @ x + push @ u
        return jnp.where(t == 9, jnp.concatenate([miss, -miss]), -1.0)

    game = eq.ContinuousGame(
        rewards=lambda x, u, _: -jnp.abs(u).sum()[None],
        dynamics=lambda x, u, _: drift @ x + push @ u,
        constraints=arrival,
        actions=[eq.Box([-thrust] * len(start), thrust)],
        states=eq.Box(-np.inf, np.inf),
        initial=start + [0] * len(start),
        horizon=10,
        discount=1,
    )
    assert eq.solve(game, PLANS).values[0] == pytest.approx(sum(start) / 0.9, rel=1e-5)


def test_the_gain_is_the_largest_of_any_player():
    game = games.game(
        lambda x, u, _: jnp.array([1, 100]) * (u - u**2),
        lambda x, u, _: x,
        [eq.Box(0, 1)] * 2,
        [0.0],
    )
    verdict = eq.certify(game, np.tile([0.1, 0.4], (8, 1)), PLANS)
    assert verdict.gain == pytest.approx(8 * 100 * 0.1**2, rel=1e-3)
