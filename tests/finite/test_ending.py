"""The discount 1, against the same game with its chance of ending written as a discount."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import equipoise as eq
from tests.fixtures import oracle
from tests.fixtures.extremes import with_forbidden_actions
from tests.fixtures.families import random_game
from tests.fixtures.timed import ending

COSTS = np.random.default_rng(0).random((6, 2, 2))


@pytest.mark.parametrize(
    "concept",
    [
        eq.Nash(),
        eq.Correlated(eq.Welfare()),
        eq.CoarseCorrelated(eq.Cost(COSTS)),
        eq.Logit(0.1),
        eq.Nash(constraints=[eq.Cost(COSTS) <= 4]),
    ],
    ids=lambda own: own.name,
)
def test_an_end_of_play_serves_as_a_discount(concept):
    arrays = random_game(6, (2, 2), 0, discount=0.9)
    solution = eq.solve(eq.FiniteGame(*ending(arrays)), concept)
    verdict = eq.certify(eq.FiniteGame(*arrays), solution.policy, concept)
    assert solution.certificate.kind == "exact"
    assert verdict.gap <= 2e-7
    assert verdict.values == pytest.approx(solution.values)
    assert solution.visitation == pytest.approx(10 * oracle.visitation(arrays, solution.policy))


@pytest.mark.parametrize("discount", [0.5, 0.999, 1 - 1e-6])
@pytest.mark.parametrize("penalty", [1, 1e12])
def test_long_play_and_penalties_change_no_value(discount, penalty):
    arrays = random_game(6, (2, 2), 1, discount=discount, zero_sum=True)
    game = eq.FiniteGame(*ending(with_forbidden_actions(arrays, penalty)))
    expected = eq.solve(eq.FiniteGame(*arrays), eq.Nash()).values
    assert eq.solve(game, eq.Nash()).values == pytest.approx(expected, 1e-5)


def test_a_share_is_the_number_of_visits():
    # Staying keeps a chance of three in four to be there again.
    game = eq.FiniteGame([[[0, 0]]], [[[0.0], [0.75]]], 1)
    solution = eq.solve(game, eq.Correlated(eq.Share([0]), [eq.Share([0]) <= 3]))
    assert (solution.objective, solution.bound) == pytest.approx((3, 3))


@given(seed=st.integers(0, 999))
def test_it_is_refused_just_where_play_can_go_on(seed):
    rng = np.random.default_rng(seed)
    moves = (rng.random((5, 2, 5)) < 0.25) * 1.0
    moves /= moves.sum(axis=2, keepdims=True).clip(1)
    lasting, steps = np.ones(5), np.zeros(5)
    for _ in range(3000):
        lasting, steps = (moves @ lasting).max(axis=1), 1 + (moves @ steps).max(axis=1)
    if lasting.max() > 0.999:
        with pytest.raises(eq.InputError, match="can go on for ever"):
            eq.FiniteGame(np.ones((5, 1, 2)), moves, 1)
    else:
        game = eq.FiniteGame(np.ones((5, 1, 2)), moves, 1)
        assert game.longest >= steps.max() - 1e-9
        assert eq.solve(game, eq.Nash()).values[:, 0] == pytest.approx(steps)


def test_the_refusal_names_a_cycle_and_the_remedy():
    def step(state, actions):
        return [1, 1], {"in": "a", "a": "b", "b": "a"}[state] if actions == ("go", "go") else None

    cycle = r"from state 'a' under the actions \(go, go\) to state 'b' .* back to 'a'; give a horiz"
    with pytest.raises(eq.InputError, match=cycle):
        eq.games.from_rule(step, "in", [["stop", "go"]] * 2, [1, 0.5])


def test_play_that_ends_only_in_theory_is_refused():
    moves = 0.9 * np.eye(30, k=1) + 0.1 * np.eye(30, k=-1)
    moves[-1, -1] = 0.9
    with pytest.raises(eq.InputError, match="as good as for ever"):
        eq.FiniteGame(np.ones((30, 1, 1)), moves[:, None], 1)
