from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from equipoise.compiled import rowwise
from equipoise.formats.saved.continuous import decode_policy, encode_policy
from equipoise.games.continuous.policies import Affine, Policy
from equipoise.games.continuous.recording import Unrecordable, record

MATRIX = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, u: MATRIX @ u / 3 - x[::-1] + u[np.array([2, 0])],
        lambda x, u: jnp.array([u @ u - x[0] ** 3, jnp.linalg.norm(u), jnp.max(u) * jnp.prod(x)]),
        lambda x, u: jnp.where((u > 0) & ~(u > x[0]), jnp.log(u), jnp.clip(u, -0.5, x[1])),
        lambda x, u: jnp.zeros(2).at[np.array([0, 1, 0])].add(u).at[1].set(jnp.exp(x[0])),
        lambda x, u: jnp.cumsum(jax.nn.relu(u)) + jax.nn.softplus(u) + 2 * (u > 0),
        lambda x, u: jax.lax.cond(x[0] > 0, lambda: jnp.outer(x, u) @ u, lambda: 1 / x),
    ],
)
def test_a_recorded_program_is_the_same_function(function):
    rng = np.random.default_rng(0)
    x, u = rng.normal(size=(50, 2)), rng.normal(size=(50, 3))
    assert rowwise(record(function, 2, 3))(x, u) == pytest.approx(rowwise(function)(x, u))


def test_what_cannot_be_recorded_is_named():
    with pytest.raises(Unrecordable, match="sort"):
        record(lambda x, u: jnp.sort(u), 2, 3)


@pytest.mark.parametrize("suffix", [".eqp", ".json"])
def test_a_loaded_solution_plays_as_the_original(regulator, network_optimum, tmp_path, suffix):
    curved = regulator(constraints=lambda x, u: u @ u - 1)
    for solution in (network_optimum, eq.solve(curved, eq.Nash())):
        bound = solution.bound  # saved only once it is computed
        eq.save(solution, path := tmp_path / f"solution{suffix}")
        loaded = eq.load(path)
        x = np.random.default_rng(0).uniform(0, 5, (99, solution.game.states.size))
        assert loaded.game is None
        assert loaded.policy(x) == pytest.approx(solution.policy(x), abs=1e-7)
        assert (loaded.objective, loaded.bound) == (solution.objective, bound)
        assert loaded.certificate.gap == solution.certificate.gap
    assert eq.certify(curved, loaded.policy, eq.Nash()).holds


def test_a_file_of_the_first_format_still_opens():
    policy = eq.load(Path(__file__).with_name("fish_war_version_1.eqp")).policy
    assert policy([0.5]) == pytest.approx([0.5 * 0.3548387] * 2, rel=1e-3)


def test_a_file_can_name_only_known_operations_and_fitting_parts(network_optimum):
    saved, arrays = encode_policy(network_optimum.policy)
    with pytest.raises(eq.InputError, match="unknown operation 'eval'"):
        decode_policy(saved | {"instructions": [["eval", []]]}, arrays)
    with pytest.raises(eq.InputError, match="do not fit"):
        decode_policy(saved | {"span": saved["scale"]}, arrays)


def test_a_loaded_policy_still_makes_a_forced_purchase():
    game = eq.games.energy_storage()
    idle = Policy(Affine(np.zeros(2), np.zeros((2, 2))), game.feasible, 2)
    assert decode_policy(*encode_policy(idle))([0.5, 3]) == pytest.approx([1, 0])
