"""Prove that a linear-quadratic game has no equilibrium, since a player can gain without limit.

In robust control that is a level of attenuation below the least that can be reached (Basar and
Bernhard, H-infinity Optimal Control and Related Minimax Design Problems, 1995, chapter 3).
"""

from __future__ import annotations

import numpy as np

from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.quadratic_model import is_unconstrained, quadratic_model
from equipoise.continuous.control.riccati import Quadratic

_LONGEST = 20_000  # steps that are looked ahead in a game without a horizon
_CLEAR = 1e-9  # a relative size that is no rounding


def unbounded_gain(payoffs: Payoffs) -> str | None:
    """The proof in words, if there is one."""
    return payoffs.game.derived(("unbounded", payoffs), lambda: _proof(payoffs))


@np.errstate(all="ignore")
def _proof(payoffs: Payoffs) -> str | None:
    """Backward induction, until some player's Q-value curves upwards in its own actions."""
    game = payoffs.game
    if not is_unconstrained(game) or len(payoffs) != len(game.players):
        return None
    model = quadratic_model(payoffs)
    if model is None or len(model.forms) != (game.horizon or 1) or not model.exact:
        return None
    size = 1 + game.real_size
    own = [size + np.flatnonzero(controls) for controls in payoffs.controls]
    if not (game.horizon or _opposed(model)):
        return None
    owners, rows = np.nonzero(payoffs.controls)
    values = np.zeros((len(model.forms), len(payoffs), size, size))
    for left in range(1, 1 + (game.horizon or _LONGEST)):
        mode = (game.horizon or left) - left
        stage = model.stage(values, slice(mode, mode + 1))[0]
        if not np.isfinite(stage).all():
            return None
        for player, places in enumerate(own):
            bends = np.linalg.eigvalsh(stage[player][np.ix_(places, places)])
            rises = bends[-1] > _CLEAR * np.abs(stage[player]).max()
            if rises and (game.horizon or _can_rest(model, player, places)):
                return (
                    f"the player {game.players[player]!r} can gain without limit within {left} "
                    f"step{'s' * (left > 1)}; make its actions cost more, or give them limits"
                )
            if not bends[-1] < 0:
                return None
        conditions = stage[owners, size + rows][np.argsort(rows)]
        scaled = conditions / np.abs(conditions).max(axis=1, keepdims=True)
        if not np.linalg.cond(scaled[:, size:]) < 1 / _CLEAR:  # other equilibria may do better
            return None
        loop = np.vstack([np.eye(size), -np.linalg.solve(scaled[:, size:], scaled[:, :size])])
        before, earned = values[mode].copy(), loop.T @ stage @ loop
        values[mode] = (earned + earned.mT) / 2
        values[mode, :, 0, 0] = 0  # it moves no choice
        if not game.horizon and np.allclose(values[mode], before, _CLEAR, 0):
            break
    return None


def _opposed(model: Quadratic) -> bool:
    """One player, or zero sum: what a short game gives is then secure against any policy."""
    forms = model.forms[0] / (np.abs(model.forms[0]).max(axis=(1, 2), keepdims=True) + 1e-300)
    return len(forms) == 1 or (len(forms) == 2 and np.abs(forms.sum(axis=0)).max() < 1e-13)


def _can_rest(model: Quadratic, player: int, own: np.ndarray) -> bool:
    """Whether it earns at least 0 by the action 0, and so keeps what a short game gives it."""
    rest = np.delete(np.delete(model.forms[0, player], own, 0), own, 1)
    return bool(np.linalg.eigvalsh(rest)[0] >= -1e-13 * np.abs(rest).max())
