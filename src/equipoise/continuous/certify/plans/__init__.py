"""Certify a plan: play it with the game's own functions, then bound or seek each player's gain."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.continuous.certify.certificate import PlanCertificate
from equipoise.continuous.certify.plans import search
from equipoise.continuous.certify.plans.duality import Prover
from equipoise.continuous.certify.survey import ROUNDING
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.plans import Play, as_plan, played
from equipoise.continuous.game.policies import AnyPolicy, Plan
from equipoise.continuous.open_loop import passes
from equipoise.continuous.open_loop.problem import Problem, problem_of
from equipoise.continuous.open_loop.tape import ACTION, COST, LIMIT, RAMP
from equipoise.core.arrays import Floats, frozen
from equipoise.core.errors import InputError
from equipoise.core.progress import Budget, out_of_time

_FLOOR = 1e-3  # the least share of its stake, and of its smallest term, that is a player's scale
_MOST_UNITS = 1e3


class _Gains(NamedTuple):
    gains: Floats
    proved: bool
    deviation: Floats
    defect: str | None = None


def certify_plan(
    game: ContinuousGame, policy: AnyPolicy, tolerance: float, budget: Budget
) -> PlanCertificate:
    with budget, np.errstate(all="ignore"):
        plan, problem = as_plan(game, policy), problem_of(game)
        play = played(game, plan.table)
        violation, breach = _worst_breach(game, problem, play)
        scales = _scales(game, problem, play)
        found = _Gains(np.full(len(scales), np.inf), False, plan.table, breach)
        if breach is None:
            found = _gains(game, problem, plan, play, scales, tolerance)
    gaps = found.gains / scales
    gap, player = float(gaps.max()), int(gaps.argmax())
    return PlanCertificate(
        holds=gap <= tolerance and found.defect is None,
        gain=float(found.gains.max()),
        gap=gap,
        tolerance=tolerance,
        player=player,
        state=game.initial,
        deviation=Plan(frozen(found.deviation), plan.state_size),
        kind="bound" if found.proved else "estimate",
        defect=found.defect,
        gains=frozen(found.gains),
        spreads=frozen(scales / game.duration.length),
        worst_gain=float(found.gains.max()),
        worst_gap=gap,
        worst_state=game.initial,
        violation=violation,
        search="duality" if found.proved else "a local search from several starts",
        values=frozen(play.values),
        feasible=breach is None,
    )


def _share_used(problem: Problem, play: Play) -> float:
    """Units come from the boxes, which may be vast beside the actions that are taken."""
    return float(np.clip(10 * np.abs(play.actions / problem.units.actions).max(), 1e-5, 1))


def _outgrows_units(problem: Problem, values: Floats, player: int) -> bool:
    """A slope that the search takes for 0 adds up to a gain over so many units."""
    own = problem.actions[:, problem.owners[problem.actions[0]] == player]
    resting = np.clip(0, problem.tape.low[own], problem.tape.high[own])
    return bool(np.abs(values[own] - resting).max() > _MOST_UNITS)


def _worst_breach(game: ContinuousGame, problem: Problem, play: Play) -> tuple[float, str | None]:
    """The largest breach; and in words, the worst for its unit, unless that is rounding."""
    box, limits, units, after = game.action_box, game.states, problem.units, play.states[1:]
    kinds = (
        (play.constraints, units.constraints),
        (np.maximum(box.low - play.actions, play.actions - box.high), units.actions),
        (np.maximum(limits.low - after, after - limits.high), units.states),
    )
    used = _share_used(problem, play)
    shares = [np.nan_to_num(excess / (used * unit), nan=0) for excess, unit in kinds]
    violation = float(max(np.nanmax(excess, initial=0) for excess, _ in kinds))
    kind = int(np.argmax([own.max(initial=-np.inf) for own in shares]))
    step, entry = np.unravel_index(shares[kind].argmax(), shares[kind].shape)
    if shares[kind][step, entry] > ROUNDING:
        what = f"constraint {entry}"
        if kind == 1:
            what = f"a limit of action {entry}, of the player {game.players[game.owners[entry]]!r},"
        elif kind == 2:
            what = f"a limit of the next state's {game.state_names[entry]}"
        count = sum(int((own > ROUNDING).sum()) for own in shares)
        amount, others = kinds[kind][0][step, entry], f" (the worst of {count} breaches)"
        return violation, (
            f"it breaks {what} at step {step + problem.first} by {amount:.3g}{others * (count > 1)}"
        )
    undefined = {
        "dynamics": ~np.isfinite(after),
        "constraints": np.isnan(play.constraints),
        "rewards": ~np.isfinite(play.rewards),
        "terminal": ~np.isfinite(play.terminal)
        & (np.arange(len(after)) == len(after) - 1)[:, None],
    }
    if places := [
        (rows.any(axis=1).argmax(), name) for name, rows in undefined.items() if rows.any()
    ]:
        step, name = min(places)
        return violation, f"{name} returns NaN or infinity at step {step + problem.first}"
    if (off := limits.integer & (np.abs(after - after.round()) > ROUNDING)).any():
        step, entry = np.argwhere(off)[0]
        raise InputError(
            f"dynamics takes the whole (integer) entry {game.state_names[entry]} to "
            f"{after[step, entry]:.9g} at step {step + problem.first}; it must stay a whole number"
        )
    return violation, None


def _scales(game: ContinuousGame, problem: Problem, play: Play) -> Floats:
    """What is at stake along play, but no more than the spread of rewards at every step."""
    weights = game.discount ** np.arange(len(play.rewards) + 0.0)
    rewards = (play.rewards / weights[:, None])[weights > 1e-200]
    stakes = np.abs(play.rewards).sum(axis=0) + np.abs(play.terminal)
    # A constant in a reward is no stake, so the change of value in random play is a further cap.
    varied = problem.units.costs * np.sqrt(len(weights) * np.bincount(game.owners))
    spreads = np.ptp(rewards, axis=0) * weights.sum() + np.minimum(np.abs(play.terminal), varied)
    scales = np.clip(spreads, np.clip(varied, _FLOOR**3 * stakes, _FLOOR * stakes), stakes)
    least = _FLOOR * problem.units.least * _share_used(problem, play) ** 2
    return np.asarray(np.fmax(np.nan_to_num(scales), least))


def _gains(
    game: ContinuousGame, problem: Problem, plan: Plan, play: Play, scales: Floats, tolerance: float
) -> _Gains:
    players, money, origin = problem.players, problem.money, problem.players.tape.origin
    values, local = passes.run(problem.tape, problem.inputs(game.initial, plan.table))
    costs, scales = values[problem.costs], scales / money
    allowed, against = tolerance * scales, players.against(values, local)
    if not (np.abs(costs + play.values / money) <= allowed / 10 + 1e-12 * np.abs(costs)).all():
        doubt = "the plan's value is lost in rounding, or hangs on a tie, so no gain can be told"
        return _Gains(np.full(len(costs), np.inf), False, plan.table, doubt)

    prover = problem.kept("prover", Prover)
    bounds, gains, replies = np.full(len(costs), np.inf), np.zeros(len(costs)), values[origin]
    weights = np.bincount(game.owners) * len(problem.actions) / scales
    weights = np.minimum(weights, 10 * len(problem.actions) * money / problem.units.least)
    if prover.hopeful.any() and plan.duals is not None and len(plan.duals) == len(values):
        bounds = costs - prover.least_costs(against, replies, plan.duals[origin], scales)
    if (prover.hopeful & ~(bounds <= allowed)).any():
        best = problem.apart.solve(against, replies, weights)
        duals = best.duals / np.where(against.kinds == RAMP, 1, weights[players.owners])
        bounds = np.fmin(bounds, costs - prover.least_costs(against, best.values, duals, scales))
        reached = passes.run(against, best.values)[0]
        broken = (against.kinds == LIMIT) & ~(reached <= ROUNDING)
        better = costs - reached[against.kinds == COST]
        gains = np.where(np.bincount(players.owners, broken) == 0, np.fmax(better, 0), 0)
        replies = np.where(gains[players.owners] > 0, reached, replies)
    # A bound that neither passes nor is reached says too little.
    proved, defect = bounds <= np.maximum(allowed, gains + allowed / 10), None
    proved &= (bounds <= allowed) | (gains > allowed)
    if not proved.all():
        begins = search.starts(problem, game.initial, plan.table, game.action_box.least)
        for player in np.flatnonzero(~proved).tolist():
            found = search.best_deviation(
                problem, against, player, weights[player], begins, replies
            )
            gains[player] = costs[player] - found.cost
            replies[problem.alone(player)[0]] = found.values
            if out_of_time():
                defect = "the search for deviations was cut short"
                break
            if not found.settled and gains[player] <= allowed[player]:
                defect = f"the search for a deviation of {game.players[player]!r} did not converge"
            elif gains[player] <= allowed[player] and _outgrows_units(problem, values, player):
                defect = (
                    f"the actions of {game.players[player]!r} are too large for the search to see "
                    f"their slopes; give them finite limits, or larger units"
                )
    gains = np.where(proved, bounds, gains).clip(0) * money
    player = int(np.argmax(gains / scales))
    own = (players.owners == player) & (against.kinds == ACTION)
    values[origin[own]] = replies[own]
    table = problem.table(values)
    if not proved[player]:
        gains[player] = np.fmax(gains[player], (played(game, table).values - play.values)[player])
    return _Gains(gains, bool(proved.all()), table, defect)
