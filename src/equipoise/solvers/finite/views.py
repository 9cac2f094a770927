"""The game as solvers see it: with the differences that matter now scaled to about 1.

Solvers have absolute tolerances, so a big penalty or a discount near 1 would blur everything else.
A close view pays the advantages of some policy instead of the rewards. That changes no equilibrium,
and takes out every large value: a crash state pays nothing, and only the move into it is costly.
What is still large is then left out or softened. That may change the equilibria, so candidates are
certified on the game itself.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from equipoise import evaluation
from equipoise.arrays import Floats
from equipoise.certification.certificate import FiniteCertificate
from equipoise.games.finite.game import FiniteGame
from equipoise.games.finite.spreads import spread_of
from equipoise.games.finite.tables import blocks
from equipoise.goals import Goal

_ALIKE = 1e3  # sizes within this factor fit in one view
_ORDINARY = 100  # units


class View(NamedTuple):
    """A game and a goal for solvers, and the way back to those that were given.

    Attributes
    ----------
    rows
        (the view's rows, the given rows): what each row of the view plays; None for the same.
    units
        (N,): the given reward per unit reward of the view.
    wide_goal
        The goal on all the given rows.
    softened
        (the view's rows,): whether some reward was made less extreme.
    """

    game: FiniteGame
    goal: Goal
    rows: sparse.csr_array | None
    units: Floats
    wide_goal: Goal
    softened: np.ndarray

    def lifted(self, policy: Floats) -> Floats:
        return policy if self.rows is None else np.asarray(policy @ self.rows)

    def restricted(self, weights: Floats) -> Floats:
        """Weights of the given rows, gathered into the view's."""
        return weights if self.rows is None else np.asarray((self.rows > 0) @ weights)


class _InUnits(FiniteGame):
    """A game whose rewards are already in the units that solvers should use."""

    @cached_property
    def unit_rewards(self) -> Floats:
        return self.reward_table


def whole_view(game: FiniteGame, goal: Goal) -> View:
    """The game itself, with each player's range of rewards scaled to 1."""
    goal, units = goal.in_unit_rewards(game), np.where(game.reward_ranges, game.reward_ranges, 1.0)
    return View(game, goal, None, units, goal, np.zeros(len(game.row_states), bool))


def close_view(
    game: FiniteGame,
    goal: Goal,
    policy: Floats,
    certificate: FiniteCertificate,
    reach: float,
) -> View:
    """A view around `policy`, in which no reward is more than `reach` units from 0.

    Its units suit the finest state that breaks the certificate or, if none does, a typical start.
    States whose choices are of quite another size keep to the policy.
    """
    players = zip(game.reward_table.T, game.discounts, strict=True)
    advantages = np.stack([evaluation.worth(game, policy, *own).advantages for own in players], 1)
    advantages *= game.reward_ranges > 0
    active, sizes = _active_states(game, policy, advantages, certificate)
    rows, counts = _rows_kept(game, policy, active, advantages < -reach * sizes)
    rewards = rows @ advantages
    rewards[np.repeat(~active, counts.prod(axis=1))] = 0
    units = _units(rewards, sizes)
    rewards /= units
    softened = (np.abs(rewards) > reach).any(axis=1)
    rewards = rewards.clip(-reach, reach)
    seen = _InUnits(blocks(rewards, counts), rows @ game.transitions, game.discounts, game.initial)
    wide_goal = _close_goal(game, goal, policy, rows)
    near = wide_goal._replace(costs=(rows @ wide_goal.costs).clip(-reach, reach))
    return View(seen, near, rows, units, wide_goal, softened)


def _step_sizes(scales: Floats, ordinary: Floats | float, discounts: Floats | float) -> Floats:
    """The size of the rewards that matter at these scales: ordinary ones, if the scales allow."""
    return np.clip(ordinary, scales * (1 - discounts), scales * np.maximum(1 - discounts, 0.01))


def _active_states(
    game: FiniteGame, policy: Floats, advantages: Floats, certificate: FiniteCertificate
) -> tuple[np.ndarray, Floats]:
    """(S,): the states whose choices are open; and (N,): the size of what matters in them."""
    ordinary = np.array([spread.ordinary for spread in game.reward_spreads])
    sizes = _step_sizes(certificate.scales, ordinary, game.discounts)
    # The size of a state's own choices: of what play mixes, and of what a deviation gains.
    choices = evaluation.weighing(game, policy) @ np.abs(advantages)
    choices = np.maximum(choices, np.minimum(certificate.gains, _largest(game, advantages)))
    sizes = np.maximum(sizes, choices)
    broken = (certificate.gains > certificate.tolerance * certificate.scales).any(axis=1)
    anchors = np.flatnonzero(broken if broken.any() else game.initial)
    anchors = anchors[np.log(sizes[anchors]).sum(axis=1).argsort(kind="stable")]
    anchor = sizes[anchors[0 if broken.any() else (len(anchors) - 1) // 2]]
    finer = (_ALIKE * sizes < anchor).any(axis=1) & ~broken
    active = (choices <= _ALIKE * anchor).all(axis=1) & ~finer
    return active, np.where(sizes <= _ALIKE * anchor, sizes, 0)[active].max(axis=0)


def _largest(game: FiniteGame, table: Floats) -> Floats:
    return np.asarray(np.maximum.reduceat(table, game.offsets[:-1]))


def _rows_kept(
    game: FiniteGame, policy: Floats, active: np.ndarray, ruinous: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """The view's rows and action counts.

    An action goes if it is `ruinous` whatever the others do. A state that is not active gets one
    row, which plays the policy.
    """
    open_rows = active[game.row_states]
    kept, counts = open_rows.copy(), np.ones_like(game.action_counts)
    for player, own_counts in enumerate(game.action_counts.T):
        own, firsts = game.row_moves(player), own_counts.cumsum() - own_counts
        sensible = np.bincount(own, ~ruinous[:, player]) > 0
        sensible |= np.repeat(~np.logical_or.reduceat(sensible, firsts), own_counts)
        counts[active, player] = np.add.reduceat(sensible, firsts)[active]
        kept &= sensible[own]
    begins = kept.copy()
    begins[game.offsets[:-1][~active]] = True
    weights = np.where(open_rows, kept, policy)
    used = np.flatnonzero(weights)
    places = (begins.cumsum() - 1)[used], used
    return sparse.csr_array((weights[used], places), shape=(begins.sum(), len(kept))), counts


def _units(table: Floats, sizes: Floats) -> Floats:
    """The range of each column's entries that are not far beyond its size."""
    ranges = np.ptp(np.where(np.abs(table) <= _ORDINARY * sizes, table, 0), axis=0)
    return np.asarray(np.where(ranges > 1e-9 * sizes, ranges, sizes))


def _close_goal(game: FiniteGame, goal: Goal, policy: Floats, rows: sparse.csr_array) -> Goal:
    """The goal with its costs turned into advantages too."""
    costs = np.empty_like(goal.costs)
    origins, units, spans = np.empty((3, len(goal.group)))
    for measure, discount in enumerate(goal.discounts[goal.group]):
        worth = evaluation.worth(game, policy, goal.costs[:, measure], discount)
        spread = spread_of(goal.costs[:, measure], ends=game.can_end and discount > 0)
        typical = np.quantile(worth.stakes[game.initial > 0], 0.5, method="lower")
        size = np.array([max(spread.ordinary, (1 - discount) * typical) or 1.0])
        units[measure] = _units((rows @ worth.advantages)[:, None], size)[0]
        costs[:, measure] = worth.advantages / units[measure]
        origins[measure] = (1 - discount) * game.initial @ worth.values
        # Where choices matter for a few steps only, a mean over all of time moves that much less.
        matters = _largest(game, np.abs(costs[:, measure])) > 1e-9
        spans[measure] = evaluation.visitation(game, policy, discount) @ matters
        spans[measure] = max(spans[measure], 1 - discount)
    return goal.rescaled(costs, origins, units, spans)
