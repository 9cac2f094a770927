"""Which entries of z = (x, u) each player can move, and the points at which that would show."""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from equipoise.continuous.compiled import Traced
from equipoise.continuous.game import probes
from equipoise.continuous.game.form import SMOOTH
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.modes import Modes, can_occur
from equipoise.core.arrays import Floats, Integers

Rewards = Callable[[Traced], Traced]  # of z, in JAX

_PENALTY = 1e6  # a reward this many times another's size is a penalty, and drowns its digits
_SLACK = 1e-11  # the relative breach that still counts as feasible
_ASIDE = 1e-9  # of an entry's range: nearer a branch point, two forms of one test can round apart


class Ownership:
    """A potential changes as a player's weighted reward does, with any entry that the player owns.

    Attributes:
        moves, owned: (N, S) and (N, Z): the states that each player can move, and those with its
            actions.
        reference: (Z,): `initial` with an inner action, where integration starts.
        enders: The players who can move the chance that play ends.
        smooth, noisy: Whether the rewards are proved smooth in z, and whether they may feel the
            noise.
        breaks_move: Whether the noise may enter the rewards through a kink or a step that moves
            with z.
    """

    def __init__(self, game: ContinuousGame) -> None:
        self.game, self.moves = game, _movable_states(game)
        self.enders = np.flatnonzero(self.moves[:, -1] & (game.clock is not None))
        self.moves[self.enders, -1] = False  # nobody moves the step itself
        self.owned = np.hstack([self.moves, game.owners == np.arange(len(game.players))[:, None]])
        form = game.structure.form
        in_noise = form(game.stage_rewards, of_noise=True) if game.distribution.felt else 0
        self.smooth, self.noisy = form(game.stage_rewards) <= SMOOTH, in_noise > 0
        moving = not self.smooth or game.structure.cuts_move_with_modes
        self.breaks_move = moving and in_noise > SMOOTH and game.distribution.listed is None
        self.smooth &= not (self.moves & game.states.integer).any()
        inner = probes.inner_actions(game, game.initial[None])[0]
        least = game.action_box.least
        actions = least + np.geomspace(1, 1e-2, 8)[:, None] * (inner - least)
        choices = np.hstack([np.tile(game.initial, (8, 1)), actions])
        sizes = np.abs(self.at(choices, np.tile(game.distribution.mean, (8, 1)))).max(axis=1)
        sizes = np.where(feasible(game, choices) & (sizes > 0), sizes, np.inf)
        penalised = np.inf > sizes[0] > _PENALTY * sizes.min()
        self.reference = choices[sizes.argmin() if penalised else 0]

    def at(self, z: Floats, noise: Floats) -> Floats:
        """The rewards (B, N) for NumPy batches."""
        return np.asarray(self.game.step(*np.hsplit(z, [self.game.states.size]), noise)[0])

    def rewards(self, noise: Traced) -> Rewards:
        size = self.game.states.size
        return lambda z: self.game.stage_rewards(z[:size], z[size:], noise)

    def expected(self, size: int = 128, seed: int = 0) -> Rewards:
        """The expected rewards, by a rule of about `size` nodes."""
        structure, states = self.game.structure, self.game.states.size
        if not self.noisy:
            return self.rewards(self.game.distribution.mean)
        listed = self.game.distribution.listed
        rule = (
            structure.quadrature(size) if self.breaks_move else listed or structure.rule(size, seed)
        )

        def rewards(z: Traced) -> Traced:
            nodes, weights = rule(z[:states], z[states:]) if callable(rule) else rule
            return weights @ jax.vmap(lambda noise: self.rewards(noise)(z))(jnp.asarray(nodes))

        return rewards


def _movable_states(game: ContinuousGame) -> np.ndarray:
    """(N, S): the states that change with a player's actions, or with a state that does."""
    rng, players, size = np.random.default_rng(0), len(game.players), game.states.size
    groups = np.append(players + np.arange(size), game.owners) == np.arange(players + size)[:, None]
    rough = may_branch(game, game.outcomes)
    count = int(np.clip((20_000 if rough else 500) / len(groups), 8, 1024))
    z, noise = telling_points(game, rng, rng.integers(groups.shape[1], size=(3, count)), rough)

    def transition(points: Floats) -> Floats:
        """Of a lottery, a mean that changes with each entry's distribution; last, its sum."""
        draws = np.tile(noise, (len(points) // count, 1))
        states, chances = game.successors(*np.hsplit(points, [size]), draws)
        if game.stated.draws_lots:
            states = states + game.region.span * np.sin(states / game.region.span)
        with np.errstate(invalid="ignore", divide="ignore"):
            total = chances.sum(axis=1)
            means = (chances[..., None] * states).sum(axis=1) / total[:, None]
        return np.column_stack([means[:, :-1], total]) if game.clock else means

    before, changed = transition(z), []
    for block in np.array_split(groups, -(-len(groups) * count // 4096)):
        moved = np.where(block[:, None], rng.permutation(z), z).reshape(-1, z.shape[1])
        with np.errstate(invalid="ignore"):  # a NaN is no change
            change = np.abs(transition(moved).reshape(len(block), count, size) - before)
        changed.append((change > 1e-12 * (game.region.span + np.abs(before))).any(axis=1))
    moves, passes = np.vsplit(np.vstack(changed), [players])
    passes[-1] &= game.clock is None  # ending play moves no other entry
    while ((wider := moves | (moves @ passes)) != moves).any():
        moves = wider
    return moves


def telling_points(
    game: ContinuousGame, rng: np.random.Generator, focus: Integers, branching: bool
) -> tuple[Floats, Floats]:
    """Points z = (x, u) and their noise, one for each column of `focus`.

    Most have the entries in that column set in turn to an end of their range, 0, another entry's
    value or, with `branching`, one side of a point where the game's functions branch.
    """
    count, states, chance = focus.shape[1], game.states.size, game.distribution
    modes = int(min(2 * Modes.of(game.region).total, count))  # each should be seen
    x, u = probes.feasible_points(game, int(np.clip(10_000 / game.action_box.size, 8, 62 + modes)))
    z = np.hstack([x, u])[np.arange(count) % len(x)]
    size, rows = z.shape[1], np.arange(count)
    boxes = game.region, game.action_range, chance.standard
    low, high = np.hstack([(box.low, box.high) for box in boxes])
    draw = rng.standard_normal if chance.normal else rng.random
    points = np.hstack([z, draw((count, chance.standard.size))])

    def keep_if_feasible(changed: Floats) -> None:
        changed[:, :states] = rounded(game, changed[:, :states])
        kept = feasible(game, changed[:, :size])
        points[kept] = changed[kept]

    # Some points have all actions alike: as low as can be, as high, or tied anywhere between.
    alike, shares = points.copy(), np.clip(rng.uniform(-1, 2, (count, 1))[::8], 0, 1)
    alike[::8, states:size] = game.feasible(z[::8, :states], game.action_range.at(shares))[0]
    keep_if_feasible(alike)
    branching_noise = branching and chance.felt and chance.readable
    for entry in [*focus, *rng.integers(size, len(low), (2 * branching_noise, count))]:
        other = np.where(rng.random(count) < 0.5, rng.integers(size, size=count), focus[-1])
        anywhere = rng.uniform(low[entry], high[entry])
        choices = [anywhere, low[entry], high[entry], 0 * anywhere, points[rows, other]]
        levels = np.choose(rng.integers(len(choices), size=count), choices)
        levels = np.where(rows % 4 == 1, anywhere, np.clip(levels, low[entry], high[entry]))
        if branching:
            chosen = (rows % 4 != 1) & ((entry >= size) | (rng.random(count) < 0.6))
            chosen &= ~np.isin(entry, np.flatnonzero(game.states.integer))
            sides = _sides(game, rng, points[chosen], entry[chosen], low, high)
            levels[chosen] = np.where(np.isnan(sides), levels[chosen], sides)
        changed = points.copy()
        changed[rows, entry] = np.where(rng.random(count) < 0.9, levels, points[rows, entry])
        keep_if_feasible(changed)
    noise = chance.drawn_at(points[:, size:]) if branching_noise else chance.draw(rng, count)
    return points[:, :size], noise


def may_branch(game: ContinuousGame, function: Callable[..., Traced]) -> bool:
    """Whether a function of (x, u, noise) may have a kink or a step, even inside a sampler."""
    in_noise = game.structure.form(function, of_noise=True)
    rough = max(game.structure.form(function), in_noise) > SMOOTH
    return rough or bool(in_noise and game.distribution.sampled)


def rounded(game: ContinuousGame, x: Floats) -> Floats:
    return np.where(game.states.integer, x.round(), x)


def feasible(game: ContinuousGame, z: Floats) -> np.ndarray:
    x, u = np.hsplit(z, [game.states.size])
    possible = game.playing.contains(x) & can_occur(game, x)
    return np.asarray(possible & (game.feasible.breach(x, u) <= _SLACK))


def _sides(
    game: ContinuousGame,
    rng: np.random.Generator,
    points: Floats,
    entry: Integers,
    low: Floats,
    high: Floats,
) -> Floats:
    """For each point, a level of its `entry` beside a branch point; NaN if there is none."""
    width, states = high - low, game.states.size
    # Play may leave the region, and meet a threshold beyond it.
    low = np.append(np.maximum(game.states.low, (low - 3 * width)[:states]), low[states:])
    high = np.append(np.minimum(game.states.high, (high + 3 * width)[:states]), high[states:])
    low, high, rows = low[entry], high[entry], np.arange(len(entry))
    found = game.structure.branches.along(points, entry, low, high)[:, 1]
    picked = (np.isfinite(found).sum(axis=1) * rng.random(len(rows))).astype(int)
    aside = rng.choice([-_ASIDE, _ASIDE], len(rows)) * width[entry]
    return np.asarray(np.clip(found[rows, picked] + aside, low, high))
