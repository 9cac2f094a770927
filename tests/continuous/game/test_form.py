import jax
import jax.numpy as jnp
import numpy as np
import pytest

from equipoise.continuous.game.form import KINKED, SMOOTH, STEPPED, form_of


@pytest.mark.parametrize(
    ("function", "form"),
    [
        (lambda x, w: jnp.where(w > 0, 1.0, 2.0), 0),
        (lambda x, w: jnp.where(w > 0, x[::-1], x / w), 1),
        (lambda x, w: x @ np.eye(2) @ x + x**2.0, 2),
        (lambda x, w: x.at[0].set(x[1] ** 2) * x, 3),
        (lambda x, w: x**w, SMOOTH),
        (lambda x, w: 1 / x, SMOOTH),
        (lambda x, w: jax.lax.map(jnp.square, x), SMOOTH),
        (lambda x, w: x**2 + 0 * jnp.clip(x, -1e9, 1e9), KINKED),
        (lambda x, w: jax.lax.map(jax.nn.relu, x), KINKED),
        (lambda x, w: x**2 + jnp.where(x > 1e9, 1, 0), STEPPED),
        (lambda x, w: x // 2, STEPPED),
        (lambda x, w: jnp.arange(3.0)[x.astype(int)], STEPPED),
        (lambda x, w: jax.lax.cond(x[0] > 0, lambda: x, lambda: 2 * x), STEPPED),
    ],
)
def test_the_form_is_read_from_the_program(function, form):
    assert form_of(function, [np.zeros(2), 0.0], [0]) == form
