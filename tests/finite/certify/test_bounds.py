"""A bound is what the certifier proves from prices, whoever made them."""

import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import equipoise as eq
from equipoise.core.progress import Budget
from equipoise.core.storage import read_archive, write_archive
from equipoise.finite.certify.bounds import Duals, verified_floor
from equipoise.finite.goals import exact_goal
from equipoise.finite.solvers import linear_program as program
from tests.fixtures.families import random_game

CHICKEN = eq.FiniteGame.normal_form([[[5, 2], [6, 0]], [[5, 6], [2, 1]]])


@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_no_prices_prove_a_false_bound(seed, informed, zero_sum):
    rng, kind = np.random.default_rng(seed), eq.Correlated if informed else eq.CoarseCorrelated
    game = eq.FiniteGame(*random_game(3, (2, 2), seed, discount=0.3, zero_sum=zero_sum))
    found = eq.solve(game, kind(eq.Egalitarian()))
    limit = eq.Share([0]) >= found.visitation[0] - 1e-9
    goal = exact_goal(game, kind(eq.Egalitarian(), [limit]))
    deviations = np.argwhere(np.ones((3, 2, 2, 2)))
    for weight in 0, 1:
        duals = Duals(
            rng.normal(size=3) * [weight, weight, 1],
            deviations,
            rng.normal(size=len(deviations)) ** 3,
            np.stack([found.policy_table, rng.random(12)]),
        )
        floor = verified_floor(game, goal, informed, duals, game.uniform_policy(), Budget())
        assert floor.loss <= -found.objective + 1e-6


def test_a_program_that_errs_gives_a_weak_bound_and_no_false_one(monkeypatch):
    honest = program.Program.minimise

    def wrong(*arguments):
        answer = honest(*arguments)
        return answer._replace(value=answer.value + 0.5, duals=answer.duals[::-1])

    monkeypatch.setattr(program.Program, "minimise", wrong)
    solution = eq.solve(CHICKEN, eq.Correlated(eq.Welfare()))
    assert not solution.optimal
    assert solution.bound is None or solution.bound > 8.8


def test_a_program_that_cries_infeasible_proves_nothing(monkeypatch):
    refusal = program.Answer("infeasible", np.empty(0), np.empty(0), np.nan)
    monkeypatch.setattr(program.Program, "minimise", lambda *_: refusal)
    solution = eq.solve(CHICKEN, eq.Correlated(subject_to=[eq.Welfare() >= 5]))
    assert solution.values.sum() >= 5


@pytest.mark.parametrize("seed", range(6))
def test_a_penalty_keeps_the_bound_and_the_verdict_on_optimality(seed):
    rng = np.random.default_rng(seed)
    payoffs = rng.random((2, 4, 4))
    plain = eq.solve(eq.FiniteGame.normal_form(payoffs[:, :3, :3]), eq.Correlated(eq.Welfare()))
    payoffs[0, 3, :] = payoffs[1, :, 3] = -1e12
    solution = eq.solve(eq.FiniteGame.normal_form(payoffs), eq.Correlated(eq.Welfare()))
    assert solution.optimal
    assert solution.objective <= solution.bound == pytest.approx(plain.objective, abs=1e-7)


def test_a_wide_game_with_scattered_penalties_gets_its_optimum():
    rng = np.random.default_rng(0)
    payoffs = np.where(rng.random((2, 14, 14)) < 0.1, -1e6, rng.random((2, 14, 14)))
    solution = eq.solve(eq.FiniteGame.normal_form(payoffs), eq.Correlated(eq.Welfare()))
    assert solution.optimal
    assert 1.5 < solution.objective < 2


@pytest.mark.parametrize("keep_duals", [True, False])
def test_a_files_bound_is_proved_again(tmp_path, keep_duals):
    path, solution = tmp_path / "chicken.eqp", eq.solve(CHICKEN, eq.Correlated(eq.Welfare()))
    eq.save(solution, path)
    saved = read_archive(path)
    arrays = {k: v for k, v in saved.arrays.items() if keep_duals or not k.startswith("dual_")}
    arrays["policy"] = np.array([0, 1.0, 0, 0])  # a worse equilibrium, claimed to be the best
    write_archive(path, saved._replace(record={**saved.record, "bound": 8.0}, arrays=arrays))
    loaded = eq.load(path)
    assert (loaded.objective, loaded.bound, loaded.optimal) == (8, pytest.approx(8.8), False)


def test_ctrl_c_is_heard_inside_a_linear_program():
    matrix = sparse.csc_array(np.random.default_rng(0).random((400, 400)))
    problem = -np.ones(400), matrix, (np.zeros(400), np.ones(400)), (np.zeros(400), np.ones(400))
    with Budget() as budget:
        solver = program.Program(budget, warm=False)
        assert solver.minimise(*problem).status == "optimal"
        pending = [signal.SIGINT]
        solver._highs.cbSimplexInterrupt.subscribe(
            lambda _: pending and signal.raise_signal(pending.pop())
        )
        assert solver.minimise(*problem).status == "failed"
    assert budget.stopped == "interrupted"


def test_a_failure_gives_the_numbers_and_not_every_state():
    game = eq.FiniteGame(*random_game(200, (2,), 0))
    with pytest.raises(eq.Impossible, match=r"199; 150 in all\)\) <= 0.01$") as failure:
        eq.solve(game, eq.Correlated(subject_to=[eq.Safety(range(50, 200)) <= 0.01]))
    assert len(str(failure.value)) < 150
    [reading] = failure.value.solution.limits
    assert reading.reached == pytest.approx(failure.value.solution.visitation[50:].sum())
