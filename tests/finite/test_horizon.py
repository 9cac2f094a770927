"""Games with a horizon, against a plain backward induction and against a clock in the state."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import equipoise as eq
from tests.fixtures import oracle
from tests.fixtures.extremes import VARIANTS, with_forbidden_actions
from tests.fixtures.families import random_game, warehouse
from tests.fixtures.nash_families import awkward_game, oligopoly, race
from tests.fixtures.timed import induction, visits, with_a_clock, with_horizon

CONCEPTS = eq.Nash(), eq.Correlated(), eq.CoarseCorrelated(), eq.Logit(0.2)
SMALL = [(3,), (2, 2), (3, 4), (2, 2, 2)]
each_concept = pytest.mark.parametrize("concept", CONCEPTS, ids=lambda own: own.name)


def truth(arrays, policy, concept, terminal=None):
    return induction(arrays, policy, terminal, concept.informed, getattr(concept, "scale", 0))


def drawn(seed):
    rng, arrays = np.random.default_rng(seed), awkward_game(seed, 6, SMALL)
    arrays = arrays._replace(discount=float(rng.choice([0, 0.5, 1 - 1e-9, 1, 1])))
    sizes = np.abs(arrays.rewards).max(axis=(0, *range(2, arrays.rewards.ndim)))
    terminal = sizes * rng.integers(-2, 3, arrays.rewards.shape[:2]) * rng.integers(2)
    return arrays, int(rng.choice([1, 2, 9])), terminal, 1e-12 * sizes


@each_concept
@given(seed=st.integers(0, 999))
def test_one_pass_gives_an_equilibrium(concept, seed):
    arrays, steps, terminal, tiny = drawn(seed)
    solution = eq.solve(with_horizon(arrays, steps, terminal), concept)
    values, gains = truth(arrays, solution.policy, concept, terminal)
    assert (solution.method, solution.certificate.kind) == ("backward induction", "exact")
    assert (np.abs(solution.values - values) <= 100 * tiny + 1e-12).all()
    assert (gains <= 1e4 * tiny + 1e-9 * isinstance(concept, eq.Logit)).all()


@each_concept
@given(seed=st.integers(0, 999))
def test_the_gains_of_any_policy_are_exact(concept, seed):
    (arrays, steps, terminal, tiny), rng = drawn(seed), np.random.default_rng(seed)
    states, _, *counts = arrays.rewards.shape
    policy = rng.dirichlet(np.ones(np.prod(counts)), (steps, states)).reshape(-1, states, *counts)
    if concept.independent:
        policy = np.ones((steps, states))
        for count in counts:
            own = rng.dirichlet(np.ones(count), (steps, states))
            policy = np.einsum("ts...,tsa->ts...a", policy, own)
    verdict = eq.certify(with_horizon(arrays, steps, terminal), policy, concept)
    gains = truth(arrays, policy, concept, terminal)[1].clip(0)
    assert (np.abs(verdict.gains - gains) <= 100 * tiny + 1e-12 * (concept.name == "logit")).all()
    assert verdict.holds or verdict.gains[verdict.step, verdict.state, verdict.player] > 0


@each_concept
@pytest.mark.parametrize("variant", VARIANTS)
def test_big_numbers_hide_no_gain(concept, variant):
    arrays = VARIANTS[variant](random_game(8, (2, 2, 2), 1))
    solution = eq.solve(with_horizon(arrays, 6), concept)
    assert truth(arrays, solution.policy, concept)[1][:, :8].max() <= 1e-8


@pytest.mark.parametrize(
    ("penalty", "shift", "discount"), [(1e12, 0, 1), (1, 1e6, 1), (1e9, -1e3, 1 - 1e-12)]
)
def test_a_small_gain_at_the_last_step_fails(penalty, shift, discount):
    plain = random_game(5, (2, 2), 3, discount=discount)
    arrays = with_forbidden_actions(plain, penalty)
    game = with_horizon(arrays._replace(rewards=arrays.rewards + shift), 50)
    policy = np.array(eq.solve(game, eq.Correlated()).policy)
    policy[-1, 2, :2, :2] = 0.9999 * policy[-1, 2, :2, :2] + 0.0001 / 4
    verdict = eq.certify(game, policy, eq.Correlated())
    assert not verdict.holds
    assert verdict.gain == pytest.approx(truth(arrays, policy, eq.Correlated())[1].max(), 1e-3)


def test_it_is_an_equilibrium_of_the_game_with_a_clock():
    arrays, terminal = random_game(6, (3, 3), 0), np.random.default_rng(0).normal(size=(6, 2))
    solution = eq.solve(with_horizon(arrays, 7, terminal), eq.Correlated(eq.Welfare()))
    clocked = with_a_clock(arrays, 7, terminal)
    policy = np.concatenate([*solution.policy, solution.policy[0]])
    assert oracle.gap(clocked, policy) <= 1e-7
    assert oracle.values(clocked, policy)[:42] == pytest.approx(solution.values.reshape(42, 2))
    other = eq.solve(eq.FiniteGame(*clocked), eq.Correlated(eq.Welfare()))
    assert other.objective - 0.02 <= solution.objective <= other.bound + 1e-6
    assert other.objective <= solution.bound + 1e-6


def test_long_play_nears_the_stationary_values():
    arrays = random_game(5, (3, 3), 2, zero_sum=True)
    values = eq.solve(with_horizon(arrays, 600), eq.Nash()).values
    assert values[0] == pytest.approx(eq.solve(eq.FiniteGame(*arrays), eq.Nash()).values, abs=1e-6)


@pytest.mark.parametrize("concept", [eq.Correlated, eq.CoarseCorrelated, eq.Nash])
@pytest.mark.parametrize("discount", [0.8, 1.0])
def test_objectives_and_limits_count_the_steps(concept, discount):
    arrays, rng = random_game(4, (2, 2), 5, discount=discount), np.random.default_rng(0)
    costs, game = rng.random((4, 2, 2)), with_horizon(arrays, 4, rng.normal(size=(4, 2)))
    safest = eq.solve(game, concept(eq.Safety([0])))
    solution = eq.solve(game, concept(eq.Cost(costs), [eq.Safety([0]) <= safest.objective + 0.03]))
    unit = 1 - discount or 1 / 4
    played = visits(arrays, solution.policy)
    assert solution.visitation == pytest.approx(unit * played.sum(axis=(1, 2)))
    assert solution.limits[0].reached == pytest.approx(solution.visitation[0])
    assert solution.bound <= solution.objective == pytest.approx((played * costs).sum())
    for other in eq.solve_many(game, concept(), 3):
        assert safest.bound <= other.visitation[0] + 1e-9


def test_one_player_is_optimal_and_a_limit_can_be_impossible():
    rewards, moves = np.zeros((2, 1, 2)), np.tile(np.eye(2), (2, 1, 1))
    game = eq.FiniteGame(rewards, moves, 1, [1, 0], horizon=5)
    solution = eq.solve(game, eq.Correlated(eq.Share([1])))
    assert solution.optimal
    assert solution.objective == pytest.approx(4 / 5)
    with pytest.raises(eq.Impossible):
        eq.solve(game, eq.Correlated(subject_to=[eq.Share([1]) >= 0.81]))


def test_ties_are_spent_on_the_objective():
    arrays, unsafe = warehouse(3, 1, discount=1.0)
    game = with_horizon(arrays, 8)
    plain, safe = (eq.solve(game, eq.Correlated(own)) for own in (None, eq.Safety(unsafe)))
    assert safe.objective <= plain.visitation[unsafe].sum()
    assert truth(arrays, safe.policy, safe.concept)[1].max() <= 1e-7 * 3 * 8


def test_a_budget_binds_the_deviator():
    # Working pays 1, and 2 where it is the last step; there is fuel for one and a half steps.
    moves = np.tile(np.eye(2), (2, 1, 1))
    game = eq.FiniteGame([[[0, 1]]] * 2, moves, 1, [1, 0], horizon=3, terminal=[[0], [1]])
    concept = eq.Nash(constraints=[eq.Cost([[0, 1]] * 2) <= 1.5])
    solution = eq.solve(game, concept)
    assert solution.start_values == pytest.approx([2.5], abs=1e-6)
    assert eq.certify(game, np.full((3, 2, 2), 0.5), concept).gain == pytest.approx(0.5)


def test_symmetric_games_get_symmetric_play_unless_both_gain():
    solution = eq.solve(with_horizon(oligopoly(2, 4), 10), eq.Nash())
    values = solution.values.reshape(10, 4, 4, 2)
    assert values[..., 0] == pytest.approx(values[..., 1].swapaxes(1, 2))
    assert eq.solve(with_horizon(race(1.0), 6), eq.Nash()).start_values == pytest.approx([100] * 2)


@pytest.mark.parametrize("concept", [eq.Nash(), eq.Correlated(), eq.Logit(0.05)], ids=repr)
def test_many_equilibria_and_a_start_at_each(concept):
    arrays = random_game(6, (3, 3), 0, discount=1.0)
    solutions = eq.solve_many(with_horizon(arrays, 4), concept, 3)
    noise = 1e-5 * np.random.default_rng(0).random(arrays.rewards.shape)
    nearby = with_horizon(arrays._replace(rewards=arrays.rewards + noise), 4)
    assert len(solutions) == 3
    for own in solutions:
        assert eq.solve(nearby, concept, start=own).values == pytest.approx(own.values, abs=5e-3)


def test_a_method_of_ones_own_sees_the_given_game():
    class Lazy:
        def candidates(self, game, concept, *, tolerance, seed):
            yield np.full((game.horizon, len(game.states), 2), 0.5)

    game = eq.FiniteGame(np.zeros((2, 1, 2)), np.full((2, 2, 2), 0.5), 1, horizon=3)
    assert eq.solve(game, eq.Nash(), method=Lazy()).strategies[2][1][0].tolist() == [0.5, 0.5]


def test_the_transitions_are_not_repeated_for_each_step():
    game = with_horizon(random_game(100, (2, 2), 0, successors=None), 40)
    eq.solve(with_horizon(random_game(3, (2, 2), 0), 2), eq.Nash())
    tracemalloc.start()
    eq.solve(game, eq.Nash())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * game.transitions.data.nbytes


ONE = np.zeros((2, 1, 1)), np.full((2, 1, 2), 0.5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"horizon": 0}, "horizon must be a whole number"),
        ({"horizon": 2.5}, "horizon must be a whole number"),
        ({"horizon": 10**9}, "the limit is"),
        ({"terminal": [[1], [2]]}, "give the game a horizon"),
        ({"horizon": 2, "terminal": [1, 2]}, r"\(2,\), not \(2, 1\)"),
        ({"horizon": 2, "terminal": [[1], [np.nan]]}, "terminal reward .* nan in state '1'"),
    ],
)
def test_bad_timing_is_named(changes, message):
    with pytest.raises(eq.InputError, match=message):
        eq.FiniteGame(*ONE, 0.9, **changes)


def test_a_policy_needs_its_steps():
    with pytest.raises(eq.InputError, match=r"policy\[t\]\[s\]"):
        eq.certify(eq.FiniteGame(*ONE, 1, horizon=3), np.ones((2, 1)), eq.Nash())
    with pytest.raises(eq.InputError, match="needs a game with a horizon"):
        eq.solve(eq.FiniteGame(*ONE, 0.9), eq.Nash(), method=eq.BackwardInduction())
