import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import random
from scipy.special import ndtr
from scipy.stats import norm

import equipoise as eq
from equipoise.continuous.compiled import compiled
from equipoise.continuous.game.noise import noise_of


def expectation(reward, noise):
    """The product's expected reward, as a function of the one action."""
    game = eq.ContinuousGame(
        rewards=lambda x, u, w: reward(u[0], w),
        dynamics=lambda x, u, w: x,
        actions=[eq.Box(0, 1)],
        states=eq.Box(0, 1),
        noise=noise,
        initial=[0.5],
        discount=0.9,
    )
    quadrature = game.structure.quadrature(64)

    def expected(u):
        nodes, weights = quadrature(game.initial, u)
        return weights @ jax.vmap(game.stage_rewards, (None, None, 0))(game.initial, u, nodes)[:, 0]

    kernel = compiled(expected)
    return lambda u: float(kernel(np.array([u])))


@pytest.mark.parametrize(
    ("reward", "noise", "truth", "error"),
    [
        (lambda u, w: 1.0 * (w < 1e-4 * u), eq.Uniform(0, 1), lambda u: 1e-4 * u, 1e-5),
        (lambda u, w: u * (abs(w - 0.3) < 5e-5), eq.Uniform(0, 1), lambda u: 1e-4 * u, 1e-5),
        (lambda u, w: 1.0 * (w > 3 + u), eq.Normal(0, 1), lambda u: ndtr(-3 - u), 1e-5),
        (
            lambda u, w: jnp.maximum(w - u, 0),
            eq.Normal(0, 1),
            lambda u: norm.pdf(u) - u * ndtr(-u),
            1e-6,
        ),
        (lambda u, w: 1.0 * (w.sum() < u), eq.Uniform([0, 0], 1), lambda u: u * u / 2, 1e-6),
        (
            lambda u, w: 1.0 * (w.sum() > 4.5 + u),
            eq.Normal([0, 0], 1),
            lambda u: ndtr(-(4.5 + u) / 2**0.5),
            0.01,
        ),
        (lambda u, w: u * w, lambda key: random.bernoulli(key, 1e-4), lambda u: 1e-4 * u, 1e-6),
        (
            lambda u, w: u * w,
            lambda key: random.choice(key, np.array([1, 1e4, 0]), p=np.array([0.5, 1e-4, 0.4999])),
            lambda u: 1.5 * u,
            1e-6,
        ),
        (
            lambda u, w: u * w,
            lambda key: random.choice(key, np.arange(200.0) * 77 % 200, p=np.full(200, 0.005)),
            lambda u: 99.5 * u,
            3e-3,
        ),
    ],
)
def test_expectations_are_right_at_steps_and_kinks(reward, noise, truth, error):
    expected = expectation(reward, noise)

    @settings(max_examples=10)
    @given(st.floats(0.1, 1))
    def check(u):
        assert expected(u) == pytest.approx(truth(u), rel=error)

    check()


@pytest.mark.parametrize(
    ("sampler", "low", "high"),
    [
        (lambda key: jnp.where(random.uniform(key) < 1e-9, 0.25, 0), 0, 0.25),
        (lambda key: jnp.exp(0.1 * random.normal(key)), 0, np.inf),
        (lambda key: 1 - random.exponential(key), -np.inf, 1),
        (lambda key: random.truncated_normal(key, -1, 2), -1, 2),
        (lambda key: random.choice(key, np.array([3.0, 1, 7])), 1, 7),
        (lambda key: random.choice(key, 3, p=np.array([0.5, 0.3, 0.2])), 0, 2),
        (lambda key: random.categorical(key, np.log([0.5, 0.3, 0.2])), 0, 2),
        (lambda key: random.randint(key, (), 2, 6), 2, 5),
        (lambda key: random.poisson(key, 3.0), 0, np.inf),
    ],
)
def test_a_samplers_range_is_read_from_its_program(sampler, low, high):
    assert noise_of(sampler).support.ravel() == pytest.approx([low, high])


def stock(noise):
    return eq.ContinuousGame(
        rewards=lambda x, u, w: u,
        dynamics=lambda x, u, w: x - u + 0.3 - w,
        actions=[eq.Box(0, 1)],
        states=eq.Box(0, 2),
        noise=noise,
        initial=[1.0],
        discount=0.9,
    )


def test_a_shock_too_rare_to_be_drawn_still_sets_the_limit():
    game = stock(lambda key: jnp.where(random.uniform(key) < 1e-9, 0.25, 0))
    assert game.feasible(np.zeros((1, 1)), np.ones((1, 1)))[0] == pytest.approx(0.05)


def test_a_sampler_whose_range_cannot_be_read_needs_stated_bounds():
    def shock(key):
        return 0.2 * jnp.sin(random.normal(key)) ** 4

    with pytest.raises(eq.InputError, match=r"Sampler\(function, low, high\)"):
        stock(shock)
    game = stock(eq.Sampler(shock, 0, 0.2))
    assert game.feasible(np.zeros((1, 1)), np.ones((1, 1)))[0] == pytest.approx(0.1)
    with pytest.raises(eq.InputError, match="outside the bounds"):
        stock(eq.Sampler(shock, 0, 0.1))
