import jax.numpy as jnp

import equipoise as eq
from equipoise.report.facts import headline


def test_exact_needs_a_proof_of_the_game_and_of_the_policy(regulator):
    plain = regulator()
    rule = eq.solve(plain, eq.Nash())
    slope = rule.policy([1.0])[0]
    assert headline(rule).startswith("CERTIFIED")
    assert eq.certify(plain, lambda x: slope * jnp.tile(x, 2), eq.Nash()).kind == "exact"
    capped = eq.certify(plain, lambda x: jnp.tile(slope * x.clip(-50, 50), 2), eq.Nash())
    assert capped.holds and capped.kind == "estimate"
    assert (
        eq.solve(regulator(actions=[eq.Box(-9, 9)] * 2), eq.Nash()).certificate.kind == "estimate"
    )
    bonus = regulator(rewards=lambda x, u, w: -(x[0] ** 2) - u**2 + 1e3 * (x[0] > 4))
    assert not eq.certify(bonus, rule.policy, eq.Nash()).holds
