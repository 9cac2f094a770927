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

from equipoise.core.arrays import Floats, Integers, frozen
from equipoise.finite import evaluation
from equipoise.finite.certify.certificate import FiniteCertificate
from equipoise.finite.evaluation import Evaluation
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.spreads import Spread, spread_of
from equipoise.finite.game.tables import ByState, blocks
from equipoise.finite.goals import Goal


class ViewSettings(NamedTuple):
    patient: float = 0.9995  # a discount that calls for a look at what is at stake
    most_patient: float = 1 - 1e-8  # beyond it, the rounding of values outweighs the difference
    blurred: float = 1e-2  # scales under this share of a view's call for a closer one
    finest: float = 1e-3  # of the tolerance: the most that solvers can be asked for
    tries: int = 4  # failures in a view before another is taken
    alike: float = 1e3  # sizes within this factor fit in one view
    ordinary: float = 100  # units: the largest entry that counts towards a range
    nothing: float = 1e-20  # units
    reaches: tuple[float, ...] = 1e2, 1e4, 1e7, np.inf  # units, beyond which rewards are softened


VIEWS = ViewSettings()


class View(NamedTuple):
    """A game and a goal for solvers, and the way back to those that were given.

    Attributes:
        rows: (the view's rows, the given rows): what each row of the view plays; None for the same.
        units: (N,): the given reward per unit reward of the view.
        wide_goal: The goal on all the given rows.
        softened: (the view's rows,): whether some reward was made less extreme.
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

    def __init__(self, rewards: ByState, moves: sparse.csr_array, like: FiniteGame) -> None:
        super().__init__(rewards, moves, 0.0, like.initial)
        discounts = np.where(
            1 - like.rates > VIEWS.most_patient, VIEWS.most_patient, like.discounts
        )
        self._set(discounts=frozen(discounts), longest=like.longest)

    @cached_property
    def unit_rewards(self) -> Floats:
        return self.reward_table


def is_extreme(game: FiniteGame) -> bool:
    """Whether the whole view is likely to blur what matters."""
    outliers = any(spread.ordinary < spread.whole for spread in game.reward_spreads)
    return outliers or bool(1 - game.rates.min() > VIEWS.patient)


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
    coarseness: float,
) -> View:
    """A view around `policy`, which softens rewards more than `reach` units from 0.

    Its units suit one of the states that break the certificate, from the finest at a `coarseness`
    of 0 to the coarsest at 1; if none does, a typical state of play. States whose choices are of
    quite another size keep to the policy.
    """
    players = zip(game.reward_table.T, game.discounts, strict=True)
    play = evaluation.play_of(game, policy)
    evaluations = [evaluation.evaluate(play, *own) for own in players]
    advantages = np.stack([own.advantages for own in evaluations], axis=1) * (
        game.reward_ranges > 0
    )
    advantages -= (play.weights @ advantages)[game.row_states]  # rounding
    rates = game.state_rates.T
    each = zip(evaluations, certificate.scales.T, game.reward_spreads, rates, strict=True)
    sizes = np.stack([_step_sizes(*own) for own in each], axis=1)
    active, sizes = _active_states(game, policy, advantages, sizes, certificate, coarseness)
    rows, counts = _rows_kept(game, policy, active, advantages < -reach * sizes)
    owners = np.repeat(np.arange(len(counts)), counts.prod(axis=1))
    rewards = (rows @ advantages) * active[owners, None]
    rewards /= (units := _units(rewards, sizes))
    wide_goal = _close_goal(game, goal, policy, rows)
    costs = rows @ wide_goal.costs
    paid = np.abs(np.hstack([rewards, costs])).max(axis=1) > VIEWS.nothing
    moves = _ending_where_spent(rows @ game.transitions, owners, paid)
    seen = _InUnits(blocks(_softened(rewards, reach), counts), moves, game)
    near = wide_goal._replace(costs=_softened(costs, reach))
    return View(seen, near, rows, units, wide_goal, (np.abs(rewards) > reach).any(axis=1))


def _softened(table: Floats, reach: float) -> Floats:
    """Beyond `reach` the entries grow by their logarithm, which keeps their order."""
    return np.asarray(table.clip(-reach, reach) * (1 + np.log(np.abs(table / reach).clip(1))))


def _ending_where_spent(
    moves: sparse.csr_array, owners: Integers, paid: np.ndarray
) -> sparse.csr_array:
    """Let play end where no `paid` row can follow any more, so that patience costs no time."""
    sources = np.repeat(owners, np.diff(moves.indptr))
    graph = sparse.csr_array((moves.data, (sources, moves.indices)), shape=(moves.shape[1],) * 2)
    live = evaluation.leading_to(graph, owners[paid])
    moves.data *= live[moves.indices] | ~live[sources]
    return moves


def _step_sizes(evaluated: Evaluation, scales: Floats, spread: Spread, rates: Floats) -> Floats:
    """(S,): the size of the steps that make up each state's scale.

    They are ordinary rewards or, if larger, the swings of states with about as much at stake.
    """
    order = evaluated.stakes.argsort()
    peers = np.searchsorted(evaluated.stakes[order], 10 * evaluated.stakes, side="right") - 1
    sizes = np.maximum.accumulate(evaluated.swings[order])[peers].clip(spread.ordinary)
    return np.asarray(sizes.clip(scales * rates, scales * rates.clip(0.01)))


def _active_states(
    game: FiniteGame,
    policy: Floats,
    advantages: Floats,
    sizes: Floats,
    certificate: FiniteCertificate,
    coarseness: float,
) -> tuple[np.ndarray, Floats]:
    """(S,): the states whose choices are open; and (N,): the size of what matters in them."""
    # The size of a state's own choices: of what play mixes, and of what a deviation gains.
    choices = evaluation.weighing(game, policy) @ np.abs(advantages)
    choices = np.maximum(choices, np.minimum(certificate.gains, _largest(game, advantages)))
    sizes = np.maximum(sizes, choices)
    broken = (certificate.gains / certificate.scales).max(axis=1) > certificate.tolerance
    order = np.log(sizes).sum(axis=1).argsort(kind="stable")
    if broken.any():
        anchor = sizes[order[broken[order]][round(coarseness * (broken.sum() - 1))]]
    else:
        times = _time_at_stake(game, policy, advantages)[order].cumsum()
        anchor = sizes[order[np.searchsorted(times, times[-1] / 2)]]
    finer = (VIEWS.alike * sizes < anchor).any(axis=1) & ~broken
    active = (choices <= VIEWS.alike * anchor).all(axis=1) & ~finer
    return active, np.where(sizes <= VIEWS.alike * anchor, sizes, 0)[active].max(axis=0)


def _time_at_stake(game: FiniteGame, policy: Floats, advantages: Floats) -> Floats:
    """(S,): the time that play spends in each state where a choice matters, plus a trace."""
    matters = _largest(game, np.abs(advantages).max(axis=1)) > 0
    return np.asarray(evaluation.visitation(game, policy) * matters + 1e-100)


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
    ranges = np.ptp(np.where(np.abs(table) <= VIEWS.ordinary * sizes, table, 0), axis=0)
    return np.asarray(np.where(ranges > 1e-9 * sizes, ranges, sizes))


def _close_goal(game: FiniteGame, goal: Goal, policy: Floats, rows: sparse.csr_array) -> Goal:
    """The goal with its costs turned into advantages too."""
    costs = np.empty_like(goal.costs)
    origins, units, spans = np.empty((3, len(goal.group)))
    for measure, discount in enumerate(goal.discounts[goal.group]):
        evaluated = evaluation.evaluate(
            evaluation.play_of(game, policy), goal.costs[:, measure], discount
        )
        spread = spread_of(goal.costs[:, measure], ends=game.can_end and discount > 0)
        typical = np.quantile(evaluated.stakes, 0.5, method="lower")
        size = np.array([max(spread.ordinary, game.rate(discount) * typical) or 1.0])
        units[measure] = _units((rows @ evaluated.advantages)[:, None], size)[0]
        costs[:, measure] = evaluated.advantages / units[measure]
        origins[measure] = game.rate(discount) * game.initial @ evaluated.values
        # Where choices matter for a few steps only, a mean over all of time moves that much less.
        matters = _largest(game, np.abs(costs[:, measure])) > 1e-9
        spans[measure] = evaluation.visitation(game, policy, discount) @ matters
        spans[measure] = max(spans[measure], game.rate(discount))
    return goal.rescaled(costs, origins, units, spans)
