import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from equipoise.continuous.learning import exa
from equipoise.continuous.learning.noise import fit_noise
from equipoise.continuous.learning.regression import fit, fit_with_spread
from equipoise.continuous.learning.units import HINGE, LINE, STEP, Problem, Units, features_of


def fitted(law, count, width=3):
    rng = np.random.default_rng(0)
    inputs = rng.random((count, width))
    return fit(inputs, law(inputs, rng)[:, None], rng), rng.random((500, width))


@settings(max_examples=30)
@given(st.integers(0, 1000), st.sampled_from([1e-6, 1, 1e6]), st.sampled_from([0, 300]))
def test_a_quadratic_is_found_exactly_in_any_units(seed, unit, origin):
    rng = np.random.default_rng(seed)
    slopes, z = rng.normal(size=3), rng.normal(size=(80, 3))
    inputs, outputs = unit * (origin + z), (z @ slopes + z[:, 0] * z[:, 2] + origin) / unit
    found = fit(inputs[:60], outputs[:60, None], rng)
    assert found(inputs)[:, 0] == pytest.approx(outputs, abs=1e-4 / unit)


@pytest.mark.parametrize(
    "law",
    [
        lambda z, _: np.clip(z[:, 0] + z[:, 1] - 0.5, 0, 1),
        lambda z, _: (z[:, 0] > 0.3) + abs(z[:, 1] - 0.5),
        lambda z, _: np.sqrt(z[:, 0] + 2 * z[:, 1]) + np.log(0.1 + z[:, 2]),
    ],
    ids=["saturation", "jump", "root"],
)
def test_laws_that_are_not_smooth_are_followed(law):
    found, fresh = fitted(law, 1000)
    # The samples place a jump only between two of them.
    assert np.quantile(np.abs(found(fresh)[:, 0] - law(fresh, None)), 0.95) < 0.004


def test_noise_is_not_mistaken_for_structure():
    found, _ = fitted(lambda z, rng: z[:, 1] * rng.uniform(0, 2, len(z)), 2000)
    assert (len(found.kinds), np.flatnonzero(found.linear).tolist()) == (0, [2])


def test_the_law_behind_a_limit_is_found_with_its_skewed_noise():
    rng = np.random.default_rng(0)
    z = rng.random((2000, 2))
    seen = np.maximum(z[:, :1] + z[:, 1:] - rng.exponential(0.5, (2000, 1)), 0)
    mean, spread, rows, errors = fit_with_spread(z, seen, -1 * (seen == 0), rng)
    means = mean(np.array([[0.5, 0.5], [0.9, 0.5], [0.5, 0.9]]))[:, 0]
    assert (means[1:] - means[0]) / 0.4 == pytest.approx([1, 1], abs=0.1)
    scatter, draws = fit_noise(spread, z[rows], mean(z[rows]), errors, rng)
    at = np.full((256, 2), 0.5)
    outcomes = np.maximum(mean(at) + scatter(at, mean(at), np.inf, draws.scenarios(256)), 0)
    assert (outcomes == 0).mean() == pytest.approx(np.exp(-2), abs=0.03)
    assert np.median(outcomes) == pytest.approx(1 - 0.5 * np.log(2), abs=0.03)


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_the_jacobian_is_the_derivative(seed):
    rng = np.random.default_rng(seed)
    problem = Problem(features_of(rng.normal(size=(9, 2))).T, np.zeros(9), rng.random(9))
    free = rng.random((3, 11)) < 0.7
    free[0, :6] = False  # a line's shape is never fitted
    units = Units(np.array([LINE, HINGE, STEP]), rng.normal(size=(3, 11)), free)
    nudge = 1e-6 * rng.normal(size=free.shape) * free
    up, down = (
        problem.evaluated(units._replace(weights=units.weights + s)) for s in (nudge, -nudge)
    )
    slope = nudge[free] @ problem.jacobian(problem.evaluated(units))
    assert slope == pytest.approx((down.errors - up.errors) / 2, rel=1e-4, abs=1e-12)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(2, 40))
def test_exa_keeps_track_of_each_best_action(seed, actions):
    rng = np.random.default_rng(seed)
    table = exa.new_table(rng.random((6, 2)), rng.random((actions, 1)), rng.random((6, actions)), 3)
    exa.locate(table, rng.random(2))
    for _ in range(200):
        exa.vote(table, rng.random(3), 0.3)
        exa.update(table, rng.normal(), rng.random(2), 0.9, 0.5, 0.9)
        assert np.array_equal(table.best, table.values.argmax(axis=1))
