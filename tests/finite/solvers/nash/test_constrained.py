"""Constraints that bind the players, against the linear program over occupancies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import equipoise as eq
from equipoise.core.progress import Budget
from equipoise.finite.judge import FiniteJudge
from equipoise.finite.solvers.nash.constrained import _Solver
from tests.fixtures import oracle
from tests.fixtures.nash_families import constrained, constrained_optimum


def concept_of(costs, levels):
    return eq.Nash(constraints=[eq.Cost(c) <= top for c, top in zip(costs, levels, strict=True)])


def gains_of(arrays, policy, costs, levels):
    values = arrays.initial @ oracle.values(arrays, policy)
    return [constrained_optimum(arrays, policy, i, costs, levels) - v for i, v in enumerate(values)]


@pytest.mark.parametrize(
    ("states", "actions", "common", "count"),
    [
        (128, (4,), False, 2),
        (30, (3, 3), False, 1),
        (10, (2, 3), False, 3),
        (8, (2, 2, 2), False, 1),
        (30, (3, 3), True, 2),
    ],
)
def test_solutions_meet_the_levels_and_leave_no_gain(states, actions, common, count):
    arrays, costs, levels = constrained(states, actions, 0, common=common, count=count)
    solution = eq.solve(eq.FiniteGame(*arrays), concept_of(costs, levels))
    paid = oracle.values(arrays._replace(rewards=costs.swapaxes(0, 1)), solution.policy)
    assert (arrays.initial @ paid <= levels + 1e-6).all()
    assert max(gains_of(arrays, solution.policy, costs, levels + 1e-7)) <= 1e-5
    assert solution.certificate.kind == "exact"


@given(st.integers(0, 10**6), st.integers(1, 3), st.sampled_from([0, 0.3]))
def test_the_gain_is_that_of_the_linear_program(seed, count, room):
    arrays, costs, _ = constrained(5, (2, 3), seed, count=count)
    rng = np.random.default_rng(seed)
    policy = rng.dirichlet([1] * 2, 5)[:, :, None] * rng.dirichlet([1] * 3, 5)[:, None]
    paid = oracle.values(arrays._replace(rewards=costs.swapaxes(0, 1)), policy)
    levels = arrays.initial @ paid + room
    verdict = eq.certify(eq.FiniteGame(*arrays), policy, concept_of(costs, levels))
    assert verdict.gains[0] == pytest.approx(gains_of(arrays, policy, costs, levels), abs=1e-7)
    assert verdict.kind == "exact"


def test_the_path_sets_out_with_many_multipliers():
    arrays, costs, levels = constrained(6, (3, 3), 1, count=5)
    solver = _Solver(
        FiniteJudge(eq.FiniteGame(*arrays), concept_of(costs, levels), 1e-7, Budget()), 0
    )
    _, policy = next(solver.path(None, 0))
    assert max(gains_of(arrays, policy.reshape(6, 3, 3), costs, levels + 1e-6)) <= 1e-4


def test_a_constraint_binds_the_deviator_and_a_limit_does_not(tmp_path):
    dilemma = eq.FiniteGame.normal_form([[[3, 0], [5, 1]], [[3, 5], [0, 1]]])
    peace = eq.Cost([[[0, 1], [1, 2]]], "defections") <= 0
    solution = eq.solve(dilemma, eq.Nash(constraints=[peace]))
    assert solution.values[0] == pytest.approx([3, 3])
    eq.save(solution, tmp_path / "peace.eqp")
    assert eq.load(tmp_path / "peace.eqp").certified
    with pytest.raises(eq.Impossible):
        eq.solve(dilemma, eq.Nash(subject_to=[peace]))
    verdict = eq.certify(dilemma, [[[0, 0], [0, 1]]], solution.concept)
    assert not verdict.holds
    assert "Cost(defections) <= 0, by 2" in verdict.defect
    with pytest.raises(eq.Impossible):
        eq.solve(dilemma, eq.Nash(constraints=[eq.Welfare() >= 7]))


def test_an_objective_chooses_who_gets_the_room():
    dilemma = eq.FiniteGame.normal_form([[[3, 0], [5, 1]], [[3, 5], [0, 1]]])
    budget = [eq.Cost([[[0, 1], [1, 2]]]) <= 1]
    solution = eq.solve(dilemma, eq.Nash(eq.Value(1), constraints=budget))
    assert solution.values[0] == pytest.approx([0, 5], abs=1e-6)
