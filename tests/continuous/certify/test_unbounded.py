import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from equipoise.continuous.certify.unbounded import unbounded_gain
from equipoise.continuous.control.payoffs import payoffs_for

FREE = eq.Box(-np.inf, np.inf)


def attenuation(level, gust=FREE, dynamics=lambda x, u, _: x + u.sum(), **more):
    """H-infinity control of an integrator, whose least level is the root of 2."""
    return eq.ContinuousGame(
        rewards=lambda x, u, _: jnp.array([-1, 1]) * (x[0] ** 2 + u[0] ** 2 - (level * u[1]) ** 2),
        dynamics=dynamics,
        actions=[FREE, gust],
        states=FREE,
        region=eq.Box(-1, 1),
        initial=[1.0],
        discount=1 - 1e-9,
        players=["pilot", "gust"],
        **more,
    )


@pytest.mark.parametrize(
    ("level", "options", "unbounded"),
    [
        (1.414, {}, True),
        (1.415, {}, False),
        (0.99, {"horizon": 2}, True),  # the last state's square is all that the gust can earn
        (1.01, {"horizon": 2}, False),
        (0.5, {"gust": eq.Box(-1, 1)}, False),
    ],
)
def test_the_proof_begins_at_the_least_level(level, options, unbounded):
    proof = unbounded_gain(payoffs_for(attenuation(level, **options), eq.Nash()))
    assert (proof is not None) == unbounded


@pytest.mark.parametrize(("level", "unbounded"), [(1.0, True), (3.0, False)])
def test_the_proof_covers_lost_inputs(level, unbounded):
    def lossy(x, u, _):
        return eq.Lottery(jnp.array([x + u[1], x + u.sum()]), jnp.array([0.1, 0.9]))

    proof = unbounded_gain(payoffs_for(attenuation(level, dynamics=lossy), eq.Nash()))
    assert (proof is not None) == unbounded


def test_a_solve_ends_with_the_proof_and_no_search():
    with pytest.raises(eq.Impossible, match="'gust' can gain without limit within 2") as refusal:
        eq.solve(attenuation(0.5), eq.Nash())
    solution = refusal.value.solution
    assert solution.certificate.search == "Riccati equations" and solution.stopped is None
