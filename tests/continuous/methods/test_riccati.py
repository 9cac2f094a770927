import numpy as np
import pytest

import equipoise as eq


@pytest.mark.parametrize(("noise", "exposure"), [(None, 1), (eq.Normal(0, 0.1), 1.09)])
def test_regulator(regulator, noise, exposure):
    game = regulator(noise=noise)
    optimum = eq.solve(game, eq.PotentialOptimum())
    assert optimum.policy([1.0]) == pytest.approx([-0.35457668] * 2, abs=1e-8)
    assert optimum.closed_loop.gain == pytest.approx(0.00066166 * exposure, abs=1e-8)
    assert optimum.certificate.kind == "exact"
    assert optimum.bound == pytest.approx(optimum.objective)
    assert eq.solve(game, eq.Nash()).policy([1.0]) == pytest.approx([-0.34405337] * 2, abs=1e-8)


def test_duopoly():
    game, x = eq.games.duopoly(), [[0, 0], [1, 0], [0, 1]]
    optimum = eq.solve(game, eq.PotentialOptimum())
    assert optimum.policy(x)[:, 0] == pytest.approx(
        0.625 - np.array([0, 0.30393, 0.07107]), abs=1e-5
    )
    assert optimum.closed_loop.gain == pytest.approx(1.611877, abs=1e-6)
    nash = eq.solve(game, eq.Nash())
    assert nash.policy(x)[:, 0] == pytest.approx(
        0.66847 - np.array([0, 0.29512, 0.07585]), abs=1e-5
    )
    played = eq.simulate(game, nash.policy, steps=600, runs=1).returns[0]
    assert nash.values == pytest.approx(played)


def test_a_patient_regulator_is_solved_exactly(regulator):
    game = regulator(
        discount=1 - 1e-9,
        noise=eq.Normal(0, 0.1),
        actions=[eq.Box(-np.inf, np.inf)],
        rewards=lambda x, u, w: -(x**2) - u**2,
    )
    solution, golden = eq.solve(game, eq.Nash()), (1 + 5**0.5) / 2
    assert solution.certificate.kind == "exact"
    assert solution.values[0] == pytest.approx(-0.01 * golden / (1 - game.discount), rel=1e-5)
