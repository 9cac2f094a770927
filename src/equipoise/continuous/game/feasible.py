"""The map from any proposed action to a feasible one, which leaves feasible ones as they are."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced, loop_while, rowwise
from equipoise.continuous.game.graphs import Recording
from equipoise.continuous.game.packing import INSIDE, Packing, packing_at
from equipoise.continuous.game.recording import Unrecordable, record
from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats
from equipoise.core.errors import InputError

_SLACK = 1e-11  # the relative breach that still counts as rounding
_NEWTON_STEPS = 40  # the most that one projection takes


@dataclass(frozen=True, eq=False)
class FeasibleMap:
    """Brings actions within a box and within `margins(x, u) <= 0`.

    Constraints that form a `packing` are met in one sparse pass. Traced others are met by Newton
    steps onto the broken ones.

    Attributes:
        span, scale: The typical size of each action and of each margin, which make the map free of
            units.
        probes: States and actions at which the margins were examined.
        batched: `margins` for NumPy batches.
    """

    margins: Callable[[Traced, Traced], Traced]
    box: Box
    span: Floats
    scale: Floats
    packing: Packing | None
    probes: tuple[Floats, Floats]
    batched: Callable[[Floats, Floats], Floats]

    def project(
        self, x: Traced, proposal: Traced, free: Traced = True, differentiable: bool = True
    ) -> Traced:
        """The feasible action for one state, in JAX. Only the `free` entries move."""
        free = free if free is True else jnp.asarray(free) > 0
        u = jnp.where(free, jnp.clip(proposal, self.box.low, self.box.high), proposal)
        if not len(self.scale):
            return u
        if self.packing is not None:
            return self.packing.shrunk(-self.margins(x, jnp.asarray(self.packing.anchor)), u, free)
        free = np.ones(len(u), bool) & free
        if not differentiable:
            return self._stepped(x, u, free)
        sliding = jax.custom_jvp(self._stepped)  # which costs nothing where no slope is asked for

        @sliding.defjvp
        def _(point: tuple[Traced, ...], change: tuple[Traced, ...]) -> tuple[Traced, Traced]:
            back = self._held_back(*jax.lax.stop_gradient((*point, found := sliding(*point))))
            return found, change[1] - self.span * (back @ jnp.append(*change[:2]))

        return sliding(x, u, free)

    def __call__(
        self, x: Floats, proposal: Floats, free: Traced = True
    ) -> tuple[Floats, np.ndarray]:
        """Actions (B, A) for the states (B, S), and which of them are feasible."""
        u, breach = self._kernel(np.broadcast_to(free, self.span.shape) * 1.0, x, proposal)
        found = breach <= _SLACK
        if self.packing is not None and not found.all():
            u[~found], found[~found] = self._general(x[~found], proposal[~found], free)
        return u, found

    def rescued(self, x: Traced, u: Traced, proposals: Traced) -> tuple[Traced, Traced]:
        """In JAX, for one state where `u` is not feasible: the first feasible action that a call
        gives for the `proposals` (K, A), and whether there is one. It has no derivative."""

        def fails(u: Traced) -> Traced:
            return ~(self._worst(x, u) + 0 * u.sum() <= _SLACK)

        def advance(carry: tuple[Traced, Traced]) -> tuple[Traced, Traced]:
            proposal = proposals[carry[0]]
            found = self.project(x, proposal, differentiable=False)
            if self.packing is not None:
                stepped = self._general.project(x, proposal, differentiable=False)
                found = jnp.where(fails(found), stepped, found)
            return carry[0] + 1, found

        tries, found = loop_while(
            lambda carry: (carry[0] < len(proposals)) & fails(carry[1]), advance, (0, u)
        )
        return found, (tries > 0) & ~fails(found)

    def excess(self, x: Floats, u: Floats) -> Floats:
        """The margins and then the breaches of the box, (B, C + 2A): feasible where all <= 0."""
        return np.hstack([self.batched(x, u), self.box.low - u, u - self.box.high])

    def breach(self, x: Floats, u: Floats) -> Floats:
        """The worst entry of `excess` in each row, relative to its scale; NaN is infinitely bad."""
        relative = self.excess(x, u) / np.concatenate([self.scale, self.span, self.span])
        return np.asarray(np.where(np.isnan(relative), np.inf, relative).max(axis=1))

    @cached_property
    def recording(self) -> Recording:
        """The margins as they would be saved. Ask before work whose policy is to be kept."""
        if isinstance(self.margins, Recording):
            return self.margins
        try:
            return record(self.margins, *self.probes)
        except Unrecordable as error:
            raise InputError(
                f"the policy cannot be saved with the constraints, and the dynamics of the limited "
                f"states, because {error}; write them with jax.numpy alone, or save a table of "
                f"its actions (.csv)"
            ) from None

    @cached_property
    def _general(self) -> FeasibleMap:
        return replace(self, packing=None)

    @cached_property
    def _kernel(self) -> Callable[..., Traced]:
        def checked(free: Traced, x: Traced, proposal: Traced) -> Traced:
            u = self.project(x, proposal, free, differentiable=False)
            return u, self._worst(x, u) + 0 * u.sum()

        # A Newton step costs the cube of the size, and a chunk takes as many as its worst row.
        rows = (
            512 if self.packing is not None else int(np.clip(2**17 / len(self.span) ** 2, 8, 512))
        )
        return rowwise(checked, shared=1, chunk=rows, lone=True)

    def _worst(self, x: Traced, u: Traced) -> Traced:
        relative = self.margins(x, u) / self.scale
        return jnp.max(jnp.where(jnp.isnan(relative), jnp.inf, relative), initial=-jnp.inf)

    def _stepped(self, x: Traced, u: Traced, free: Traced) -> Traced:
        def unfinished(carry: tuple[Traced, Traced]) -> Traced:
            count, point = carry
            return (count < _NEWTON_STEPS) & (
                self._worst(still, point) > jnp.where(count < 8, 0, _SLACK / 10)
            )

        def advance(carry: tuple[Traced, Traced]) -> tuple[Traced, Traced]:
            count, point = carry
            distance, normals, walls = self._faces(still, point, free)
            touching, pressed = (
                (own > -10 * INSIDE) & (count % 4 < 3) | (own > 0) for own in (distance, walls)
            )
            normals = normals * touching[:, None]
            low, high = pressed * jnp.maximum(walls + INSIDE, 0)
            pull = normals.T @ jnp.maximum(distance + INSIDE, 0) + high - low
            point = point - self.span * _least_step(normals, pressed.sum(axis=0), pull)
            return count + 1, jnp.where(free, jnp.clip(point, self.box.low, self.box.high), start)

        still, start = jax.lax.stop_gradient((x, u))
        return loop_while(unfinished, advance, (0, start))[1]

    def _faces(self, x: Traced, u: Traced, free: Traced) -> tuple[Traced, Traced, Traced]:
        """Each margin's signed distance and unit normal, and the distances (2, A) past the box.

        All are in spans, and those that are undefined lie far off.
        """
        slopes = jnp.where(free, jax.jacfwd(self.margins, 1)(x, u) * self.span, 0)
        excess, length = self.margins(x, u), jnp.sqrt((slopes**2).sum(axis=1))
        usable = jnp.isfinite(length) & (length > 0) & jnp.isfinite(excess)
        walls = jnp.stack([self.box.low - u, u - self.box.high]) / self.span
        return (
            jnp.where(usable, excess / length, -1),
            jnp.where(usable[:, None], slopes / length[:, None], 0),
            jnp.where(free & jnp.isfinite(walls), walls, -1),
        )

    def _held_back(self, x: Traced, u: Traced, free: Traced, found: Traced) -> Traced:
        """(A, S + A): what the faces at `found` take off a change of (x, u), in spans."""

        def held_back(_: Traced) -> tuple[bool, Traced]:
            distance, normals, walls = self._faces(x, found, free)
            normals, pressed = normals * (distance > -1e-9)[:, None], (walls > -1e-9).sum(axis=0)
            by_x, by_u = jax.jacfwd(self.margins, (0, 1))(x, found)
            length = jnp.sqrt((jnp.where(free, by_u * self.span, 0) ** 2).sum(axis=1))[:, None]
            slopes = jnp.nan_to_num(jnp.hstack([by_x, by_u]) / length, posinf=0, neginf=0)
            pull = (pressed / self.span)[:, None] * np.eye(len(u), len(x) + len(u), len(x))
            return False, _least_step(normals, pressed, normals.T @ slopes + pull)

        # Unlike a condition, a loop is skipped in a batch where no proposal had to move.
        first = (found != u).any(), jnp.zeros((len(u), len(x) + len(u)))
        return jax.lax.while_loop(lambda carry: carry[0], held_back, first)[1]


def _least_step(normals: Traced, pressed: Traced, right: Traced) -> Traced:
    """Solve the normal equations of these faces, and of so many `pressed` walls of each action."""
    gram = normals.T @ normals + (pressed + 1e-8) * np.eye(normals.shape[1])
    if len(gram) > 6:
        return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(gram), True), right)
    # Unrolled elimination fuses with its neighbours; a LAPACK call per tiny system does not.
    table = jnp.column_stack([gram, right])
    for k in range(len(gram)):
        pivot = table[k] / table[k, k]
        table = jnp.where(
            np.arange(len(gram))[:, None] == k, pivot, table - table[:, k, None] * pivot
        )
    return table[:, len(gram) :].reshape(right.shape)


def feasible_map(
    margins: Callable[[Traced, Traced], Traced], box: Box, span: Floats, x: Floats, u: Floats
) -> FeasibleMap:
    """The map for these margins, whose form is read off their values at the probes (x, u)."""
    kernel = rowwise(margins)
    values = kernel(x, u)
    finite = np.ma.masked_invalid(values)
    scale = np.ma.filled(np.ma.median(abs(finite), axis=0), 0)
    scale = np.where(scale > 0, scale, 1)
    packings = (packing_at(kernel, box, span, anchor, x, u) for anchor in (0, box.low))
    return FeasibleMap(
        margins, box, span, scale, next(filter(None, packings), None), (x, u), kernel
    )
