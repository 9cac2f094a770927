"""Costs, objectives that are turned round, and starts, for every concept that takes them."""

import numpy as np
import pytest

import equipoise as eq
from equipoise.finite.pictures.facts import facts
from tests.fixtures import oracle
from tests.fixtures.families import random_game

CHICKEN = eq.FiniteGame.normal_form([[[6, 2], [7, 0]], [[6, 7], [2, 0]]])


def test_a_negative_weight_gives_the_worst_equilibrium_and_a_true_bound():
    worst = eq.solve(CHICKEN, eq.Correlated(-eq.Welfare()))
    assert worst.values.sum() == pytest.approx(7.2)  # 2/5, 2/5 and 1/5 on the crash
    assert (worst.objective, worst.bound) == pytest.approx((-7.2, -7.2))
    assert worst.optimal
    assert "maximise minus the sum" in dict(facts(worst, 1).lines)["Goal"]


def test_a_cost_is_a_plain_discounted_sum_and_survives_a_file(tmp_path):
    arrays = random_game(5, (2, 3), 0)
    costs = np.random.default_rng(0).normal(3, 10, (5, 2, 3))
    concept = eq.Correlated(eq.Cost(costs), [eq.Cost(np.ones(5)) <= 21])
    solution = eq.solve(eq.FiniteGame(*arrays), concept)
    paid = oracle.values(arrays._replace(rewards=costs[:, None]), solution.policy)
    assert solution.objective == pytest.approx(arrays.initial @ paid[:, 0])
    assert solution.bound <= solution.objective
    assert solution.limits[0].reached == pytest.approx(20)
    for name in "cost.eqp", "cost.json":
        eq.save(solution, tmp_path / name)
        assert eq.load(tmp_path / name).concept == concept


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: -eq.Egalitarian() >= 1, "for each player"),
        (lambda: -2 * (eq.Welfare() + eq.Frequency(0, 0.5)) <= 1, "negative weight"),
        (lambda: 0 * eq.Welfare(), "not be 0"),
        (lambda: eq.Welfare() - eq.Safety(0), "keeps its direction"),
        (lambda: eq.Cost([[1, np.nan]]), r"costs\[0\] must hold finite"),
        (lambda: eq.Cost(3), "for each state"),
        (lambda: eq.solve(CHICKEN, eq.Correlated(eq.Cost(np.ones((1, 2, 3))))), r"not \(2, 2\)"),
        (lambda: eq.solve(CHICKEN, eq.Nash(), start=np.ones((1, 2, 2))), "start .* sums to 4"),
        (lambda: eq.solve(CHICKEN, eq.Nash(), start=np.ones((2, 2))), "start .* 2 states"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(eq.InputError, match=cause):
        make()


@pytest.mark.parametrize("concept", [eq.Correlated, eq.Nash])
def test_objectives_with_a_kink_are_turned_round(concept, tmp_path):
    lopsided = eq.FiniteGame.normal_form([[[3, 0], [0, 2]], [[1, 0], [0, 3]]])
    worst = eq.solve(lopsided, concept(-eq.Egalitarian()))
    each = [eq.solve(lopsided, concept(-eq.Value(player))).objective for player in (0, 1)]
    assert worst.objective == pytest.approx(max(each)) == -worst.start_values.min()
    eq.save(worst, tmp_path / "worst.json")
    assert eq.load(tmp_path / "worst.json").objective == worst.objective
    # Indifferent players pick the next state, so state 1 has any share from 0 to 0.5.
    moves = np.broadcast_to(np.eye(2)[None, :, None], (2, 2, 2, 2))
    free = eq.FiniteGame(np.zeros((2, 2, 2, 2)), moves, 0.5, [1, 0])
    for objective, farthest in [
        (eq.Frequency(1, 0.1), 0.4),
        (eq.Frequency(1, 0.45), 0.45),
        (eq.Fairness(0, 1), 1),
        (eq.Fairness(1, 0), 1),
    ]:
        assert eq.solve(free, concept(-objective)).objective == pytest.approx(-farthest)
