import pytest

import equipoise as eq


@pytest.mark.slow
def test_many_states_come_near_the_convex_plan():
    game = eq.games.network_flow(users=4, relays=5, paths=2, top_gain=2)
    solution = eq.solve(game, eq.PotentialOptimum(), method=eq.Gradient())
    assert 0.998 * solution.bound < solution.objective < solution.bound


@pytest.mark.slow
def test_the_papers_penalty_gives_a_feasible_policy(network):
    solution = eq.solve(
        network, eq.PotentialOptimum(), method=eq.Penalty(steps=300), tolerance=3e-3
    )
    assert solution.objective > 16.33
    assert solution.certificate.violation <= 1e-12
