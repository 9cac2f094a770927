"""A tape has the values and the slopes that JAX gives the function."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq
from equipoise.continuous.compiled import compiled
from equipoise.continuous.open_loop import passes
from equipoise.continuous.open_loop.reading import read
from equipoise.continuous.open_loop.tape import ACTION, COST
from equipoise.continuous.open_loop.writer import Writer

MATRIX = np.random.default_rng(0).normal(size=(12, 12))


def smooth(z, t):
    a, b, c = z[0], z[1], z[2] ** 2 + 0.5
    return [
        *(a * b / c, c**1.5, c**a, 2.0**a, jnp.sqrt(c), jnp.log1p(c), jnp.expm1(a), a**3),
        *(jnp.cos(a) * jnp.tan(b), jnp.arctan2(a, b), jnp.arccos(a), jnp.sinh(a), jnp.tanh(b)),
        *(jax.nn.sigmoid(a), jax.nn.softplus(b), jax.scipy.special.erfc(a), jnp.cbrt(-c)),
        *(jnp.linalg.norm(z), jnp.prod(z[:3]), jnp.var(z), jax.nn.logsumexp(z[:3])),
    ]


def rough(z, t):
    a, b = z[0], z[1]
    return [
        *(jnp.abs(a), jnp.clip(z, -0.3, 0.4), jax.nn.relu(a - b) ** 2, z.max(), jnp.sign(a) * b),
        *(jnp.where(a > 0, 2 * a, a / 3), jnp.where((a <= b) & (b > 0) | (a < -0.5), a * b, 1.0)),
        jnp.interp(a, np.array([-0.5, 0, 0.6]), np.array([1, 3, 2.0])),
        *(jnp.floor(3 * a) * b, (5 * a) % 2, jnp.minimum(z[:2], np.array([np.inf, 0.1]))),
        jnp.where(a > 0, jnp.sqrt(a), 0),
        jax.lax.cond(a > b, jnp.sin, jnp.square, a),
    ]


def arranged(z, t):
    step, table = t.astype(int), z.reshape(3, 4)
    return [
        *(MATRIX @ z, z @ MATRIX @ z, table.T @ table[:, 0], jnp.roll(z, 2), z[::-1].cumsum()),
        *(z[step], z.at[step].set(z[0] ** 2), z.at[np.array([1, 1, 4])].add(z[:3])),
        *(jnp.where(step == 1, z, z**2) * z, (z.sum() - z) * z, jnp.pad(z[:2], 1), jnp.diag(z[:2])),
        jnp.linalg.solve(jnp.outer(z[:3], z[:3]) + np.eye(3), z[3:6]),
        jnp.linalg.solve(MATRIX[:2, :2], z[:2]),
        *jax.lax.scan(lambda y, row: (jnp.sin(y) + row[0], y), z[0], table),
    ]


@pytest.mark.parametrize("parts", [smooth, rough, arranged])
def test_a_tape_agrees_with_jax(parts):
    def function(z, t):
        return jnp.concatenate([jnp.ravel(part) for part in parts(z, t)])

    rng, steps, writer = np.random.default_rng(1), np.arange(12.0) % 3, Writer()
    points = rng.uniform(-0.9, 0.9, (len(steps), 12))
    result = read(writer, "f", function, writer.slots(ACTION, 0, points), steps)
    writer.slots(COST, None, result)
    tape, weights = writer.tape(), rng.normal(size=result.shape)

    def expected(points):
        values, back = jax.vjp(lambda z: jax.vmap(function)(z, steps), points)
        return values, back(weights)[0]

    values, slopes = map(np.ravel, compiled(expected)(points))
    found, local = passes.run(tape, np.resize(points, len(tape)))
    assert found[tape.slots(COST)] == pytest.approx(values, abs=1e-11)
    seeds = np.append(np.zeros(len(tape) - weights.size), weights)
    known = np.isfinite(slopes)
    pulls = passes.gradient(tape, local, seeds)[: points.size]
    assert pulls[known] == pytest.approx(slopes[known], abs=1e-9)


def test_an_operation_that_cannot_be_followed_is_named():
    writer = Writer()
    with pytest.raises(eq.InputError, match="rewards applies the JAX operation sort"):
        read(writer, "rewards", jnp.sort, writer.slots(ACTION, 0, np.zeros((2, 3))))
