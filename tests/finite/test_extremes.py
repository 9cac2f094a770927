"""Big penalties and bonuses, patient discounts and tiny limits change no verdict and no value."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import equipoise as eq
from tests.fixtures import exact, extremes, oracle, soundness
from tests.fixtures.families import random_game

seeds, powers = st.integers(0, 10**6), st.integers(6, 12)
CONCEPTS = [eq.Correlated(), eq.CoarseCorrelated(), eq.Nash()]


def nearly_solved(arrays, concept, tremble):
    policy = np.asarray(eq.solve(eq.FiniteGame(*arrays), concept).policy)
    return soundness.spoiled(policy, 0, tremble, np.random.default_rng(0))


@given(seeds, powers, st.sampled_from(CONCEPTS), st.integers(0, 10), st.sampled_from([5, 300]))
@settings(max_examples=12)
def test_a_penalty_that_play_avoids_changes_no_gap(seed, power, concept, digits, states):
    plain = random_game(states, (2, 2), seed, zero_sum=states > 5, discount=0.9)
    policy = nearly_solved(plain, concept, 10.0**-digits)
    before = eq.certify(eq.FiniteGame(*plain), policy, concept)
    padded = np.pad(policy, [(0, 0), (0, 1), (0, 1)])
    forbidden = extremes.with_forbidden_actions(plain, 10.0**power)
    crash = extremes.with_crash_state(plain, 10.0**power)
    for game, given_policy in (forbidden, padded), (crash, np.append(padded, padded[:1], axis=0)):
        after = eq.certify(eq.FiniteGame(*game), given_policy, concept)
        assert after.gains[:states] == pytest.approx(before.gains, rel=1e-6, abs=1e-11)
        assert after.gap == pytest.approx(before.gap, rel=0.5, abs=1e-12)


@pytest.mark.parametrize("penalty", [0, 1e3, 1e12])
@pytest.mark.parametrize("discount", [0.9, 0.9999, 1 - 1e-9, 1 - 1e-14])
@pytest.mark.parametrize("shift", [0, -7, 1e6])
def test_taking_nothing_for_one_never_passes(penalty, discount, shift):
    rewards = [np.array([[1, 0, -penalty]]) + shift, np.array([[0]]) + shift]
    game = eq.FiniteGame(rewards, [[[0, 1]] * 3, [[0, 1]]], discount)
    found = eq.certify(game, [[0, 1, 0], [1]], eq.Nash())
    assert (found.holds, found.kind, found.gain) == (False, "exact", pytest.approx(1))
    assert eq.solve(game, eq.Nash()).policy[0].tolist() == [1, 0, 0]


def test_crash_states_in_the_majority_do_not_hide_a_gain():
    moves = np.eye(4)
    game = eq.FiniteGame(
        [[[1, 0, 0, 0, 0]], *[[[-1e12]]] * 3], [moves[[0, 0, 1, 2, 3]], *[moves[:1]] * 3], 0.9
    )
    assert not eq.certify(game, [np.eye(5)[1], [1], [1], [1]], eq.Nash()).holds
    assert eq.solve(game, eq.Nash()).values[0, 0] == pytest.approx(10, rel=1e-14)


@pytest.mark.parametrize("concept", CONCEPTS)
@pytest.mark.parametrize("lump", [1e9, -1e9])
def test_a_big_amount_that_comes_whatever_is_played_hides_no_gain(concept, lump):
    own = np.array([[3, 0], [4, 1]])
    moves = [np.full((2, 2, 2), [0.9, 0.1]), np.zeros((1, 1, 2))]
    game = eq.FiniteGame([[own, own.T], np.full((2, 1, 1), lump)], moves, 0.9)
    assert not eq.certify(game, [[[1, 0], [0, 0]], [[1]]], concept).holds
    assert eq.solve(game, concept).policy[0].tolist() == [[0, 0], [0, 1]]


def test_a_rare_prize_counts_where_it_is_all_there_is():
    moves = [[[0, 1e-9, 1 - 1e-9], [0, 2e-9, 1 - 2e-9]], [[0, 0, 1]], [[0, 0, 1]]]
    game = eq.FiniteGame([[[0, 0]], [[1e9]], [[0]]], moves, 0.9)
    assert not eq.certify(game, [[1, 0], [1], [1]], eq.Nash()).holds
    assert eq.solve(game, eq.Nash()).values[0, 0] == pytest.approx(1.8)


def test_a_tremble_passes_in_an_ordinary_game_and_not_onto_a_penalty():
    for worst, holds in (-1, True), (-1e9, False):
        game = eq.FiniteGame([[[1, 0, worst]]], np.ones((1, 3, 1)), 0.9)
        assert eq.certify(game, [[1 - 1e-8, 0, 1e-8]], eq.Nash()).holds == holds


def test_nearly_independent_play_is_judged_as_independent_play_too():
    """Both dare at a chance of 1e-5, but never together. Independently, that would cost 100."""
    own, chance = np.array([[0, 1], [0, -1e12]]), 1e-5
    game, policy = eq.FiniteGame.normal_form([own, own.T]), [[1 - 2 * chance, chance], [chance, 0]]
    assert eq.certify(game, [policy], eq.CoarseCorrelated()).holds
    found = eq.certify(game, [policy], eq.Nash())
    assert (found.holds, found.gain) == (False, pytest.approx(100))


@pytest.mark.parametrize("concept", [eq.Correlated(), eq.CoarseCorrelated(eq.Welfare()), eq.Nash()])
@pytest.mark.parametrize("penalty", [1e3, 1e9, 1e12])
def test_a_dilemma_with_a_forbidden_action_ends_in_defection(concept, penalty):
    own = np.array([[3, 0, 3], [4, 1, 4], [-penalty] * 3])
    solution = eq.solve(eq.FiniteGame([[own, own.T]], np.ones((1, 3, 3, 1)), 0.9), concept)
    assert solution.values == pytest.approx(10, rel=1e-6 if penalty > 1e3 else 0.1)
    assert solution.optimal == (solution.objective is not None)


@pytest.mark.parametrize("crash", [1e3, 1e6, 1e9])
def test_chicken_is_mixed_with_the_tiny_chance_that_a_big_crash_calls_for(crash):
    """The first player would rather match, so no pure equilibrium exists."""
    game = eq.FiniteGame.normal_form([[[0, 0], [1, -crash]], [[1, 0], [0, 1]]])
    first, second = eq.solve(game, eq.Nash()).strategies[0]
    assert (first[1], second[1]) == pytest.approx((0.5, 1 / (1 + crash)), rel=1e-5)


@pytest.mark.parametrize("variant", extremes.VARIANTS)
@pytest.mark.parametrize("states", [30, 300])
def test_a_zero_sum_game_keeps_its_values(variant, states):
    plain = random_game(states, (3, 3), 0, zero_sum=True)
    expected = eq.solve(eq.FiniteGame(*plain), eq.Nash()).values
    solution = eq.solve(eq.FiniteGame(*extremes.VARIANTS[variant](plain)), eq.Nash())
    assert solution.method == "minimax Newton"
    assert solution.values[:states] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("variant", extremes.VARIANTS)
def test_the_choice_among_equilibria_is_as_good(variant):
    plain = random_game(40, (3, 3), 0)
    game = eq.FiniteGame(*extremes.VARIANTS[variant](plain))
    policy = eq.solve(game, eq.Correlated(eq.Safety(range(8)))).policy[:40, :3, :3]
    assert oracle.gap(plain, policy) <= 1e-5
    assert oracle.visitation(plain, policy)[:8].sum() < 0.1  # arbitrary: about 0.2


@pytest.mark.parametrize("remainder", [1e-6, 1e-12])
@pytest.mark.parametrize("concept", CONCEPTS)
def test_play_that_goes_on_for_very_long_is_solved(remainder, concept):
    arrays = random_game(4, (2, 2), 1, discount=1 - remainder)
    solution = eq.solve(eq.FiniteGame(*arrays), concept)
    true = exact.truth(arrays, solution.policy, informed=concept.name == "correlated")
    assert true.gains.max() * remainder <= 1e-7
    assert solution.values == pytest.approx(true.values, rel=1e-10)


def ruin(safe_reward):
    rewards, moves = [[[1, safe_reward]], [[0]]], [[[1 - 1e-9, 1e-9], [1, 0]], [[0, 1]]]
    return eq.FiniteGame(rewards, moves, 0.9, initial=[1, 0])


@pytest.mark.parametrize("level", [0, 1e-12, 8e-9])
def test_a_tiny_limit_is_held_as_tightly_as_any(level):
    concept = eq.Correlated(subject_to=[eq.Safety([1]) <= level])
    with pytest.raises(eq.Impossible):
        eq.solve(ruin(0.9), concept)  # its only equilibrium has a share of 9e-9
    assert eq.solve(ruin(1.0), concept).visitation[1] <= level * (1 + 1e-5)


def test_a_limit_finer_than_rounding_is_not_called_met():
    game = eq.FiniteGame([[[1e12, 1e12 - 1]]], np.ones((1, 2, 1)), 0.9)
    assert eq.solve(game, eq.Correlated(subject_to=[eq.Welfare() >= 1e13 - 1])).certified
    with pytest.raises(eq.NotCertified, match="not proved impossible"):
        eq.solve(game, eq.Correlated(subject_to=[eq.Welfare() >= 1e13 + 0.005]))


def test_no_false_verdict_on_games_from_modelling_idioms():
    counts = sum(
        (
            soundness.Trial(seed).run(time_limit=60)
            for seed in (*range(150), 3646, 3879, 7590, 8652, 8695)
        ),
        Counter(),
    )
    assert {fault: counts[fault] for fault in soundness.FAULTS if counts[fault]} == {}
    assert counts["solved"] == counts["games"]
    assert counts["true equilibria passed"] == counts["true equilibria"] > 300
    assert counts["policies just too far off"] > 30
