"""The best plan for the potential at the mean noise, as a conic program in units of its own.

Each nonlinear term gets a variable, which may fall short of a concave term or exceed a convex one.
True play is feasible in this program, and so is the mean of random play if the mean noise gives the
mean outcome. Curvature is proved by the rules of disciplined convex programming (Grant, Boyd and
Ye, 2006).
"""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy import sparse

from equipoise.continuous.compiled import rowwise
from equipoise.continuous.game import probes
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.recording import Unrecordable, require_same
from equipoise.continuous.potential import potential
from equipoise.continuous.potential.atoms import (
    NotConvex,
    convex_atoms,
    has_mean_at_mean,
    with_squares,
)
from equipoise.continuous.potential.conic import ConicProgram, rows_of
from equipoise.continuous.potential.tapes import program_of
from equipoise.core.arrays import Floats
from equipoise.core.errors import InputError

_ZOOM = 1e-4  # how much of their distance from a plan the points keep that set the next units


class ConcaveGame:
    """A game at its mean noise, read from its traced functions and proved concave.

    Attributes:
        output, atoms: The rows of the potential, the next state and the margins on the tape (1, x,
            u, ...), and the nonlinear entries that they use.
        points, centre: A few feasible points z = (x, u) of high potential, and an origin for z,
            which is 0 in each entry that does not stay far from it.
    """

    def __init__(self, game: ContinuousGame) -> None:
        self.game, integrand, mean = game, potential(game).integrand, game.distribution.mean
        self.low = np.concatenate([game.states.low, game.action_box.low])
        self.high = np.concatenate([game.states.high, game.action_box.high])
        x, u = probes.feasible_points(game, 64)
        z = np.hstack([x, u])
        self.centre = np.clip(0, z.min(axis=0), z.max(axis=0))
        self.centre *= np.abs(self.centre) > np.ptp(z, axis=0)
        states = game.states.size

        def step(x: Any, u: Any) -> Any:
            outcome = integrand(x, u, mean)[None], game.transition(x, u, mean)
            return jnp.concatenate([*outcome, game.feasible.margins(x, u)])

        try:
            program = program_of(step, states, game.action_box.size)
            program = with_squares(program, self.centre, _sizes(z - self.centre))
            self.output = output = program.output
            if output[1 : 1 + states, 1 + len(self.low) :].count_nonzero():
                raise InputError("the game has no convex plan: its mean dynamics are not affine")
            rising = sparse.vstack([output[[0]], -output[1 + states :]])
            self.atoms = convex_atoms(program, rising, self.low, self.high)
            self._kernel = rowwise(lambda *z: (step(*z), program.tape(*z)), chunk=64)
            expected, tape = self._kernel(x, u)
            require_same(expected, (output @ tape.T).T, x, u)
            self.points = z[np.argsort(-expected[:, 0])[:8]]
        except Unrecordable as error:
            raise InputError(
                f"the game has no convex plan: its functions cannot be read, because {error}"
            ) from None
        except NotConvex as error:
            raise InputError(
                f"the game has no convex plan: its potential is not provably concave, or its "
                f"constraints convex, because {error}"
            ) from None

    def tape(self, points: Floats) -> Floats:
        return np.array(self._kernel(*np.hsplit(points, [self.game.states.size]))[1])


class Relaxation:
    """One step of the program, in the units that suit the feasible `points`.

    Its rows act on (1, w), where w begins with the scaled (x, u).
    """

    def __init__(self, source: ConcaveGame, points: Floats) -> None:
        self.game, self._source, self._points = source.game, source, points
        tape, output, size = source.tape(points), source.output, len(source.low)
        for atoms in source.atoms:
            if atoms.operation == "exp":  # its argument has no units, and its values vary wildly
                tape[:, atoms.places] = 1
        kept = np.concatenate([np.arange(1 + size), *(atoms.places for atoms in source.atoms)])
        free = np.full(len(kept) - 1 - size, np.inf)
        self._centre = np.append(source.centre, np.zeros(len(free)))
        self._units = _sizes(tape[:, kept[1:]] - self._centre)
        self._low = (np.append(source.low, -free) - self._centre) / self._units
        self._high = (np.append(source.high, free) - self._centre) / self._units
        entries = sparse.eye_array(tape.shape[1], format="csr")
        substituted = entries[:, kept] @ sparse.block_array(
            [[np.ones((1, 1)), None], [self._centre[:, None], sparse.diags_array(self._units)]]
        )
        states = self.game.states.size
        self._payoff, self._motion = np.vsplit((output[: 1 + states] @ substituted).toarray(), [1])
        self._payoff = self._payoff[0]
        terms = np.abs(tape[:, kept[1:]] - self._centre) / self._units @ np.abs(self._payoff[1:])
        self._unit = float(np.quantile(terms, 0.1) or terms.max() or 1)

        z, one = entries[1 : 1 + size], entries[np.zeros(size, int)]
        boxed = [
            (side * (z - sparse.diags_array(np.nan_to_num(end)) @ one))[np.isfinite(end)]
            for side, end in ((1, source.low), (-1, source.high))
        ]
        margins = output[1 + states :]
        stated = sparse.vstack([*boxed, -margins[np.isfinite(margins.sum(axis=1))]])
        limits, cones, exponents = zip(
            (stated, entries[:0], np.zeros(0)),
            *(rows_of(atoms, entries, tape) for atoms in source.atoms),
            strict=True,
        )
        rows = sparse.csr_array(sparse.vstack(limits) @ substituted)
        rows = rows[rows.count_nonzero(axis=1) > 0]
        self._limits = sparse.diags_array(1 / abs(rows).max(axis=1).toarray()) @ rows
        self._cones = sparse.csr_array(sparse.vstack(cones) @ substituted)
        self._exponents = np.concatenate(exponents)

    def over(self, steps: int, start: Floats | None) -> ConicProgram:
        """The program of so many steps from `start`; with None, from any state."""
        size, every = self.game.states.size, sparse.eye_array(steps)
        units = self._units[:size]
        arrivals = sparse.kron(every, sparse.eye_array(size, len(self._units)), format="csr")
        arrivals -= sparse.kron(sparse.eye_array(steps, k=-1), self._motion[:, 1:] / units[:, None])
        levels = self.levels(steps, start)
        arrivals = arrivals[steps * size - len(levels) :]
        blocks = self._limits, self._cones
        weights = self.game.discount ** np.arange(steps)
        matrix = sparse.vstack([arrivals, *(sparse.kron(every, rows[:, 1:]) for rows in blocks)])
        constants = (np.tile(rows[:, [0]].toarray().ravel(), steps) for rows in blocks)
        return ConicProgram(
            offset=self._payoff[0] * weights.sum(),
            unit=self._unit,
            gains=np.kron(weights, self._payoff[1:] / self._unit),
            matrix=sparse.csr_array(matrix),
            constants=np.concatenate([levels, *constants]),
            equalities=len(levels),
            inequalities=steps * self._limits.shape[0],
            exponents=np.tile(self._exponents, steps),
            low=np.tile(self._low, steps),
            high=np.tile(self._high, steps),
        )

    def levels(self, steps: int, start: Floats | None) -> Floats:
        """The constants of the program's equalities."""
        size = self.game.states.size
        first = [] if start is None else [start]
        arrivals = np.reshape(first + [self._motion[:, 0]] * (steps - 1), (-1, size))
        return np.ravel((self._centre[:size] - arrivals) / self._units[:size])

    def path(self, w: Floats) -> tuple[Floats, Floats]:
        """The states (T + 1, S) and the actions (T, A) at a program's point."""
        w, size = w.reshape(-1, len(self._units)), self.game.states.size
        z = (self._centre + self._units * w)[:, : len(self._source.low)]
        z = np.clip(z, self._source.low, self._source.high)
        last = self._motion[:, 0] + self._motion[:, 1:] @ w[-1]
        return np.vstack([z[:, :size], last]), z[:, size:]

    def around(self, w: Floats) -> Relaxation:
        """The same program in units that suit the plan `w`, whose early steps count most."""
        states, actions = self.path(w)
        weights = np.cumsum(self.game.discount ** np.arange(len(actions)))
        steps = np.searchsorted(weights, np.linspace(0, 0.9, len(self._points)) * weights[-1])
        visited = np.hstack([states[steps], actions[steps]])
        return Relaxation(self._source, visited + _ZOOM * (self._points - visited))


def mean_noise_gives_means(game: ContinuousGame) -> bool:
    """Whether the traced potential and dynamics prove it, by being affine in each noise entry."""
    integrand, chance = potential(game).integrand, game.distribution
    states, actions = game.states.size, game.action_box.size
    if not chance.random:
        return True

    def outcome(x: Any, rest: Any) -> Any:
        point = x, rest[:actions], rest[actions:]
        return jnp.append(integrand(*point), game.transition(*point))

    try:
        program = program_of(outcome, states, actions + chance.size)
    except Unrecordable:
        return False
    random = 1 + states + actions + np.flatnonzero(chance.high > chance.low)
    return not chance.sampled and has_mean_at_mean(program, random)


def _sizes(values: Floats) -> Floats:
    """The typical size of each column."""
    sizes = np.abs(np.nan_to_num(values, posinf=0, neginf=0))
    choices = [np.median(sizes, axis=0), sizes.max(axis=0)]
    return np.select([choice > 0 for choice in choices], choices, 1.0)
