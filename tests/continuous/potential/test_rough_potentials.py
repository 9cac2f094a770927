"""Potentials of games with kinks, steps, ties and rare events."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import equipoise as eq
from equipoise.continuous.compiled import rowwise

SIDES, FIRST = np.array([1.0, -1.0]), np.array([1.0, 0.0])


def game_of(rewards, players=2, **changes):
    arguments = {
        "rewards": rewards,
        "dynamics": lambda x, u, w: 0.5 * x + 0.2 * u.mean(),
        "actions": [eq.Box(0, 1)] * players,
        "states": eq.Box(0, 1),
        "initial": [0.5],
        "discount": 0.9,
    }
    return eq.ContinuousGame(**arguments | changes)


WITHOUT = {
    "chase": lambda x, u, w: SIDES * jnp.abs(u[0] - u[1]) - u**2,
    "weakest link": lambda x, u, w: SIDES * u.min() - (u - 0.5) ** 2,
    "Bertrand": lambda x, u, w: u * (1 - u) * (u < u[::-1]),
    "all-pay auction": lambda x, u, w: 1.0 * (u > u[::-1]) - u**2,
    "exact tie": lambda x, u, w: FIRST * (u[0] == u[1]) - u**2,
    "narrow tie": lambda x, u, w: FIRST * (jnp.abs(u[0] - u[1] - 0.123) < 1e-6) - u**2,
    "rare thresholds": lambda x, u, w: FIRST * (u[0] > 0.9999) * (abs(u[1] - 0.37) < 1e-5) - u**2,
    "beside a penalty": lambda x, u, w: 1e-3 * FIRST * (u[0] > u[1]) - 1e12 * (u > 0.2) + u,
    "a step in a shared state": lambda x, u, w: FIRST * (x[0] > 0.9999) - u**2,
    "a steep but smooth contest": lambda x, u, w: jnp.tanh(1e7 * (u - u[::-1])) - u**2,
}


@pytest.mark.parametrize("name", WITHOUT)
def test_the_witness_is_a_cycle_round_which_the_rewards_disagree(name):
    found = eq.potential(game := game_of(WITHOUT[name]))
    witness = found.witness
    assert not found.exists
    start, end = np.concatenate(witness.point), np.concatenate(witness.opposite)
    first = np.array([entry in witness.variables[0] for entry in ("x[0]", "u[0]", "u[1]")])
    z = np.array([start, np.where(first, end, start), np.where(first, start, end), end])
    signs = [1, -1, -1, 1] if len(witness.variables) == 2 else [-1, 1, 0, 0]
    differences = signs @ game.step(z[:, :1], z[:, 1:], np.zeros((4, 1)))[0]
    assert differences[list(witness.players)] == pytest.approx(witness.derivatives, abs=1e-9)
    assert abs(differences @ (SIDES * found.weights)) == pytest.approx(witness.size, abs=1e-9)
    assert witness.size > 1e-4
    with pytest.raises(eq.InputError, match=r"no potential: from x = .* difference"):
        found.function([0.5], [0.5, 0.5])


def congestion(u):
    """Each user of a road pays the number of its users; Rosenthal's potential follows."""
    users = jnp.array([(u > 0.5).sum(), (u <= 0.5).sum()])
    return -jnp.where(u > 0.5, users[0], 2 * users[1]), -(users * (users + 1) / 2) @ np.array(
        [1, 2]
    )


def cournot(x, u):
    profits = u * (2 - u.sum()) - 0.3 * (u > 0) + x[0]
    return profits, 2 * u.sum() - (u.sum() ** 2 + u @ u) / 2 - 0.3 * (u > 0).sum() + x[0]


def common(term, own):
    """A common term, one of each player's own action, and one of the others' alone."""

    def both(x, u):
        others = jnp.floor(3 * jnp.roll(u, 1))
        return term(x, u) + own(u) + others, term(x, u) + own(u).sum()

    return both


WITH = {
    "fixed costs": cournot,
    "congestion": lambda x, u: congestion(u),
    "a shared kink": common(lambda x, u: jnp.minimum(u.min(), x[0]), lambda u: -(u**2)),
    "a shared step": common(lambda x, u: 1.0 * (u.sum() > 2 * x[0]), lambda u: -abs(u - 0.3)),
    "a shared tie": common(lambda x, u: 1.0 * (u[0] == u[1]), jnp.sqrt),
    "a penalty": common(lambda x, u: u.prod() - 1e12 * (u.sum() > 1), lambda u: u),
}


def assert_is_potential(found, exact, x, u, within=1e-6):
    assert np.ptp(found.function(x, u) - rowwise(exact, chunk=64)(x, u)) < within


def lattice(players):
    z = np.random.default_rng(0).integers(0, 9, (40, 1 + players)) / 8
    return z[:, :1], z[:, 1:]


@pytest.mark.parametrize("name", WITH)
def test_the_potential_is_right_across_the_jumps(name):
    units = np.array([1, 1e-4, 3]) if name in ("congestion", "a shared step") else np.ones(3)
    found = eq.potential(game_of(lambda x, u, w: units * WITH[name](x, u)[0], players=3))
    assert found.exists and found.weights == pytest.approx(1 / units)
    within = 1e-3 if name == "a penalty" else 1e-9  # the last digits of 1e12
    assert_is_potential(found, lambda x, u: WITH[name](x, u)[1], *lattice(3), within)


def test_one_players_potential_is_its_reward_to_the_last_digit():
    game = game_of(
        lambda x, u, w: u + x - 1e12 * (u > 0.1), players=1, dynamics=lambda x, u, w: x / 2
    )
    assert eq.potential(game).function([0.25], [0.1]) == 0.35


def test_only_feasible_play_counts():
    def rewards(x, u, w):
        room = x[0] - u.sum()
        return jnp.where(room < -1e-9, FIRST, jnp.sqrt(abs(room)) - 0.2 * (u > 0) + u[::-1] ** 2)

    found = eq.potential(game_of(rewards, constraints=lambda x, u: u.sum() - x))
    x, u = lattice(2)
    assert_is_potential(
        found, lambda x, u: (x[0] - u.sum()) ** 0.5 - 0.2 * (u > 0).sum(), x, u * x / 2
    )


def test_players_who_are_tied_by_an_equality_are_judged_by_their_rewards():
    def game(sign):
        return game_of(
            lambda x, u, w: np.array([1, sign, 0, 0]) * u[0] * u[1] - (u > 0.2),
            players=4,
            constraints=lambda x, u: SIDES * (u[0] + u[1] - 1),
        )

    assert eq.potential(game(1)).exists and not eq.potential(game(-1)).exists


def test_a_step_in_the_noise_counts_by_its_chance():
    def game(mean):
        def rewards(x, u, w):
            return jnp.array([1e4 * (w < 1e-4 * u[0] * u[1]), mean * u[0] * u[1]]) - u**2

        return game_of(rewards, noise=eq.Uniform(0, 1))

    found = eq.potential(game(1))
    assert found.weights == pytest.approx([1, 1])
    assert_is_potential(found, lambda x, u: u.prod() - u @ u, *lattice(2))
    assert not eq.potential(game(-0.01)).exists


def test_a_rare_event_can_spoil_a_potential():
    game = game_of(lambda x, u, w: FIRST * (w > 4) * u.prod() - u**2, noise=eq.Normal(0, 1))
    assert eq.potential(game).witness.size == pytest.approx(3.167e-5, rel=1e-3)


@pytest.mark.parametrize(
    "event",
    [
        lambda u, w: w < 0.03 * u,
        lambda u, w: w < 1e-6 * u,
        lambda u, w: u * (w < 1e-5),
        lambda u, w: u > 0.9999,
        lambda u, w: abs(u - 0.37) < 1e-6,
    ],
)
def test_a_state_that_moves_only_by_a_step_or_a_rare_event_is_owned(event):
    game = game_of(
        lambda x, u, w: -(u**2),
        dynamics=lambda x, u, w: jnp.array([event(u[0], w), x[0] > 0.999, x[2] / 2]),
        noise=eq.Uniform(0, 1),
        initial=[0, 0, 0],
    )
    assert eq.potential(game).moves.tolist() == [[True, True, False], [False] * 3]


def test_slopes_that_are_nan_decide_nothing():
    def game(sign):
        return game_of(lambda x, u, w: np.array([1, sign]) * u.prod() + jnp.sqrt(0 * u))

    assert eq.potential(game(1)).function([0.5], [0.5, 0.5]) == pytest.approx(0.25)
    assert not eq.potential(game(-1)).exists


@settings(max_examples=5, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32), flawed=st.booleans())
def test_a_table_of_steps_has_a_potential_unless_one_cell_is_changed(seed, flawed):
    rng = np.random.default_rng(seed)
    cuts, shared = np.sort(rng.random((2, 3)) ** 4), rng.normal(size=(4, 4))
    units = 10.0 ** rng.integers(-6, 6, 2)
    tables = shared + np.array([np.tile(rng.normal(size=4), (4, 1)), np.zeros((4, 4))])
    tables[(0, *rng.integers(4, size=2))] += 1e-3 * flawed

    def rewards(x, u, w):
        row, column = (u[:, None] > cuts).sum(axis=1)
        return units * jnp.asarray(tables)[:, row, column]

    assert eq.potential(game_of(rewards)).exists != flawed


@pytest.mark.parametrize(("own", "common"), [(1, 0), (1, 1)])
def test_noise_at_moving_kinks_in_own_and_common_terms(own, common):
    def rewards(x, u, w):
        sales = own * jnp.minimum(x[0] * u, w) + common * jnp.minimum(u.prod(), w)
        return sales - u * u.sum()

    def expected(x, u):
        sold = np.column_stack([x * u, u.prod(axis=1)])
        costs = (u**2).sum(axis=1) + u.prod(axis=1)
        return (sold - sold**2 / 2) @ [own, own, common] - costs

    game = game_of(rewards, dynamics=lambda x, u, w: x, noise=eq.Uniform(0, 1))
    x, u = np.hsplit(np.random.default_rng(0).random((20, 3)), [1])
    found = eq.potential(game)
    changes = found.function(x, u) - found.function(x, u[::-1])
    assert changes == pytest.approx(expected(x, u) - expected(x, u[::-1]), abs=1e-9)
    # Along a state that nobody moves, it follows the mean reward at one and the same action.
    held = np.tile(found._source.reference[1:], (20, 1))
    mean = own * (x * held - (x * held) ** 2 / 2).mean(axis=1)
    assert np.ptp(found.function(x, held) - mean) < 1e-9
