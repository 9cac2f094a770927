import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from equipoise.continuous.learning import exa
from equipoise.continuous.learning.basis_functions import BENDS, POWERS
from equipoise.continuous.learning.regression import fit


def fitted(law, count, seed=0, width=4):
    rng = np.random.default_rng(seed)
    inputs = rng.random((count, width))
    return fit(inputs, law(inputs, rng)[:, None], np.zeros(width), rng), rng.random((500, width))


@given(st.integers(0, 1000), st.sampled_from([1e-6, 1, 1e6]), st.sampled_from([0, 300]))
def test_a_quadratic_is_found_exactly_in_any_units(seed, unit, origin):
    rng = np.random.default_rng(seed)
    slopes, z = rng.normal(size=3), rng.normal(size=(80, 3))
    inputs, outputs = unit * (origin + z), (z @ slopes + z[:, 0] * z[:, 2] + origin) / unit
    found = fit(inputs[:60], outputs[:60, None], np.full(3, -np.inf), rng)
    assert found.mean(inputs)[:, 0] == pytest.approx(outputs, abs=1e-5 / unit)


def test_a_root_is_followed_down_to_its_limit():
    def law(z, _=None):
        return np.sqrt(z[:, 0] + 2 * z[:, 1]) + np.log(0.1 + z[:, 2])

    found, fresh = fitted(law, 1000)
    fresh[:, :2] **= 6
    assert np.abs(found.mean(fresh)[:, 0] - law(fresh)).mean() < 0.003


def test_noise_is_not_mistaken_for_structure_and_its_size_is_learned():
    found, fresh = fitted(lambda z, rng: z[:, 1] * rng.uniform(0, 2, len(z)), 2000)
    assert found.pruned().layers == (None, None)
    assert np.flatnonzero(found.polynomial).tolist() == [2]
    assert found.spread(fresh)[:, 0] == pytest.approx(fresh[:, 1] / 3**0.5, abs=0.04)


@pytest.mark.parametrize("family", [BENDS, POWERS])
def test_the_basis_functions_slopes_are_their_derivatives(family):
    rng = np.random.default_rng(0)
    inputs = rng.random((5, 3))
    weights = family.first_weights(inputs, rng) + 0.1
    nudge = 1e-6 * rng.normal(size=weights.shape)
    change = family.values(inputs, weights + nudge) - family.values(inputs, weights - nudge)
    assert (family.slopes(inputs, weights) * nudge).sum(axis=1) == pytest.approx(change / 2, 1e-4)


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
