import os
import subprocess
import sys

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from equipoise.continuous.compiled import compiled

LEARN = (
    "import equipoise as eq;"
    "print(eq.learn(eq.as_pettingzoo(eq.games.duopoly()), steps=300, discount=0.96).concept.name)"
)


def test_no_result_depends_on_what_memory_held_before():
    """glibc fills fresh memory with this pattern, so a read of unwritten memory always shows."""
    environment = os.environ | {"MALLOC_PERTURB_": "1"}
    found = subprocess.check_output([sys.executable, "-c", LEARN], env=environment, text=True)
    assert found.strip() == "potential"


@pytest.fixture
def compilations():
    events = []

    def listener(event, duration_secs, **_):
        if "backend_compile" in event:
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listener)
    yield events
    jax.monitoring.unregister_event_duration_listener(listener)


def test_functions_share_machine_code_but_never_their_numbers(compilations):
    def weighted(weights, order, shift):
        kernel = compiled(lambda x: x[np.array(order)] @ np.array(weights) + shift)
        return lambda x: float(kernel(x))

    x, first = np.array([1.0, 10]), weighted([2.0, 3], [0, 1], 0.5)
    assert first(x) == 32.5
    compilations.clear()
    assert weighted([4.0, 5], [0, 1], 0.5)(x) == 54.5
    assert cloudpickle.loads(cloudpickle.dumps(first))(x) == first(x) == 32.5
    assert not compilations
    assert weighted([2.0, 3], [1, 0], 0.5)(x) == 23.5
    assert weighted([2.0, 3], [0, 1], 0.5 + 2**-40)(x) == 32.5 + 2**-40


def test_functions_never_share_long_lists_of_indices():
    """From JAX 0.12 on, the text of a program leaves these out."""
    x, forwards = np.arange(1000.0), np.arange(1000)
    for order in forwards, forwards[::-1]:
        assert np.array_equal(compiled(lambda x, order=order: x[order])(x), order)


def test_functions_never_share_a_callback():
    def shifted(by):
        return compiled(lambda x: jax.pure_callback(lambda y: np.asarray(y) + by, x, x))

    assert [shifted(by)(np.zeros((), np.float32)) for by in (1, 2)] == [1, 2]


def test_feedback_from_another_start_compiles_nothing(compilations):
    fish_war = eq.games.fish_war()  # a shared game's programs may no longer be among the latest
    first = eq.solve(fish_war, eq.Nash())
    compilations.clear()
    other = eq.solve(fish_war.starting_at(0.7 * fish_war.initial), eq.Nash())
    assert not compilations
    # With logarithmic rewards and growth, each value is linear in the logarithm of the stock.
    assert other.values - first.values == pytest.approx(np.log(0.7) / (1 - 0.9 * 0.5), rel=1e-4)


@pytest.mark.slow
def test_a_projection_ends_though_its_test_hangs_on_rounding():
    """Two parties take turns at saving, in units in which a batch of projections never ended."""
    output, saved = 1000, 0.3004241901712033
    capital = output ** (1 / 0.64)

    def spent(x, u):
        return jnp.where(x[1] == 0, u[0], u[1])

    def dynamics(x, u, _):
        left = output * x[0] ** 0.36 - spent(x, u)
        return eq.Lottery(jnp.array([[left, x[1]], [left, 1 - x[1]]]), jnp.array([0.7, 0.3]))

    game = eq.ContinuousGame(
        rewards=lambda x, u, _: jnp.where(jnp.arange(2) == x[1], 1, 0.5) * jnp.log(spent(x, u)),
        dynamics=dynamics,
        actions=[eq.Box(0, np.inf)] * 2,
        states=eq.Box([0, 0], [np.inf, 1], integer=[False, True]),
        region=eq.Box([0.02 * capital, 0], [0.5 * capital, 1]),
        initial=[0.1 * capital, 0],
        discount=0.95,
    )
    assert eq.certify(game, lambda x: jnp.ones(2) * (1 - saved) * output * x[0] ** 0.36, eq.Nash())
