import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

import equipoise as eq
from equipoise.continuous.certify.residuals import residuals
from equipoise.continuous.control.active_set import newton_steps
from tests.fixtures import continuous_families as families
from tests.fixtures import continuous_oracle as oracle

STOCKS = np.linspace(0.05, 1, 40)[:, None]


@pytest.mark.parametrize(("noise", "exposure"), [(None, 1), (eq.Normal(0, 0.1), 1.09)])
def test_regulator(regulator, noise, exposure):
    game = regulator(noise=noise)
    optimum = eq.solve(game, eq.PotentialOptimum())
    assert optimum.policy([1.0]) == pytest.approx([-0.35457668] * 2, abs=1e-8)
    assert optimum.closed_loop.gain == pytest.approx(0.00066166 * exposure, abs=1e-8)
    assert optimum.certificate.kind == "exact"
    assert optimum.bound == pytest.approx(optimum.objective)
    assert eq.solve(game, eq.Nash()).policy([1.0]) == pytest.approx([-0.34405337] * 2, abs=1e-8)


def test_duopoly():
    game, x = eq.games.duopoly(), [[0, 0], [1, 0], [0, 1]]
    optimum = eq.solve(game, eq.PotentialOptimum())
    assert optimum.policy(x)[:, 0] == pytest.approx(
        0.625 - np.array([0, 0.30393, 0.07107]), abs=1e-5
    )
    assert optimum.closed_loop.gain == pytest.approx(1.611877, abs=1e-6)
    nash = eq.solve(game, eq.Nash())
    assert nash.policy(x)[:, 0] == pytest.approx(
        0.66847 - np.array([0, 0.29512, 0.07585]), abs=1e-5
    )
    played = eq.simulate(game, nash.policy, steps=600, runs=1).returns[0]
    assert nash.values == pytest.approx(played)


@pytest.mark.parametrize(
    ("options", "optimal", "nash", "gain"),
    [
        ({}, 0.275, 0.3548387, 1.084497),
        ({"players": 3, "shock": 0.2}, 0.1833333, 0.2619048, 2.681425),
    ],
)
def test_fish_war(options, optimal, nash, gain):
    game = eq.games.fish_war(**options)
    optimum = eq.solve(game, eq.PotentialOptimum())
    assert optimum.policy(STOCKS) / STOCKS == pytest.approx(optimal, rel=1e-3)
    assert optimum.closed_loop.gain == pytest.approx(gain, rel=1e-3)
    assert eq.solve(game, eq.Nash()).policy(STOCKS) / STOCKS == pytest.approx(nash, rel=3e-3)


@pytest.mark.parametrize("discount", [0.8, 0.9, 0.95])
def test_a_stock_that_only_shrinks_is_never_emptied(regulator, discount):
    cake = regulator(
        rewards=lambda x, u, w: jnp.log(u),
        dynamics=lambda x, u, w: x - u.sum(),
        actions=[eq.Box(0, 1)] * 2,
        states=eq.Box(0, 1),
        region=eq.Box(0.05, 1),
        discount=discount,
    )
    left = 1 - discount
    exact = np.log(left / 2) / left + discount * np.log(discount) / left**2
    assert eq.solve(cake, eq.PotentialOptimum()).values == pytest.approx(exact, rel=1e-5)


def test_network_flow_optimum(network, network_optimum):
    assert network_optimum.objective_error < 0.002
    assert 0.9999 * 16.378 < network_optimum.objective < network_optimum.bound < 16.385
    paths = eq.simulate(network, network_optimum.policy, steps=150, runs=50)
    inflow = paths.actions[..., :2] + paths.actions[..., 2:]
    assert paths.actions.min() >= 0
    assert (inflow - np.minimum(0.4, paths.states[:, :-1] / 1.25)).max() <= 1e-12
    assert not network_optimum.closed_loop.holds
    assert network_optimum.closed_loop.gain == pytest.approx(0.093, abs=0.001)


def test_network_flow_equilibrium_by_a_second_opinion(network):
    value, gain = oracle.value_and_gain(eq.solve(network, eq.Nash()).policy, 0, 1.25)
    assert value == pytest.approx(11.139, abs=0.01)
    assert gain < 1e-4 * value


def test_of_two_equilibria_the_one_of_higher_welfare_is_found(regulator):
    game = regulator(
        rewards=lambda x, u, w: u.prod() * 2.5 - u * 1.5 + x[0],
        dynamics=lambda x, u, w: 0.5 * x,
        actions=[eq.Box(0, 1)] * 2,
    )
    assert eq.certify(game, lambda x: jnp.zeros(2), eq.Nash()).holds
    assert eq.solve(game, eq.Nash()).policy([0.3]) == pytest.approx([1, 1], abs=1e-3)


def test_patient_users_do_not_unsettle_the_grid():
    solution = eq.solve(
        eq.games.network_flow(discount=0.99), eq.PotentialOptimum(), method=eq.Grid(nodes=22)
    )
    assert solution.objective == pytest.approx(106.546, abs=0.005)


@pytest.mark.parametrize("build", [eq.games.energy_storage, eq.games.power_control])
def test_the_other_built_ins_have_certified_equilibria(build):
    solution = eq.solve(build(), eq.Nash())
    assert solution.certificate.violation <= 1e-9
    assert solution.values[0] == pytest.approx(solution.values[1], rel=1e-3)


def test_many_states_come_near_the_convex_plan():
    game = eq.games.network_flow(users=4, relays=5, paths=2, top_gain=2)
    solution = eq.solve(game, eq.PotentialOptimum())
    assert solution.method == "Gradient"
    assert 0.998 * solution.bound < solution.objective < solution.bound


def test_the_papers_penalty_gives_a_feasible_policy(network):
    solution = eq.solve(
        network, eq.PotentialOptimum(), method=eq.Penalty(steps=300), tolerance=3e-3
    )
    assert solution.objective > 16.33
    assert solution.certificate.violation <= 1e-12


def test_a_time_limit_ends_with_a_feasible_candidate(network):
    with pytest.raises(eq.NotCertified) as caught:
        eq.solve(network, eq.Nash(), time_limit=1e-3)
    assert caught.value.solution.stopped == "time limit"
    assert caught.value.solution.certificate.violation <= 1e-12


@pytest.mark.parametrize(
    ("concept", "method", "message"),
    [
        (eq.Correlated(), None, "takes Nash"),
        (eq.Nash(), eq.DBCPI(), "must be one such as Riccati"),
        (eq.Nash(), eq.Riccati(), "needs quadratic"),
        (eq.Nash(), eq.Grid(nodes=10**6), "at most"),
    ],
)
def test_what_does_not_fit_is_refused(fish_war, concept, method, message):
    with pytest.raises(eq.InputError, match=message):
        eq.solve(fish_war, concept, method=method)


def test_residuals_vanish_only_at_the_optimum(regulator):
    game, concept = regulator(), eq.PotentialOptimum()
    assert eq.solve(game, concept).residuals.stationarity < 1e-3
    assert residuals(game, lambda x: -0.2 * jnp.tile(x, 2), concept).stationarity > 0.02


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_newton_steps_meet_the_optimality_conditions(seed, size):
    rng = np.random.default_rng(seed)
    root, gradient = rng.normal(size=(size, size)), rng.normal(size=size)
    hessian, rows = -root @ root.T - np.eye(size), rng.normal(size=(8, size))
    room = rng.random(8) * (rng.random(8) < 0.7)
    step, prices = np.zeros((1, size)), np.zeros((1, 8))
    newton_steps(gradient[None], hessian[None], rows[None], room[None], step, prices)
    slack = room - rows @ step[0]
    assert slack.min() >= -1e-12
    assert nnls(rows.T * (slack < 1e-9), gradient + hessian @ step[0])[1] < 2e-3
    assert prices[0] @ rows == pytest.approx(gradient + hessian @ step[0], abs=2e-3)


@pytest.mark.parametrize("concept", [eq.Nash(), eq.PotentialOptimum()], ids=["nash", "potential"])
def test_the_grid_holds_an_unstable_system(concept):
    solution = eq.solve(families.unstable(0, 1), concept, method=eq.Grid(nodes=32))
    paths = eq.simulate(solution.game, solution.policy, steps=30, runs=20)
    assert np.abs(paths.states[:, -1]).max() < 0.3


def test_the_grid_meets_the_closed_form_of_an_unstable_regulator():
    known = families.regulator(1, disguised=True)
    x = np.array([[-1.0], [0.3], [1.1]])
    exact = np.array([known.policy(0)(state) for state in x])
    assert eq.solve(known.game, eq.Nash()).policy(x) == pytest.approx(exact, rel=2e-3)
