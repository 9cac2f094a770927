"""The user's own JAX code, in its default 32 bits, works before and after ours."""

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from equipoise.continuous.game.policies import Affine, Policy
from equipoise.continuous.saving import decode_policy, encode_policy

X, U, NOISE = jnp.array([0.5]), jnp.array([0.2, 0.3]), jnp.zeros(2)


def own_functions(wrap):
    cost, drift, cap, width, slope = (np.array([0.1, 0.7]) for _ in range(5))

    def step(total, _):
        return total + drift, None

    return {
        "rewards": (wrap(lambda x, u, w: u * (1 + x[0]) - cost * u**2), (X, U, NOISE)),
        "dynamics": (wrap(lambda x, u, w: jax.lax.scan(step, w, length=2)[0][:1]), (X, U, NOISE)),
        "constraints": (wrap(lambda x, u: jnp.concatenate([u, cap])[:2] - cap), (X, U)),
        "noise": (wrap(lambda key: width * jax.random.rademacher(key, (2,))), (jax.random.key(0),)),
        "policy": (wrap(lambda x: slope * x), (X,)),
    }


@pytest.mark.parametrize("own_first", [False, True])
@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["plain", "compiled"])
def test_numpy_constants_serve_both_precisions(regulator, wrap, own_first):
    def call(functions):
        return np.concatenate([function(*given) for function, given in functions.values()])

    own = own_functions(wrap)
    if own_first:
        call(own)
    functions = {name: function for name, (function, _) in own.items()}
    policy = functions.pop("policy")
    game = regulator(**functions)
    paths = eq.simulate(game, policy, steps=1, runs=2)
    assert paths.actions[0, 0].tolist() == [0.1, 0.7]
    assert paths.rewards[0, 0] == pytest.approx([0.2 - 0.001, 1.4 - 0.343], abs=1e-15)
    assert call(own).tolist() == call(own_functions(wrap)).tolist()


def test_a_games_own_arrays_stay_usable(network_optimum):
    game = network_optimum.game
    boxes = game.states, game.region, game.action_box, game.action_range, *game.actions
    for array in game.initial, *(end for box in boxes for end in (box.low, box.high)):
        assert np.array(jnp.multiply(array, 2)) == pytest.approx(2 * array)


def test_ordinary_functions_leave_compiled_code_alone(regulator, network_optimum, monkeypatch):
    monkeypatch.setattr(jax, "clear_caches", lambda: pytest.fail("the caches were cleared"))
    knots = np.arange(3.0)
    regulator(constraints=lambda x, u: jnp.clip(u, 0, 9) - jnp.interp(x[0], knots, knots + 1))
    network, policy = network_optimum.game, network_optimum.policy
    paths = eq.simulate(network, lambda x: policy(x) / 2, steps=1, runs=2)
    assert paths.actions[0, 0] == pytest.approx(policy(network.initial) / 2)


@pytest.fixture(scope="module", params=["solved", "loaded"])
def curved_policy(request, regulator):
    """The regulator's policy, with actions held in a disc whose radius is 0.5."""
    game = regulator(constraints=lambda x, u: u @ u - 0.25)
    policy = Policy(Affine(np.zeros(2), np.array([[-0.6], [-0.8]])), game.feasible, 1)
    return policy if request.param == "solved" else decode_policy(*encode_policy(policy))


def test_a_policy_works_under_jit_vmap_and_grad(curved_policy):
    x = jnp.array([[0.25], [1.0]])
    expected = np.array([[-0.15, -0.2], [-0.3, -0.4]])
    compiled = jax.jit(curved_policy)
    for u in compiled(x), jax.vmap(compiled)(x), [compiled(row) for row in x]:
        assert np.array(u) == pytest.approx(expected, abs=1e-7)
    assert compiled(x).dtype == jnp.float32
    slopes = jax.jit(jax.vmap(jax.grad(lambda x: compiled(x).sum())))(x)
    assert np.ravel(slopes) == pytest.approx([-1.4, 0], abs=1e-6)
    assert curved_policy(np.array(x)) == pytest.approx(expected, abs=1e-8)
    assert cloudpickle.loads(cloudpickle.dumps(curved_policy))([1.0]) == pytest.approx(expected[1])


def test_a_table_policy_and_the_potential_work_inside_a_loop(network_optimum):
    policy, function = network_optimum.policy, eq.potential(network_optimum.game).function
    x = np.array([[5, 5], [0.3, 1.0]])
    values = jax.lax.map(lambda x: function(x, policy(x)), jnp.asarray(x))
    assert np.array(values) == pytest.approx(function(x, policy(x)), rel=1e-6)


def test_a_game_that_has_been_used_can_still_go_to_a_worker():
    game = eq.ContinuousGame(
        rewards=lambda x, u, noise: -(x**2) - u**2,
        dynamics=lambda x, u, noise: 0.5 * x + u + noise,
        actions=[eq.Box(-np.inf, np.inf)],
        states=eq.Box(-np.inf, np.inf),
        region=eq.Box(-1, 1),
        noise=lambda key: 0.1 * jax.random.normal(key, (1,)),
        initial=[1.0],
        discount=0.9,
        horizon=2,
    )
    solution = eq.solve(game, eq.Nash())
    sent = cloudpickle.loads(cloudpickle.dumps(solution))
    assert eq.solve(sent.game, eq.Nash()).values == pytest.approx(solution.values)
