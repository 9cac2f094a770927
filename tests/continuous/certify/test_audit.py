import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from equipoise.continuous.certify.audit import Audit
from equipoise.continuous.game.policies import checked_policy
from tests.fixtures.continuous_families import constant, game_of
from tests.fixtures.continuous_idioms import draw


def audited_gain(game, policy):
    """What the audit alone is sure of, for the first player."""
    controls = game.owners == np.arange(len(game.players))[:, None]
    audit = Audit(game, checked_policy(game, policy), game.stage_rewards, controls)
    return audit.evidence(0, 1e-9).surely


@pytest.mark.parametrize("seed", [0, 2, 6, 7, 8])
def test_the_audit_alone_finds_a_gain_and_invents_none(seed):
    drawn = draw(seed)
    assert audited_gain(drawn.game, drawn.right) <= 1e-9
    shirking = constant(0 if seed in (2, 6, 7) else 1)
    truth = eq.certify(drawn.game, shirking, eq.Nash()).gain
    assert 0.1 * truth < audited_gain(drawn.game, shirking) <= truth * (1 + 1e-6)


def test_a_penalty_that_comes_late_is_seen():
    game = game_of(
        lambda x, u, w: u - u**2 / 2 - jnp.where(x <= 0, 1e7, 0),
        lambda x, u, w: jnp.maximum(x - u, 0),
        states=eq.Box(0, 300),
        region=eq.Box(140, 141),
        initial=[140.5],
    )
    assert not eq.certify(game, constant(1), eq.Nash()).holds
    assert audited_gain(game, constant(1)) > 10
