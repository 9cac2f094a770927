import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import equipoise as eq
from equipoise import convex_plan
from equipoise.continuous.certify.duality import proven_maximum
from equipoise.continuous.plan import ConicSolver
from equipoise.continuous.potential.relaxation import ConcaveGame, Relaxation


def repeated(reward, low=0.01, high=100, **changes):
    """The same choice at each step, so that the value is ten times the best reward."""
    return eq.ContinuousGame(
        rewards=lambda x, u, w: reward(u, w),
        dynamics=lambda x, u, w: 0.5 * x,
        actions=[eq.Box(low, high)],
        states=eq.Box(0, 1),
        initial=[1.0],
        discount=0.9,
        **changes,
    )


def assert_tight(bound, best):
    assert best - 1e-12 * abs(best) <= bound <= best + 1e-5 * abs(best)


@pytest.mark.parametrize(("top_gain", "value"), [(1.25, 16.3849), (0.625, 19.0328)])
def test_the_convex_plan_has_the_reference_value(top_gain, value):
    plan = convex_plan(eq.games.network_flow(top_gain=top_gain))
    assert (plan.value, plan.bound) == pytest.approx((value, value), abs=1e-4)


def test_a_short_plan_bounds_only_with_its_tail(network):
    plan = convex_plan(network, steps=10)
    assert plan.value < 16.378 < plan.bound


def test_no_plan_or_bound_without_proof(fish_war, regulator):
    with pytest.raises(eq.InputError, match="not affine"):
        convex_plan(fish_war)
    with pytest.raises(eq.InputError, match="concave"):
        convex_plan(regulator(rewards=lambda x, u, w: x[0] ** 2 - u**2))
    biased = regulator(dynamics=lambda x, u, w: x + u.sum() + w**2, noise=eq.Uniform(-1, 1))
    assert convex_plan(biased, steps=20).bound is None


@pytest.mark.parametrize(
    ("game", "best"),
    [
        (lambda: repeated(lambda u, w: 1e-9 * (u**0.5 - u / 2)), 5e-10),
        (lambda: repeated(lambda u, w: u**0.6668 - 0.6668 * u), 0.3332),
        (lambda: repeated(lambda u, w: -(u**-1.0) - u), -2),
        (lambda: repeated(lambda u, w: 1.5 * u - u**1.5), 0.5),
        (lambda: repeated(lambda u, w: -jnp.exp(-u) - u / np.e), -2 / np.e),
        (lambda: repeated(lambda u, w: u - 1e9 * jnp.maximum(u - 1, 0)), 1),
        (lambda: repeated(lambda u, w: u - jnp.maximum(u - 1, 0) ** 2), 1.25),
        (lambda: repeated(lambda u, w: u - u**2, -1e6, 1e6), 0.25),
        (lambda: repeated(lambda u, w: 1 - jnp.abs(u - 3), -np.inf, np.inf), 1),
        (lambda: repeated(lambda u, w: w.prod() * u - u**2, noise=eq.Uniform(0, [2, 4])), 1),
    ],
)
def test_the_bound_is_true_and_tight_in_any_units(game, best):
    plan = convex_plan(game())
    assert_tight(plan.bound, 10 * best)
    assert plan.value == pytest.approx(10 * best, rel=1e-5)


@pytest.mark.parametrize("cake", [1e-6, 1e6])
def test_a_cake_of_any_size_is_eaten_as_the_closed_form_says(regulator, cake):
    game = regulator(
        rewards=lambda x, u, w: jnp.sqrt(u),
        dynamics=lambda x, u, w: x - u,
        actions=[eq.Box(0, np.inf)],
        states=eq.Box(0, cake),
        region=None,
        initial=[cake],
    )
    plan = convex_plan(game)
    assert_tight(plan.bound, (cake / 0.19) ** 0.5)
    assert plan.actions[:3, 0] == pytest.approx(0.19 * plan.states[:3, 0], rel=1e-3)


@pytest.fixture(scope="module")
def solved_program():
    """Its terms all peak at 1, where they sum to -2.3; it has each kind of cone."""

    def reward(u, w):
        logs = jnp.log(u[0]) - u[0] + u[1] - jnp.exp(u[1] - 1)
        powers = u[2] ** 0.7 - 0.7 * u[2] + jnp.sqrt(u[3]) - u[3] / 2 - u[4] ** -0.5 - u[4] / 2
        return logs + powers - (u[5] - 1) ** 4 - 0.6 * jnp.maximum(u[6], 2 - u[6])

    source = ConcaveGame(repeated(reward, np.full(7, 0.01), [np.inf, 5, 5, 5, 5, 5, 5]))
    program = Relaxation(source, source.points).over(2, np.ones(1))
    return program, ConicSolver(program).optimum().duals


@settings(max_examples=60, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32), digits=st.integers(-1, 9))
def test_wrong_duals_only_loosen_the_bound(solved_program, seed, digits):
    program, duals = solved_program
    errors = 10.0**-digits * np.random.default_rng(seed).standard_normal(len(duals))
    bound = proven_maximum(program, duals * (1 + errors))
    assert bound is None or bound >= -2.3 * 1.9 - 1e-12
    if digits >= 3:
        assert bound <= -2.3 * 1.9 + 1e-5 + 10.0 ** (3 - digits)


def test_the_solvers_value_is_not_taken_for_the_bound(monkeypatch):
    solve = ConicSolver.optimum
    monkeypatch.setattr(ConicSolver, "optimum", lambda self: solve(self)._replace(value=0.0))
    assert_tight(convex_plan(repeated(lambda u, w: u - u**2)).bound, 2.5)


@pytest.mark.parametrize(
    "bonus", [lambda w: 1e9 * (w > 1 - 1e-6), lambda w: jnp.maximum(w - 0.9999, 0), jnp.square]
)
def test_noise_that_is_not_proved_affine_gives_no_bound(bonus):
    game = repeated(lambda u, w: u - u**2 + bonus(w), noise=eq.Uniform(-1, 1))
    plan = convex_plan(game)
    assert plan.bound is None and plan.value == pytest.approx(2.5)


def test_whole_numbers_are_not_read_as_fractions():
    with pytest.raises(eq.InputError, match="cannot be read"):
        convex_plan(repeated(lambda u, w: u.astype(int) // 2 - u**2))
