import numpy as np
import pytest

import equipoise as eq


@pytest.fixture(scope="session")
def network():
    return eq.games.network_flow()


@pytest.fixture(scope="session")
def network_optimum(network):
    return eq.solve(network, eq.PotentialOptimum())


@pytest.fixture(scope="session")
def fish_war():
    return eq.games.fish_war()


@pytest.fixture(scope="session")
def regulator():
    """Builds the scalar regulator, with any of its arguments replaced."""

    def build(**changes):
        arguments = {
            "rewards": lambda x, u, noise: -(x[0] ** 2) - u**2,
            "dynamics": lambda x, u, noise: x + u.sum() + noise,
            "actions": [eq.Box(-np.inf, np.inf)] * 2,
            "states": eq.Box(-np.inf, np.inf),
            "region": eq.Box(-1, 1),
            "initial": [1.0],
            "discount": 0.9,
        }
        return eq.ContinuousGame(**arguments | changes)

    return build
