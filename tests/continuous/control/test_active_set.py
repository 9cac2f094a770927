import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from equipoise.continuous.control.active_set import newton_steps


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_newton_steps_meet_the_optimality_conditions(seed, size):
    rng = np.random.default_rng(seed)
    root, gradient = rng.normal(size=(size, size)), rng.normal(size=size)
    hessian, rows = -root @ root.T - np.eye(size), rng.normal(size=(8, size))
    room = rng.random(8) * (rng.random(8) < 0.7)
    step, duals = np.zeros((1, size)), np.zeros((1, 8))
    newton_steps(gradient[None], hessian[None], rows[None], room[None], step, duals)
    slack = room - rows @ step[0]
    assert slack.min() >= -1e-12
    assert nnls(rows.T * (slack < 1e-9), gradient + hessian @ step[0])[1] < 2e-3
    assert duals[0] @ rows == pytest.approx(gradient + hessian @ step[0], abs=2e-3)
