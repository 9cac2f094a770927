import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import equipoise as eq
from equipoise.core.progress import Budget
from equipoise.finite.pictures.facts import facts
from equipoise.finite.solvers.correlated.local.multipliers import Constraints, short_step
from tests.fixtures import oracle
from tests.fixtures.families import random_game, warehouse
from tests.fixtures.nash_families import awkward_game
from tests.fixtures.structured import attrition, commons, planted, pricing, robots

CONCEPTS = eq.Correlated, eq.CoarseCorrelated


def checked(arrays, concept, tolerance=1e-7, **options):
    solution = eq.solve(eq.FiniteGame(*arrays), concept, tolerance=tolerance, **options)
    assert oracle.gap(arrays, solution.policy, coarse=concept.name == "coarse") <= tolerance
    return solution


@pytest.mark.parametrize("concept", CONCEPTS)
@pytest.mark.parametrize(
    ("family", "side", "seed", "most"), [(warehouse, 6, 7302, 0.011), (robots, 3, 1, 0.01)]
)
def test_the_tolerance_is_spent_on_safety(concept, family, side, seed, most):
    arrays, unsafe = family(side, seed)
    solution = checked(arrays, concept(eq.Safety(unsafe)))
    assert oracle.visitation(arrays, solution.policy)[unsafe].sum() <= most


@pytest.mark.parametrize("job", [warehouse(4, 1), (random_game(20, (3, 3), 0), range(4))])
def test_a_looser_tolerance_is_never_worse(job):
    concept = eq.Correlated(eq.Safety(job[1]))
    shares = [checked(job[0], concept, own).objective for own in (1e-7, 2e-6, 1e-4, 1e-2)]
    assert shares == sorted(shares, reverse=True)
    assert shares[-1] < shares[0]


def test_a_coarse_equilibrium_is_never_worse_than_the_correlated_one():
    """The coarse search alone ends at 0.0514 here, and the correlated one at 0.0476."""
    game = eq.games.warehouse(4)
    hazards = eq.Safety([state for state in game.states if "hazard" in state])
    correlated, coarse = (eq.solve(game, kind(hazards)).objective for kind in CONCEPTS)
    assert coarse <= correlated + 1e-9


@pytest.mark.parametrize(
    ("seed", "levels", "least"), [(1010, None, 10.5), (1030, None, 8.8), (1007, 30, 20.0)]
)
def test_a_commons_reaches_the_equilibria_that_repel_sweeps(seed, levels, least):
    """Sweeps and descent from random play end at 8.07, 7.48 and 16.51."""
    solution = checked(arrays := commons(seed, levels), eq.Correlated(eq.Welfare()))
    assert (arrays.initial @ oracle.values(arrays, solution.policy)).sum() >= least


def test_the_user_is_told_what_a_looser_tolerance_buys(tmp_path):
    arrays, unsafe = warehouse(5, 1000)
    solution = checked(arrays, concept := eq.Correlated(eq.Safety(unsafe)))
    offer = solution.looser[0]
    assert checked(arrays, concept, offer.tolerance).objective <= offer.objective
    assert offer.objective < 0.9 * solution.objective
    assert solution.summary()["looser"][0] == offer._asdict()
    assert f"within {offer.tolerance:.0e}" in dict(facts(solution, 5).lines)["Looser"]
    eq.save(solution, tmp_path / "safe.json")
    assert eq.load(tmp_path / "safe.json").looser == solution.looser


@pytest.mark.parametrize("concept", [*CONCEPTS, eq.Nash])
@pytest.mark.parametrize(("states", "actions"), [(40, (3, 3)), (500, (3, 3)), (60, (2, 2, 2))])
@pytest.mark.slow
def test_a_planted_optimum_is_found_among_ties(concept, states, actions):
    arrays, unsafe, policy = planted(states, actions, 0)
    solution = checked(arrays, concept(eq.Safety(unsafe)))
    assert solution.objective == pytest.approx(oracle.visitation(arrays, policy)[unsafe].sum())
    assert solution.looser == ()


@pytest.mark.slow
def test_a_plan_that_few_states_disobey_is_mended():
    arrays, unsafe, policy = planted(3000, (3, 3), 1001)
    best = oracle.visitation(arrays, policy)[unsafe].sum()
    assert checked(arrays, eq.Correlated(eq.Safety(unsafe))).objective <= 1.02 * best


@pytest.mark.parametrize("concept", CONCEPTS)
def test_threats_are_harsh_enough_and_forgive(concept):
    assert checked(attrition(), concept(eq.Egalitarian())).objective == pytest.approx(2.5)
    cartel = checked(pricing(8), concept(eq.Welfare()))
    assert cartel.objective >= 0.97 * cartel.bound


@pytest.mark.parametrize("job", [warehouse(4, 1), (random_game(40, (3, 3), 5), range(8))])
def test_a_limit_is_met_if_its_objective_alone_meets_it(job):
    share = eq.Safety(job[1])
    level = checked(job[0], eq.Correlated(share)).objective + 1e-7
    for objective in None, eq.Welfare():
        limited = checked(job[0], eq.Correlated(objective, [share <= level]))
        assert oracle.visitation(job[0], limited.policy)[job[1]].sum() <= level + 1e-8


@pytest.mark.parametrize("concept", CONCEPTS)
def test_a_start_is_followed_into_a_nearby_game(concept):
    arrays = random_game(30, (3, 3), 0)
    start = checked(arrays, concept(eq.Safety(range(6))))
    assert checked(arrays, concept(), start=start).policy == pytest.approx(start.policy)
    nearby = arrays._replace(discount=0.9499)
    followed = checked(nearby, concept(), start=start)
    assert np.abs(followed.policy - start.policy).mean() < 1e-3
    assert checked(nearby, concept(eq.Safety(range(6))), start=start).objective <= (
        followed.visitation[:6].sum()
    )


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_a_short_step_meets_constraints_that_some_point_meets(seed):
    rng = np.random.default_rng(seed)
    local, x = rng.normal(size=(30, 12)), rng.normal(size=12)
    problem = Constraints(
        sparse.csr_array(local), sparse.csr_array((30, 2)), local @ x + rng.random(30), x - 1
    )
    step = short_step(problem, np.zeros(42), Budget(60))[0]
    assert max((local @ step - problem.limits).max(), (problem.lower - step).max()) <= 0.05


def test_a_pure_convention_does_not_hide_a_better_mixed_equilibrium():
    concept = eq.Correlated(eq.Welfare(), [eq.Safety([3, 5, 6, 7]) <= 0.01])
    assert eq.solve(eq.games.hunt(), concept).objective > 440  # the best convention earns 425.5


def test_patient_players_are_led_near_the_planners_share():
    solution = eq.solve(eq.FiniteGame(*awkward_game(1028)), eq.Correlated(eq.Safety(range(8))))
    assert solution.objective < 1.02 * solution.bound
