"""Linear-quadratic games without constraints, by their coupled Riccati equations.

Each mode has its own coefficients. A horizon takes one backward pass; otherwise the answer is the
limit of ever longer games (Basar and Olsder, Dynamic Noncooperative Game Theory, 1999, chapter 6).
Near that limit, exact values of the present feedback cut the way short. For one player that is
Newton's method (Hewer, IEEE Transactions on Automatic Control, 1971).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.modes import Modes, can_occur
from equipoise.continuous.game.policies import Affine, AnyPolicy, Switched
from equipoise.continuous.game.probes import spread_over
from equipoise.core.arrays import Floats, Integers
from equipoise.core.progress import out_of_time


class _Settings(NamedTuple):
    near: float = 0.1  # the relative change of the feedback from which values are solved for
    most_unknowns: int = 900  # of those values
    settled: float = 1e-13  # the relative change that ends the iteration


_SETTINGS = _Settings()


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The game in y = (1, scaled real entries of the state) and z = (y, scaled actions).

    In mode m, payoff p is `z @ forms[m, p] @ z`. The mean of a quadratic form of the next y is its
    sum over the vectors `moves[m, k] @ z`, in the modes `targets[m, k]`. A feedback (M, A, 1 + R)
    gives the actions from y, and values are matrices (M, P, 1 + R, 1 + R).
    """

    payoffs: Payoffs
    modes: Modes
    forms: Floats
    moves: Floats
    targets: Integers

    @property
    def game(self) -> ContinuousGame:
        return self.payoffs.game

    def proven(self, in_noise: bool = False) -> bool:
        """Whether the traced functions have this form everywhere: in (x, u), or in the noise."""
        form = partial(self.game.structure.form, of_noise=in_noise)
        chances = self.game.derived("chances", lambda: lambda *at: self.game.outcomes(*at).chances)
        return (
            form(self.payoffs.function) <= 2 and form(self.game.outcomes) <= 1 and not form(chances)
        )

    @cached_property
    def exact(self) -> bool:
        """Whether, besides, the expectations need only the noise's mean and covariance."""
        game, noise = self.game, self.game.distribution
        functions = self.payoffs.function, game.outcomes
        felt = noise.felt and any(game.structure.form(f, of_noise=True) for f in functions)
        known = noise.listed is not None or (not noise.sampled and self.proven(in_noise=True))
        return self.proven() and (not felt or known)

    @cached_property
    def _frame(self) -> tuple[Floats, Floats]:
        return self.game.region.at(0.5)[self.modes.real], self.game.region.span[self.modes.real]

    def lifted(self, x: Floats) -> Floats:
        centre, span = self._frame
        return np.column_stack([np.ones(len(x)), (x[:, self.modes.real] - centre) / span])

    def rule(self, feedback: Floats) -> Affine | Switched:
        (centre, span), plain = self._frame, feedback * self.game.feasible.span[:, None]
        slopes = plain[..., 1:] / span
        offsets = plain[..., 0] - slopes @ centre
        if self.game.states.integer.any():
            return Switched(offsets, slopes, self.modes)
        return Affine(offsets[0], slopes[0])

    def feedback(self, rule: Affine | Switched) -> Floats:
        centre, span = self._frame
        offsets, slopes = np.array(rule[0], ndmin=2), np.array(rule[1], ndmin=3)
        plain = np.concatenate([(offsets + slopes @ centre)[..., None], slopes * span], axis=2)
        return plain / self.game.feasible.span[:, None]

    def takes(self, rule: Affine | Switched) -> bool:
        """Whether the rule is laid out in this game's modes."""
        if isinstance(rule, Affine):
            return not self.game.states.integer.any()
        return np.array_equal(rule.modes, self.modes)

    def fitted(self, policy: AnyPolicy) -> tuple[Floats, Floats]:
        """The feedback nearest to a policy across the region, and the states that it rests on."""
        game, count = self.game, len(self.forms)
        real = spread_over(game.region, max(4096 // count, 4 * game.real_size + 8))
        x = self.modes.states(real[:, self.modes.real])
        scaled, occurs = np.zeros((len(x), game.action_box.size)), can_occur(game, x)
        scaled[occurs] = policy.actions(x[occurs]) / game.feasible.span
        fit = np.linalg.pinv(self.lifted(real)) @ scaled.reshape(count, len(real), -1)
        return fit.mT, x[occurs]

    def values_at(self, values: Floats, x: Floats) -> Floats:
        """(B, P)."""
        y, modes = self.lifted(x), self.modes.number(x).astype(int)
        if len(values) == 1:
            return np.asarray(((y @ values[0]) * y).sum(axis=2).T)
        return np.asarray(np.einsum("bi,bpij,bj->bp", y, values[modes], y))

    def evaluate(self, feedback: Floats) -> Floats:
        """The values of a feedback; NaN where they have no limit."""
        if self._is_small and (values := self._solved(self._loop(feedback))) is not None:
            return values
        limit = self.settle(feedback, np.zeros(len(self.payoffs), bool))
        assert limit is not None  # only a choice can fail
        return limit[1]

    @np.errstate(all="ignore")
    def settle(
        self,
        feedback: Floats,
        choosing: np.ndarray,
        start: Floats | None = None,
        held: Floats | None = None,
    ) -> tuple[Floats, Floats] | None:
        """Backward induction in which the payoffs marked `choosing` pick their own actions.

        The other actions follow `feedback`. It begins at the values `start`, or at 0, and goes on
        from that feedback's values `held` once its own loop is stable. No sooner, since letting a
        state run away may pay.

        Returns the limits of the feedback and of all values, or None if a choice has no maximum or
        its values no limit. Other values may be infinite.
        """
        game, (count, _, size, _) = self.game, self.moves.shape
        controls, steps = (
            self.payoffs.controls & choosing[:, None],
            game.horizon or game.period or 1,
        )
        owners, free = np.nonzero(controls)
        loop, stage = self._loop(feedback), np.zeros(self.forms.shape)
        values = np.zeros((count, len(choosing), size, size))
        if start is not None and np.isfinite(start).all():
            values[..., 1:], values[..., 1:, 0] = start[..., 1:], start[..., 1:, 0]
        rows, watched = size + free, choosing if len(free) else ~choosing
        layers = [slice(t * count // steps, (t + 1) * count // steps) for t in range(steps)][::-1]
        jumps, moved, change = 60 * self._is_small, np.inf, np.zeros(len(choosing))
        for sweep in range(
            1 if game.horizon else 2000 + 3 * game.duration.steps_until(1e-16) // steps
        ):
            if jumps and (moved < _SETTINGS.near or (sweep == 1 and held is not None)):
                if (solved := self._solved(loop)) is not None:
                    usable = held is not None and np.isfinite(held).all()
                    values, held = held.copy() if held is not None and usable else solved, None
                    values[..., 0, 0] = 0
                jumps = jumps // 2 if solved is None else jumps - 1
            previous, before = values.copy(), loop[:, size:].copy()
            for own in layers:
                moves = self.moves[own, :, None]
                onward = (moves.mT @ values[self.targets[own]] @ moves).sum(axis=1)
                stage[own] = self.forms[own] + game.discount * onward
                if len(rows) and not _choose(loop[own], stage[own, owners, rows], rows):
                    return None
                own_values = loop[own, None].mT @ stage[own] @ loop[own, None]
                values[own] = (own_values + own_values.mT) / 2
                values[own, :, 0, 0] = 0  # it feeds back into nothing, and is summed at the end
            moved = np.abs(loop[:, size:] - before).max() / (np.abs(before).max() + 1e-300)
            sizes = np.abs(values).max(axis=(0, 2, 3)) + 1e-300
            change = np.abs(values - previous).max(axis=(0, 2, 3)) / sizes * (not game.horizon)
            # Gains are of second order in the error of an equilibrium, and a check follows.
            least = (
                _SETTINGS.settled * (1e3 if choosing.sum() > 1 else 1)
                if jumps
                else _SETTINGS.settled / 50
            )
            if not (change[watched] > least).any() or (sweep > 1000 and out_of_time()):
                break
        settled = change <= max(least, 10 * _SETTINGS.settled)
        for player in np.flatnonzero(choosing):
            mine = size + np.flatnonzero(controls[player])
            bends = stage[:, player][:, mine][:, :, mine]
            if not settled[player] or np.linalg.eigvalsh(bends).max() >= 0:
                return None
        values[..., 0, 0] = self._summed((loop[:, None].mT @ stage @ loop[:, None])[..., 0, 0])
        return loop[:, size:], np.where(settled[:, None, None], values, np.nan)

    @cached_property
    def _is_small(self) -> bool:
        """Whether values are best solved for; over a horizon, one backward pass does that."""
        count, _, size, _ = self.moves.shape
        return not self.game.horizon and count * size**2 <= _SETTINGS.most_unknowns

    @cached_property
    def _leads(self) -> Floats:
        """(M, K, M): the discount where a move leads to that mode."""
        return np.asarray(self.game.discount * np.eye(len(self.targets))[self.targets])

    def _loop(self, feedback: Floats) -> Floats:
        """From y to z."""
        count, _, size = feedback.shape
        return np.concatenate([np.eye(size)[None].repeat(count, axis=0), feedback], axis=1)

    def _summed(self, earned: Floats) -> Floats:
        """The discounted sums of constants (M, P) that are earned in each mode."""
        count, chances = len(earned), self.game.discount * self.moves[..., 0, 0] ** 2
        if count == 1:
            return np.asarray(earned / (1 - chances.sum()))
        places = np.repeat(np.arange(count), chances.shape[1]), self.targets.ravel()
        system = sparse.eye_array(count) - sparse.coo_array(
            (chances.ravel(), places), (count, count)
        )
        return np.asarray(spsolve(system.tocsc(), earned)).reshape(earned.shape)

    def _solved(self, loop: Floats) -> Floats | None:
        """The values of a closed loop from their Lyapunov equations, if that loop is stable.

        It is so just where the same equations give y @ y a positive definite value.
        """
        closed, (count, _, size, _) = self.moves @ loop[:, None], self.moves.shape
        onward = np.einsum("mkia,mkjb,mkn->mabnij", closed, closed, self._leads)
        onward = onward.reshape(count * size**2, -1)
        earned = np.empty((count, len(self.payoffs) + 1, size, size))
        earned[:, :-1], earned[:, -1] = loop[:, None].mT @ self.forms @ loop[:, None], np.eye(size)
        system = np.eye(len(onward)) - onward
        try:
            solved = np.linalg.solve(system, earned.transpose(0, 2, 3, 1).reshape(len(system), -1))
            values = solved.reshape(count, size, size, -1).transpose(0, 3, 1, 2)
            np.linalg.cholesky(values[:, -1])
        except np.linalg.LinAlgError:
            return None
        return values[:, :-1].copy() if np.isfinite(values).all() else None


def _choose(loop: Floats, conditions: Floats, rows: Integers) -> bool:
    """Set these `rows` of each loop so that the first-order `conditions` hold, if finite."""
    if not np.isfinite(conditions).all():
        return False
    loop[:, rows] = 0
    conditions = conditions / (np.abs(conditions).max(axis=2, keepdims=True) + 1e-300)
    own, rest = conditions[:, :, rows], conditions @ loop
    try:
        loop[:, rows] = -np.linalg.solve(own, rest)
    except np.linalg.LinAlgError:  # an action that costs nothing is felt only in longer games
        loop[:, rows] = -np.linalg.pinv(own) @ rest
    return True
