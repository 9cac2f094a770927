import signal
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import equipoise as eq
from equipoise.core.kernels import single_threaded
from tests.fixtures import oracle
from tests.fixtures.families import random_game, warehouse
from tests.fixtures.nash_families import awkward_game

CHICKEN = [[[5, 2], [6, 0]], [[5, 6], [2, 1]]]
OUTSIDE = [3, 5, 6, 7]


def checked(arrays, concept, **options):
    solution = eq.solve(eq.FiniteGame(*arrays), concept, **options)
    assert oracle.gap(arrays, solution.policy, coarse=concept.name == "coarse") <= 1e-7
    return solution


@pytest.mark.parametrize(
    ("name", "objective", "best"),
    [
        ("fair_gamble", eq.Safety([3]), 0.0025),
        ("fair_gamble", eq.Fairness([1], [2]), 0),
        ("fair_gamble", eq.Frequency([3], 0.1), 0),
        ("fair_gamble", eq.Frequency([3], 0.6), 0.1037437186),
        ("hunt", eq.Safety(["011", "101", "110", "111"]), 0.005),
        ("hunt", eq.Fairness([4, 5, 6, 7], [2, 3, 6, 7]), 0),
        ("hunt", eq.Frequency(OUTSIDE, 0.1), 0),
        ("hunt", eq.Frequency(OUTSIDE, 0.3), 0),
        ("collect_and_explore", eq.Safety([3]), 0.0025),
        ("collect_and_explore", eq.Fairness([3], [1, 2]), 0),
        ("collect_and_explore", eq.Frequency([3], 0.1), 0),
    ],
)
def test_the_papers_tasks_reach_their_optima(name, objective, best):
    solution = eq.solve(getattr(eq.games, name)(), eq.Correlated(objective))
    assert solution.objective == pytest.approx(best, abs=1e-9)
    assert solution.bound == pytest.approx(best, abs=1e-9)
    assert solution.optimal


def test_dbcpi_solves_the_papers_safety_task_and_fails_honestly_elsewhere():
    solution = eq.solve(eq.games.hunt(), eq.Correlated(eq.Safety(OUTSIDE)), method=eq.DBCPI())
    assert (solution.objective, solution.method) == (pytest.approx(0.005), "DBCPI")
    arrays = random_game(40, (3, 3), 0)
    with pytest.raises(eq.NotCertified, match="gap of") as failure:
        checked(arrays, eq.Correlated(eq.Safety(range(8))), method=eq.DBCPI(iterations=5))
    best = failure.value.solution
    assert best.certificate.gap == pytest.approx(oracle.gap(arrays, best.policy))


@pytest.mark.parametrize("scale", [1e-7, 1, 1e7])
def test_a_one_shot_game_gets_its_exact_optimum(scale):
    game = eq.FiniteGame.normal_form(scale * (np.array(CHICKEN) + 100))
    solution = eq.solve(game, eq.Correlated(eq.Welfare()))
    assert solution.objective == pytest.approx(scale * 208.8, rel=1e-12)
    assert solution.optimal


def test_a_repeated_game_under_unequal_discounts_is_still_one_program():
    game = eq.FiniteGame([CHICKEN], np.ones((1, 2, 2, 1)), [0.5, 0.9])
    solution = eq.solve(game, eq.Correlated(eq.Value(1)))
    assert (solution.objective, solution.optimal) == (pytest.approx(60), True)


@pytest.mark.parametrize("actions", [(3, 3), (2, 2, 2), (2, 4)])
def test_small_random_games_get_far_below_an_arbitrary_equilibrium(actions):
    games = [random_game(40, actions, seed) for seed in range(4)]
    solutions = [checked(game, eq.Correlated(eq.Safety(range(8)))) for game in games]
    assert np.mean([solution.objective for solution in solutions]) < 0.12  # arbitrary: about 0.2
    for game, solution in zip(games, solutions, strict=True):
        assert solution.visitation == pytest.approx(oracle.visitation(game, solution.policy))
        assert solution.values == pytest.approx(oracle.values(game, solution.policy))
        assert solution.bound < solution.objective == pytest.approx(solution.visitation[:8].sum())
        assert not solution.optimal


@pytest.mark.parametrize(
    ("states", "actions", "concept"),
    [
        (300, (3, 3), eq.Correlated),
        (300, (3, 3), eq.CoarseCorrelated),
        (10, (14, 14), eq.Correlated),
    ],
)
def test_larger_games_keep_what_descent_gains(states, actions, concept):
    solution = checked(random_game(states, actions, 1), concept(eq.Safety(range(states // 5))))
    assert solution.objective < 0.1


@pytest.mark.parametrize("arrays", [random_game(1500, (3, 3), 0), warehouse(5, 0)[0]])
def test_one_seed_gives_one_answer_on_any_number_of_threads(arrays):
    first = checked(arrays, eq.Correlated())
    with single_threaded():
        assert np.array_equal(eq.solve(first.game, eq.Correlated()).policy, first.policy)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([eq.Correlated, eq.CoarseCorrelated]))
def test_no_equilibrium_beats_the_bound(seed, concept):
    arrays = awkward_game(seed, 4, [(2, 2), (3, 3), (2, 2, 2), (3,)])
    game = eq.FiniteGame(*arrays._replace(discount=[0.1, 0.5, 0.9][seed % 3]))
    best = eq.solve(game, concept(eq.Egalitarian()))
    room = 1e-6 * game.reward_ranges.max() / (1 - game.discount)
    assert best.objective == pytest.approx((game.initial @ best.values).min(), abs=room)
    for other in (*eq.solve_many(game, concept(), 4), eq.solve(game, eq.Nash())):
        assert (game.initial @ other.values).min() <= best.bound + room


def test_incentives_tighten_the_bound():
    dilemma = np.array([[[2, 0], [3, 1]], [[2, 3], [0, 1]]])
    game = eq.FiniteGame([dilemma, 2 * dilemma], np.full((2, 2, 2, 2), 0.5), 0.9)
    solution = eq.solve(game, eq.Correlated(eq.Welfare()))
    assert (solution.bound, solution.optimal) == (pytest.approx(30), True)  # a planner has 60


def test_more_effort_is_never_worse():
    game, concept = eq.FiniteGame(*random_game(20, (2, 4), 4)), eq.Correlated(eq.Safety(range(4)))
    low, high = (eq.solve(game, concept, method=eq.ProximalSweeps(effort=e)) for e in (1, 3))
    assert high.objective < low.objective


def test_objectives_are_weighted_and_summed():
    solution = eq.solve(eq.games.hunt(), eq.Correlated(100 * eq.Safety(OUTSIDE) + eq.Welfare()))
    expected = 100 * solution.visitation[OUTSIDE].sum() - solution.values.mean(axis=0).sum()
    assert solution.bound <= solution.objective == pytest.approx(expected)


@pytest.mark.parametrize("states", [8, 40, 150])
def test_limits_are_met(states):
    arrays, marked = random_game(states, (3, 3), 2), range(states // 4)
    safest = checked(arrays, eq.Correlated(eq.Safety(marked))).objective
    free = checked(arrays, eq.Correlated(eq.Welfare()))
    level = (safest + free.visitation[marked].sum()) / 2
    limited = checked(arrays, eq.Correlated(eq.Welfare(), [eq.Safety(marked) <= level]))
    assert limited.visitation[marked].sum() <= level + 1e-8 < free.visitation[marked].sum()


def test_impossible_is_told_from_not_found():
    with pytest.raises(eq.Impossible, match="proved impossible"):
        eq.solve(eq.games.hunt(), eq.Correlated(eq.Welfare(), [eq.Safety(OUTSIDE) <= 0.004]))
    with pytest.raises(eq.Impossible):  # a planner reaches 10, and no equilibrium does
        eq.solve(eq.FiniteGame.normal_form(CHICKEN), eq.Correlated(subject_to=[eq.Welfare() >= 9]))
    with pytest.raises(eq.NotCertified, match="not proved impossible") as failure:
        checked(random_game(40, (2, 2), 0), eq.Correlated(subject_to=[eq.Safety(range(8)) <= 0.02]))
    nearest = failure.value.solution
    assert not isinstance(failure.value, eq.Impossible)
    assert nearest.certificate.holds
    assert not nearest.certified


def test_shares_need_one_discount_but_values_do_not():
    arrays = random_game(10, (3, 3), 0)
    game = eq.FiniteGame(arrays.rewards, arrays.transitions, [0.8, 0.95])
    with pytest.raises(eq.InputError, match="needs one discount"):
        eq.solve(game, eq.Correlated(eq.Safety([0])))
    solution = eq.solve(game, eq.Correlated(eq.Welfare()))
    assert solution.bound >= solution.objective == pytest.approx(solution.values.mean(0).sum())


@pytest.mark.parametrize(
    "ask",
    [
        lambda: eq.Safety([]),
        lambda: eq.Safety(np.array([True, False])),
        lambda: eq.Frequency([0], 25),
        lambda: -1 * eq.Egalitarian() <= 1,
        lambda: eq.Frequency([0], 0.5) >= 0.1,
        lambda: 0.1 <= eq.Share([0]) <= 0.2,
        lambda: eq.Correlated(eq.Welfare),
        lambda: eq.Correlated(subject_to=[0.5]),
        lambda: eq.solve(eq.games.hunt(), eq.Correlated),
        lambda: eq.solve(eq.games.hunt(), eq.Correlated(eq.Safety([8]))),
        lambda: eq.solve(eq.games.hunt(), eq.Nash(), method=eq.DBCPI()),
        lambda: eq.solve(eq.games.hunt(), eq.Nash(), time_limit=-1),
        lambda: eq.solve(eq.games.hunt(), eq.Nash(), tolerance=np.nan),
    ],
)
def test_a_request_without_meaning_is_refused(ask):
    with pytest.raises(eq.InputError):
        ask()


def test_several_distinct_equilibria():
    game = eq.FiniteGame.normal_form([np.diag([2, 1]), np.diag([1, 2])])
    found = eq.solve_many(game, eq.Nash(), 2)
    assert len(found) == 2
    assert np.abs(found[0].policy - found[1].policy).max() > 0.1
    dilemma = eq.FiniteGame.normal_form([[[2, 0], [3, 1]], [[2, 3], [0, 1]]])
    assert len(eq.solve_many(dilemma, eq.Correlated(), 3)) == 1


def test_the_time_limit_ends_with_the_best_candidate_marked():
    game = eq.FiniteGame(*random_game(500, (3, 3), 0))
    with pytest.raises(eq.NotCertified, match="time limit") as failure:
        eq.solve(game, eq.Correlated(eq.Safety([0])), time_limit=1e-6)
    assert failure.value.solution.stopped == "time limit"
    assert not failure.value.solution.certificate.holds


def test_ctrl_c_keeps_the_equilibrium_found_so_far():
    pending = [signal.SIGINT]

    def interrupt(line):
        if line.startswith("descent") and pending:
            signal.raise_signal(pending.pop())

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with eq.show_progress(interrupt):
            solution = checked(random_game(40, (3, 3), 0), eq.Correlated(eq.Safety(range(8))))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert solution.stopped == "interrupted"


def test_a_finite_solve_loads_no_heavy_library():
    code = (
        "import sys, equipoise as eq; eq.solve(eq.games.hunt(), eq.Correlated(eq.Safety([3])));"
        "print({'jax', 'cvxpy', 'matplotlib', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_large_one_shot_game_gets_its_exact_optimum():
    """A dominant pair of actions is planted below the best welfare, among random ones."""
    payoffs = np.random.default_rng(0).random((2, 60, 60))
    assert eq.solve(eq.FiniteGame.normal_form(payoffs), eq.Correlated(eq.Welfare())).optimal
    payoffs[0, 0], payoffs[1, :, 0] = 1.5, 1.5
    payoffs[:, 0, 0], payoffs[1, 0, 1:], payoffs[0, 1:, 0] = 0.5, 0.4, 0.4
    solution = eq.solve(eq.FiniteGame.normal_form(payoffs), eq.Correlated(eq.Welfare()))
    assert (solution.objective, solution.optimal) == (pytest.approx(1), True)


@pytest.mark.slow
def test_two_states_that_fight_over_one_value_still_settle():
    """In this game two states appeal, in turns, for opposite shifts of one successor."""
    lines = []
    with eq.show_progress(lines.append):
        eq.solve(eq.FiniteGame(*random_game(10_000, (3, 3), 1001)), eq.Correlated())
    assert 0 < sum(line.endswith("states move") for line in lines) < 100  # one per ten sweeps


def test_welfare_finds_collusion_in_a_repeated_price_war():
    prices = np.linspace(1.43, 1.97, 15)

    def step(_, chosen):
        own = prices[list(chosen)]
        demand = np.exp((2 - own) / 0.25)
        return (own - 1) * demand / (1 + demand.sum()), chosen

    game = eq.games.from_rule(step, (7, 7), [range(15)] * 2, 0.95)
    solution = eq.solve(game, eq.Correlated(eq.Welfare()))
    assert solution.optimal
    assert solution.objective == pytest.approx(game.reward_table.sum(axis=1).max() / 0.05)


def test_safety_finds_the_equilibrium_that_keeps_a_fishery_alive():
    def step(stock, efforts):
        catch = np.array(efforts) * 2.0
        catch *= min(1, stock / max(catch.sum(), 1e-9))
        grown = (left := stock - catch.sum()) + 0.4 * left * (1 - left / 100)
        weather = (0.9, 0.25), (1, 0.5), (1.1, 0.25)
        following = [(int(np.clip(round(grown * factor), 0, 100)), p) for factor, p in weather]
        return np.sqrt(catch) - 0.02 * np.array(efforts), following

    game = eq.games.from_rule(step, 50, [range(5)] * 3, 0.95)
    depleted = eq.Safety([str(stock) for stock in range(15)])
    assert eq.solve(game, eq.Correlated(depleted)).objective < 0.01
