import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from equipoise.report.facts import headline
from tests.fixtures import continuous_families as families
from tests.fixtures.continuous_idioms import IDIOMS, draw


@pytest.mark.parametrize("seed", [0, 1, 9, 13, 14, 16])
def test_planted_deviations_are_found_on_both_sides_of_the_tolerance(seed):
    known = families.member(seed)
    exact = eq.certify(known.game, known.policy(0), eq.Nash())
    assert exact.holds and "whole region" in exact.covers
    for gap, sign in ((1.1e-4, 1), (0.9e-4, -1)):
        error = families.planted(known, gap, exact.spreads, sign)
        certificate = eq.certify(known.game, known.policy(error), eq.Nash())
        assert certificate.holds == (gap < 1e-4)
        assert certificate.gains.max() == pytest.approx(known.gains(error).max(), rel=0.01)


@pytest.mark.parametrize("seed", [0, 9])
def test_no_wild_policy_is_certified(seed):
    game = families.member(seed).game
    for policy in families.wild_policies(game):
        assert not eq.certify(game, policy, eq.Nash()).holds


def test_ruinous_policies_fail(regulator, fish_war):
    assert eq.certify(regulator(), lambda x: jnp.tile(x, 2), eq.Nash()).gain == np.inf
    for share in (0.0, 0.5, 0.7):
        assert not eq.certify(fish_war, lambda x, s=share: s * jnp.tile(x, 2), eq.Nash()).holds


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda x: x, "policy returns the shape"),
        (lambda x: np.tile(np.asarray(x), 2), "policy .* plain NumPy"),
        (lambda x: jnp.full(2, jnp.nan), "policy returns NaN"),
        (3, "policy must be a function"),
    ],
)
def test_bad_policies_are_named(fish_war, policy, message):
    with pytest.raises(eq.InputError, match=message):
        eq.certify(fish_war, policy, eq.Nash())


@pytest.mark.parametrize("seed", [*range(len(IDIOMS)), 12, 16])
def test_each_idiom_is_solved_and_judged_as_its_closed_form_says(seed):
    drawn = draw(seed)
    wrong = eq.certify(drawn.game, drawn.wrong, eq.Nash())
    assert not wrong.holds and wrong.gains[0] == pytest.approx(drawn.gain, rel=0.01)
    assert eq.certify(drawn.game, drawn.right, eq.Nash()).holds
    solution = eq.solve(drawn.game, eq.Nash())
    assert solution.values[0] == pytest.approx(drawn.value, rel=1e-5)
    assert headline(solution).startswith("NO DEVIATION FOUND")
