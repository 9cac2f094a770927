"""Which Nash equilibrium comes back."""

from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import equipoise as eq
from equipoise.finite.solvers.layout import lay_out
from equipoise.finite.solvers.nash.symmetry import symmetry_of
from tests.fixtures import oracle
from tests.fixtures.families import random_game, warehouse
from tests.fixtures.nash_families import alternating_prices, oligopoly, race

seeds = st.integers(0, 10**6)


def symmetric(table):
    return eq.FiniteGame.normal_form([table, np.transpose(table)])


def stag_hunt(stag=4):
    return symmetric([[stag, 0], [3, 3]])


def test_the_best_and_the_worst():
    game = symmetric([[6, 2], [7, 0]])
    assert eq.solve(game, eq.Nash(eq.Value(1))).values[0] == pytest.approx([2, 7])
    assert eq.solve(game, eq.Nash(eq.Egalitarian())).objective == pytest.approx(14 / 3)
    worst = eq.solve(game, eq.Nash(-eq.Welfare(), [eq.Value(0) >= 5]))
    assert worst.values[0] == pytest.approx([7, 2])
    assert worst.bound >= worst.objective
    with pytest.raises(eq.Impossible):
        eq.solve(game, eq.Nash(subject_to=[eq.Welfare() >= 11]))


def test_an_objective_does_as_well_as_many_fresh_starts():
    game = eq.FiniteGame(*random_game(4, (3, 3), 0))
    welfares = [own.start_values.sum() for own in eq.solve_many(game, eq.Nash(), 20)]
    assert eq.solve(game, eq.Nash(eq.Welfare())).objective >= max(welfares) - 1e-5
    assert eq.solve(game, eq.Nash(-eq.Welfare())).objective >= -min(welfares) - 1e-5


def test_both_players_win_a_race():
    assert eq.solve(eq.FiniteGame(*race()), eq.Nash()).start_values == pytest.approx([72.9, 72.9])


def test_at_worst_neither_wins_a_race():
    assert eq.solve(eq.FiniteGame(*race()), eq.Nash(-eq.Welfare())).objective >= -1e-3


def test_conventions_keep_independent_robots_from_hazards():
    game, hazards = warehouse(5, 32)
    solution = eq.solve(eq.FiniteGame(*game), eq.Nash(eq.Safety(hazards)))
    policy = np.asarray(solution.policy)
    assert oracle.gap(game, policy) <= 1e-7
    assert oracle.visitation(game, policy)[hazards].sum() < 0.09  # one run of satisficing: 0.098


@pytest.mark.parametrize(("firms", "levels"), [(2, 9), (3, 4)])
def test_like_firms_play_alike(firms, levels):
    arrays = oligopoly(firms, levels)
    solution = eq.solve(eq.FiniteGame(*arrays), eq.Nash())
    assert oracle.gap(arrays, solution.policy) <= 1e-7
    strategies = np.reshape(solution.strategies, (*[levels] * firms, firms, 3))
    for order in permutations(range(firms)):
        swapped = strategies.transpose(*order, firms, firms + 1)[..., order, :]
        assert swapped == pytest.approx(strategies, abs=1e-9)


@given(seeds, st.integers(2, 4))
def test_symmetric_games_with_shuffled_states(seed, actions):
    rewards, transitions, discount, initial = random_game(6, (actions, actions), seed)
    mirror = [0, 1, 3, 2, 5, 4]
    moves = transitions.toarray().reshape(6, actions, actions, 6)
    moves = (moves + moves[mirror].swapaxes(1, 2)[..., mirror]) / 2
    rewards[:, 1] = 3 * rewards[mirror, 0].swapaxes(1, 2) + 1
    strategies = np.array(eq.solve(eq.FiniteGame(rewards, moves, discount), eq.Nash()).strategies)
    assert strategies[:, 0] == pytest.approx(strategies[mirror, 1], abs=1e-9)
    moves[0, 0, 1] = initial
    broken = eq.FiniteGame(rewards, moves, discount)
    assert symmetry_of(broken, lay_out(broken)) is None


@pytest.mark.parametrize(("chance", "reached"), [(0, 0), (0.75, 0.6), (1, 1)])
def test_a_start_stays_on_its_branch_even_an_unstable_one(chance, reached):
    start = [np.outer(*[[chance, 1 - chance]] * 2)]
    solution = eq.solve(
        stag_hunt(5), eq.Nash(), start=eq.solve(stag_hunt(), eq.Nash(), start=start)
    )
    assert solution.strategies[0][0][0] == pytest.approx(reached)


def test_each_equilibrium_of_a_markov_game_is_followed():
    arrays = random_game(8, (3, 3), 5)
    noise = np.random.default_rng(0).normal(0, 1e-5, arrays.rewards.shape)
    nearby = eq.FiniteGame(*arrays._replace(rewards=arrays.rewards + noise))
    found = eq.solve_many(eq.FiniteGame(*arrays), eq.Nash(), 4)
    assert len(found) == 4
    for one, other in combinations(found, 2):
        assert np.abs(one.start_values - other.start_values).max() > 0.01
    for start in found:
        followed = eq.solve(nearby, eq.Nash(), start=start)
        assert followed.policy == pytest.approx(start.policy, abs=0.01)


def vertices(table):
    """The vertices of {x >= 0, x @ table <= 1}, with their tight sides, by trying every basis."""
    sides = np.vstack([-np.eye(len(table)), table.T])
    levels, found = np.repeat([0, 1], table.shape), {}
    for basis in map(list, combinations(range(len(sides)), len(table))):
        if abs(np.linalg.det(sides[basis])) > 1e-9:
            x = np.linalg.solve(sides[basis], levels[basis])
            if x.sum() > 1e-9 and (sides @ x <= levels + 1e-9).all():
                found[tuple(x.round(9))] = x / x.sum(), sides @ x >= levels - 1e-9
    return found.values()


@given(seeds, st.integers(1, 4), st.integers(1, 4), st.sampled_from([2, 3, 1000]))
def test_all_extreme_equilibria_of_degenerate_games(seed, rows, columns, levels):
    payoffs = 1 + np.random.default_rng(seed).integers(levels, size=(2, rows, columns))
    expected = [
        np.outer(x, y)
        for x, x_tight in vertices(payoffs[1])
        for y, y_tight in vertices(payoffs[0].T)
        if (x_tight | np.roll(y_tight, rows)).all()
    ]
    found = eq.solve_many(eq.FiniteGame.normal_form(payoffs * 0.1 / 3 + 0.7), eq.Nash(), 1000)
    assert len(found) == len(expected)
    assert all(any(np.allclose(own.policy[0], policy) for own in found) for policy in expected)


def test_a_coordination_game_has_an_equilibrium_for_each_set_of_actions():
    game = symmetric(np.eye(5))
    assert [len(eq.solve_many(game, eq.Nash(), count)) for count in (7, 100)] == [7, 31]


def test_a_continuous_game_takes_no_objective():
    with pytest.raises(eq.InputError, match="of a finite game"):
        eq.Nash(eq.Welfare()).check("continuous")


def test_welfare_finds_the_kinked_demand_curve_at_the_monopoly_price():
    best = eq.solve(alternating_prices(0.99), eq.Nash(eq.Welfare()))
    assert best.objective == pytest.approx(3 * 3 / (1 - 0.99))
    assert best.optimal
