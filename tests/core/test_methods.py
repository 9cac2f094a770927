import numpy as np
import pytest

import equipoise as eq

MEETING = eq.FiniteGame([[np.diag([1, 3])] * 2], np.ones((1, 2, 2, 1)), discount=0)
POOR, RICH, APART = [np.diag([1, 0])], [np.diag([0, 1])], [np.array([[0, 1], [0, 0]])]


class Listed:
    def __init__(self, *policies):
        self.policies = policies

    def candidates(self, game, concept, *, tolerance, seed):
        yield from self.policies


def test_the_best_candidate_that_passes_is_returned():
    solution = eq.solve(MEETING, eq.Correlated(eq.Welfare()), method=Listed(APART, RICH, POOR))
    assert (solution.method, solution.objective) == ("Listed", 6)


@pytest.mark.parametrize("policies", [[APART], []])
def test_a_method_cannot_grade_itself(policies):
    with pytest.raises(eq.NotCertified):
        eq.solve(MEETING, eq.Nash(), method=Listed(*policies))


def test_a_list_is_tried_in_turn():
    methods = [Listed(APART), *eq.default_methods(MEETING, eq.Nash())]
    assert eq.solve(MEETING, eq.Nash(), method=methods).method != "Listed"
    assert eq.solve(MEETING, eq.Nash(), method=[Listed(RICH), *methods]).method == "Listed"


def test_a_continuous_candidate_is_judged_too():
    game = eq.games.duopoly()
    equilibrium = eq.solve(game, eq.Nash()).policy
    solution = eq.solve(game, eq.Nash(), method=Listed(lambda x: 0 * x, equilibrium))
    assert solution.method == "Listed"
    assert solution.policy(game.initial) == pytest.approx(equilibrium(game.initial))


@pytest.mark.parametrize("concept", [eq.Nash(), eq.Correlated(eq.Safety(["111"]))])
def test_built_in_methods_give_candidates(concept):
    game = eq.games.hunt()
    method = eq.default_methods(game, concept)[0]
    *_, last = method.candidates(game, concept, tolerance=1e-7, seed=0)
    assert eq.certify(game, last, concept).holds


@pytest.mark.parametrize("method", ["sweeps", Listed, eq.Grid(), eq.DBCPI(), Listed([np.ones(3)])])
def test_unfit_methods(method):
    with pytest.raises(eq.InputError):
        eq.solve(MEETING, eq.Nash(), method=method)
