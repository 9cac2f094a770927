"""Linear-quadratic games without constraints, by their coupled Riccati equations.

Each mode has its own coefficients. A horizon takes one backward pass; otherwise the answer is the
limit of ever longer games (Basar and Olsder, Dynamic Noncooperative Game Theory, 1999, chapter 6).
Near that limit, policy iteration with exact values cuts the way short. For one player that is
Newton's method (Hewer, IEEE Transactions on Automatic Control, 1971).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import spsolve

from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.modes import Modes, can_occur
from equipoise.continuous.game.policies import Affine, AnyPolicy, Switched
from equipoise.continuous.game.probes import spread_over
from equipoise.core.arrays import Floats, Integers
from equipoise.core.progress import out_of_time


class _Settings(NamedTuple):
    near: float = 0.3  # the relative change of the feedback from which policy iteration takes over
    still: float = 1e-8  # and at which that ends; gains are of second order in it
    rounds: int = 40  # the most of policy iteration
    most_unknowns: int = 900  # of the values that it solves for
    settled: float = 2e-15  # the relative change of the values that ends backward induction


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
        return np.concatenate(
            [np.ones((len(x), 1)), (x[:, self.modes.real] - centre) / span], axis=1
        )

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
        y = self.lifted(x)
        if len(values) == 1:
            return np.asarray(((y @ values[0]) * y).sum(axis=2).T)
        return np.asarray(
            np.einsum("bi,bpij,bj->bp", y, values[self.modes.number(x).astype(int)], y)
        )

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
        owners, free = np.nonzero(self.payoffs.controls & choosing[:, None])
        rows, steps = size + free, game.horizon or game.period or 1
        loop, stage = self._loop(feedback), np.zeros(self.forms.shape)
        values = np.zeros((count, len(choosing), size, size))
        if start is not None and np.isfinite(start).all():
            values[..., 1:], values[..., 1:, 0] = start[..., 1:], start[..., 1:, 0]
        layers = [slice(t * count // steps, (t + 1) * count // steps) for t in range(steps)][::-1]
        watched, retry = (
            choosing if len(free) else ~choosing,
            0 if self._is_small and len(free) else np.inf,
        )
        for sweep in range(2000 + 3 * game.duration.steps_until(1e-16) // steps):
            previous, before = values.copy(), loop.copy()
            for own in layers:
                stage[own] = self.stage(values, own)
                if len(rows) and not _choose(loop[own], stage[own, owners, rows], rows):
                    return None
                earned = loop[own, None].mT @ stage[own] @ loop[own, None]
                values[own] = (earned + earned.mT) / 2
                values[own, :, 0, 0] = 0  # it feeds back into nothing, and is summed at the end
            near = (held is not None and not sweep) or _moved(loop, before) < _SETTINGS.near
            if sweep >= retry and near:
                known = None if held is None else (self._loop(feedback), held)
                if limit := self._policy_iteration(loop.copy(), owners, rows, known):
                    return limit
                retry = 2 * sweep + 1
            sizes = np.abs(values).max(axis=(0, 2, 3)) + 1e-300
            change = np.abs(values - previous).max(axis=(0, 2, 3)) / sizes * (not game.horizon)
            if not (change[watched] > _SETTINGS.settled).any():
                break
            # Without a maximum the values wander, for as long as a patient game lasts.
            if sweep > 1000 and (out_of_time() or not _concave(stage, owners, rows)):
                break
        settled = change <= 1e-12
        if not (settled[choosing].all() and _concave(stage, owners, rows)):
            return None
        values[..., 0, 0] = self._summed((loop[:, None].mT @ stage @ loop[:, None])[..., 0, 0])
        return loop[:, size:], np.where(settled[:, None, None], values, np.nan)

    def stage(self, values: Floats, modes: slice = slice(None)) -> Floats:
        """The Q-values in these modes, as forms in z."""
        moves = self.moves[modes, :, None]
        onward = (moves.mT @ values[self.targets[modes]] @ moves).sum(axis=1)
        return np.asarray(self.forms[modes] + self.game.discount * onward)

    def _policy_iteration(
        self, loop: Floats, owners: Integers, rows: Integers, known: tuple[Floats, Floats] | None
    ) -> tuple[Floats, Floats] | None:
        """From a stable `loop`, or then from a `known` one with its values; None if it fails."""
        values = self._solved(loop)
        if values is not None and known is not None and np.isfinite(known[1]).all():
            loop, values = known
        for _ in range(_SETTINGS.rounds):
            if values is None:
                break
            stage, before = self.stage(values), loop.copy()
            if not _choose(loop, stage[:, owners, rows], rows):
                break
            if _moved(loop, before) <= _SETTINGS.still:
                return (loop[:, loop.shape[2] :], values) if _concave(stage, owners, rows) else None
            values = self._solved(loop)
        return None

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
        solved, singular = lapack.dgesv(
            system, earned.transpose(0, 2, 3, 1).reshape(len(system), -1)
        )[2:]
        values = solved.reshape(count, size, size, -1).transpose(0, 3, 1, 2)
        stable = not singular and not any(lapack.dpotrf(own)[1] for own in values[:, -1])
        return values[:, :-1] if stable and np.isfinite(solved).all() else None


def _moved(loop: Floats, before: Floats) -> float:
    """The largest relative change of any action's feedback."""
    return float((np.abs(loop - before) / (np.abs(loop).max(axis=2, keepdims=True) + 1e-7)).max())


def _concave(stage: Floats, owners: Integers, rows: Integers) -> bool:
    """Whether each of the `owners` has a strict maximum in its own `rows`."""
    bends = stage[:, owners[:, None], rows[:, None], rows] * (owners[:, None] == owners)
    return not len(rows) or bool(np.linalg.eigvalsh(bends).max() < 0)


def _choose(loop: Floats, conditions: Floats, rows: Integers) -> bool:
    """Set these `rows` of each loop so that the first-order `conditions` hold, if finite."""
    sizes = np.abs(conditions).max(axis=2, keepdims=True)
    if not sizes.max() < np.inf:
        return False
    loop[:, rows], conditions = 0, conditions / (sizes + 1e-300)
    for own, square, rest in zip(loop, conditions[:, :, rows], conditions @ loop, strict=True):
        solved, singular = lapack.dgesv(square, rest)[2:]
        # An action that costs nothing is felt only in longer games.
        own[rows] = -np.linalg.lstsq(square, rest)[0] if singular else -solved
    return True
