import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import equipoise as eq
from equipoise.continuous.compiled import rowwise
from equipoise.continuous.game.noise import noise_of

LIMITED = {"states": eq.Box(-1, 1), "actions": [eq.Box(-1, 1)] * 2}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": lambda x, u, w: jnp.zeros(3)}, r"rewards returns the shape \(3,\).*\(2,\)"),
        ({"dynamics": lambda x, u, w: u}, r"dynamics returns the shape \(2,\)"),
        ({"rewards": lambda x, u, w: np.sqrt(u)}, "rewards .* plain NumPy.*jax.numpy"),
        ({"dynamics": lambda x, u, w: x if x[0] > 0 else -x}, "dynamics .*`if`.*jnp.where"),
        ({"constraints": lambda x, u: None}, "constraints returns None"),
        ({"rewards": lambda x, u: u}, "rewards fails on arguments"),
        ({"rewards": lambda x, u, w: jnp.log(u)}, "rewards returns NaN"),
        ({"dynamics": lambda x, u, w: jnp.sqrt(x - 2)}, "dynamics returns NaN"),
        ({"constraints": lambda x, u: jnp.sqrt(x - 2)}, "constraints returns NaN"),
        ({"constraints": lambda x, u: 1 + u**2}, r"no feasible action .* initial state \[1\]"),
        ({"discount": 1}, "discount"),
        ({"region": None}, "region must be a finite Box"),
        ({"states": eq.Box(-1, 0.5)}, "initial .* outside"),
        ({"states": eq.Box([0, 0], 1)}, "states has 2 entries"),
        ({"actions": eq.Box(0, 1)}, "one Box per player"),
        ({"players": ["a", "a"]}, "different names"),
        ({"noise": 0.1}, "noise must be"),
        ({**LIMITED, "noise": eq.Normal(0, 1e-3)}, "no policy can keep state 0.*unbounded"),
        ({**LIMITED, "noise": jax.random.normal}, "no policy can keep state 0.*unbounded"),
    ],
)
def test_bad_input_is_named(regulator, changes, message):
    with pytest.raises(eq.InputError, match=message):
        regulator(**changes)


@pytest.mark.parametrize(
    "build",
    [
        lambda: eq.Box(1, 0),
        lambda: eq.Box([0, 0], [1, 1, 1]),
        lambda: eq.Box(np.nan, 1),
        lambda: eq.Uniform(0, np.inf),
        lambda: eq.Normal(0, -1),
        lambda: eq.games.network_flow(routes=[[]]),
        lambda: eq.games.network_flow(paths=3),
    ],
)
def test_bad_spaces_and_topologies(build):
    with pytest.raises(eq.InputError):
        build()


def test_a_region_with_no_feasible_action_is_refused_with_its_place(regulator):
    game = regulator(constraints=lambda x, u: u @ u - x[0])
    with pytest.raises(eq.InputError, match=r"no feasible action .* state \[-0\."):
        eq.solve(game, eq.Nash())


def test_a_single_noise_entry_may_be_indexed(regulator):
    game = regulator(noise=eq.Uniform(1, 1), dynamics=lambda x, u, w: x * 0 + w[0])
    assert eq.simulate(game, lambda x: jnp.zeros(2), steps=1, runs=1).states[0, 1, 0] == 1


@pytest.mark.parametrize("entries", [1, 2, 4, 9])
@pytest.mark.parametrize(("kind", "mean", "variance"), [(eq.Uniform, 2, 1 / 3), (eq.Normal, 1, 9)])
def test_rules_have_the_first_two_moments(kind, mean, variance, entries):
    nodes, weights = noise_of(kind(np.ones(entries), 3)).rule(16)
    assert weights @ nodes == pytest.approx(mean)
    covariance = (nodes - mean).T * weights @ (nodes - mean)
    assert covariance == pytest.approx(variance * np.eye(entries), abs=0.02 * variance)


@pytest.fixture(scope="module")
def awkward():
    """A curved shared constraint, and state limits under noise whose worst sign follows u."""
    return eq.ContinuousGame(
        rewards=lambda x, u, w: -(u**2),
        dynamics=lambda x, u, w: 0.8 * x + w[:2] * u + 0.1 * w[2] ** 2,
        constraints=lambda x, u: jnp.array([u @ u - 0.5 - x[0] ** 2, u[0] - u[1] - 0.3]),
        actions=[eq.Box(-np.inf, np.inf), eq.Box(-2, 0.6)],
        states=eq.Box(-1, 1),
        noise=eq.Uniform([-0.5, 0.5, -1], 1),
        initial=[0, 0],
        discount=0.9,
    )


@given(st.integers(0, 10**6), st.sampled_from([0.1, 1, 100]))
def test_the_feasible_map_keeps_every_limit_and_spares_feasible_actions(
    awkward, network, seed, size
):
    rng = np.random.default_rng(seed)
    for game in (awkward, network):
        x = game.states.at(rng.uniform(-0.2, 1.2, (200, 2)).clip(0, 1))
        u, found = game.feasible(x, rng.normal(0, size, (200, game.action_box.size)))
        assert found.all()
        assert game.action_box.contains(u).all()
        assert game.feasible.excess(x, u).max() <= 1e-10
        shares = rng.uniform(-1, 2, (200, game.distribution.size)).clip(0, 1)
        after = game.step(
            x, u, game.distribution.low + shares * (game.distribution.high - game.distribution.low)
        )[1]
        assert np.abs(after - np.clip(after, game.states.low, game.states.high)).max() <= 1e-10
        assert game.feasible(x, u)[0] == pytest.approx(u, abs=1e-9)


@pytest.mark.parametrize("free", [True, np.array([True, False, True])])
def test_purchases_that_a_state_forces_are_met_in_the_sparse_pass(free):
    game, rng = eq.games.energy_storage(households=3, feeder=1.6), np.random.default_rng(0)
    x = game.states.at(rng.uniform(-0.3, 1.2, (500, 3)).clip(0, 1))
    held = game.feasible(x, rng.normal(1, 2, x.shape))[0]
    proposals = np.where(free, rng.normal(1, 2, x.shape), held)
    assert game.feasible.packing.floors is not None
    u = rowwise(lambda x, u: game.feasible.project(x, u, free))(x, proposals)
    assert game.feasible.excess(x, u).max() <= 1e-12
    assert (np.where(free, held, u) == held).all()
    assert game.feasible(x, u)[0] == pytest.approx(u, abs=1e-11)


def test_a_bounded_sampler_sets_the_worst_case(regulator):
    game = regulator(**LIMITED, noise=lambda key: 0.2 * jax.random.uniform(key))
    u = game.feasible(np.ones((1, 1)), np.ones((1, 2)))[0]
    assert -0.201 < u.sum() <= -0.2


def test_simulation_follows_the_rules_and_the_seed(network):
    def policy(x):
        return jnp.tile(jnp.minimum(0.2, x / 2.5), 2)

    paths = eq.simulate(network, policy, steps=20, runs=3, seed=1)
    assert (paths.states.shape, paths.actions.shape) == ((3, 21, 2), (3, 20, 4))
    assert paths.rewards[:, 0] == pytest.approx(0.9 * 0.4**0.5 + 1)
    assert paths.returns == pytest.approx(
        np.einsum("t,rtn->rn", 0.9 ** np.arange(20), paths.rewards)
    )
    for seed in (1, 2):
        again = eq.simulate(network, policy, steps=20, runs=3, seed=seed)
        assert np.array_equal(again.states, paths.states) == (seed == 1)
    assert not jax.config.jax_enable_x64
