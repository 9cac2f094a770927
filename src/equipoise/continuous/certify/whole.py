"""Best responses where all states are whole: policy iteration, with a global search in each state.

A large game is judged in its sorted states alone, once the game and the policy have been seen to
treat like players alike in every state.
"""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from equipoise.continuous.certify.certificate import Finding
from equipoise.continuous.certify.survey import ROUNDING, Survey
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.whole.exchanges import symmetry_of
from equipoise.continuous.control.whole.model import agree, model_of
from equipoise.continuous.control.whole.replies import Replies, action_units
from equipoise.continuous.control.whole.space import Space, all_states, space_of
from equipoise.continuous.control.whole.stage import Stage
from equipoise.continuous.game.modes import Modes
from equipoise.continuous.game.outcomes import check_outcomes
from equipoise.continuous.game.policies import AnyPolicy, Deviation
from equipoise.continuous.game.symmetry import Symmetry
from equipoise.core.arrays import Floats
from equipoise.core.errors import InputError
from equipoise.core.progress import out_of_time, report


class _Settings(NamedTuple):
    """Sizes count states times outcomes times players. Pairs are for smooth games, and others."""

    unsorted: tuple[float, float] = 5e4, 1e6  # the size up to which symmetry is not used
    draws: tuple[int, int] = 1, 8  # random actions at which it is checked in each state
    effort: float = 3e5  # the size up to which a scan gets more points,
    density: int = 16  # and by what factor at most
    sweeps: int = 40  # of policy iteration
    precision: float = 0.01  # of the gain that is allowed


_SETTINGS = _Settings()
# What each policy was found to earn, so that a solution need not check the symmetry again.
_values: WeakKeyDictionary[AnyPolicy, dict[Payoffs, Floats | None]] = WeakKeyDictionary()


def whole_findings(seen: Survey) -> list[Finding] | None:
    """None unless the states are all whole, and few enough."""
    payoffs, game = seen.payoffs, seen.payoffs.game
    if game.real_size:
        return None
    model, defect = model_of(payoffs), None
    plain, space = Symmetry.none(payoffs.controls.argmax(axis=0)), None
    size = Modes.of(game.playing).total * model.outcomes * len(payoffs)
    if size > _SETTINGS.unsorted[not model.smooth] and not symmetry_of(model).trivial:
        space = space_of(model, symmetry_of(model))
        if space is not None and not _symmetric(space, seen.policy, _resolution(seen)):
            defect = "the players are not alike in all states, and those are too many to search"
    if space is None or (defect and not out_of_time()):
        if (unsorted := space_of(model, plain)) is not None:
            space, defect = unsorted, None
        elif space is None:
            return None
    return _findings(seen, space, defect)


def whole_values(payoffs: Payoffs, policy: AnyPolicy) -> Floats | None:
    """(P,): the values from the start, if all states are whole and the noise can be summed out."""
    game, noise = payoffs.game, payoffs.game.distribution
    if game.real_size or (model := model_of(payoffs)).blind or not (model.exact or noise.readable):
        return None
    known = _values.setdefault(policy, {})
    plain = Symmetry.none(payoffs.controls.argmax(axis=0))
    if payoffs not in known and not out_of_time() and (space := space_of(model, plain)):
        _evaluated(Stage(space), policy, _actions(space, policy))
    return known.get(payoffs)


def _evaluated(stage: Stage, policy: AnyPolicy, actions: Floats) -> tuple[Floats, Floats]:
    space = stage.space
    values, missed = stage.evaluate(stage.chain(actions))
    sound = np.isfinite(missed[space.slots[space.occurs]]).all()
    first = values[space.slots_of(space.game.initial)]
    _values.setdefault(policy, {})[stage.model.payoffs] = first if sound else None
    return values, missed


def _resolution(seen: Survey) -> Floats:
    """(P,): the regrets that do not matter. A gain is at most the regret times play's length."""
    return _SETTINGS.precision * seen.allowed / seen.payoffs.game.duration.length


def _relevant(space: Space) -> np.ndarray:
    """Probes surely show all moves only of a smooth game."""
    return np.asarray(space.occurs | (not space.model.smooth))


def _actions(space: Space, policy: AnyPolicy) -> Floats:
    """A policy need give none where play cannot lead."""
    actions = space.usable.copy()
    actions[space.occurs] = policy.actions(space.states[space.occurs])
    if (others := _relevant(space) & ~space.occurs).any():
        with suppress(InputError):
            actions[others] = policy.actions(space.states[others])
    return actions


def _symmetric(space: Space, policy: AnyPolicy, slack: Floats) -> bool:
    """Whether every state has the policy, the payoffs, the moves and the limits of its sorted one.

    They are compared at the policy's actions and at random ones. Smooth functions that agree at a
    random point almost surely agree everywhere.
    """
    report("checking that the players are alike")
    model, symmetry, box = space.model, space.symmetry, space.game.action_box
    actions, rng = _actions(space, policy), np.random.default_rng(7)
    units, weights = action_units(Stage(space), actions), rng.normal(size=(space.box.size,))
    tries = [actions]
    for _ in range(_SETTINGS.draws[not model.smooth]):
        u = actions + units * rng.normal(size=actions.shape) * 10 ** rng.uniform(-1.5, 0.5)
        u = np.where((u < box.low) | (u > box.high), 2 * actions - u, u)
        tries.append(u.clip(box.low, box.high))
    sorted_weights = np.broadcast_to(weights, space.states.shape)
    prints = [model.fingerprints(space.states, u, sorted_weights) for u in tries]
    listed, relevant = space.numbers, _relevant(space)
    for _, x in all_states(space.modes):
        ties = rng.random(size=(len(x), len(symmetry.kinds)))
        numbers, places, _ = symmetry.sort(x, space.modes, ties)
        rows = np.asarray(np.searchsorted(listed[:-1], numbers))
        kept = (listed[rows] == numbers) & relevant[rows]
        x, rows, places = x[kept], rows[kept], places[kept]
        if not len(x):
            continue
        moved, held = rows[:, None], symmetry.entries >= 0
        columns, own_weights = symmetry.columns(places), np.tile(weights, (len(x), 1))
        own_weights[:, symmetry.entries[held]] = weights[symmetry.entries[places][:, held]]
        try:
            given = policy.actions(x)
        except InputError:
            return False
        if out_of_time() or not (np.abs(given - actions[moved, columns]) <= 1e-9 * units).all():
            return False
        for k, (payoffs, rest) in enumerate(prints):
            own = model.fingerprints(x, tries[k][moved, columns] if k else given, own_weights)
            if not agree(
                own, (payoffs[moved, places], rest[rows]), slack, 1e-13 if k else 1e-8
            ).all():
                return False
    return bool(np.allclose(space.tied(actions), actions, 0, 1e-9 * units))


def _findings(seen: Survey, space: Space, defect: str | None) -> list[Finding]:
    game, stage, players = space.game, Stage(space), range(len(seen.payoffs))
    actions, judged = _actions(space, seen.policy), space.occurs
    held, missed = _evaluated(stage, seen.policy, actions)
    if defect:
        del _values[seen.policy][seen.payoffs]
    start = space.slots_of(game.initial)
    resolution = _resolution(seen)
    replies, best, regret = _best_responses(stage, actions, held, resolution)
    x, rng = space.states[judged], np.random.default_rng(0)
    for u in replies:
        check_outcomes(game, x, u[judged], game.distribution.draw(rng, len(x)))
    relevant, slots = _relevant(space), space.slots
    if (breach := game.feasible.breach(x, actions[judged])).max() > ROUNDING:
        defect = f"it breaks a constraint at the state {game.shown(x[breach.argmax()])}"
    elif (lost := np.isnan(missed[slots[judged]]).any(axis=1)).any():
        place = game.shown(x[lost.argmax()])
        defect = f"from the state {place} play leaves its limits, or has no finite value"
    elif stage.escaped:
        defect = "a deviation leads past the states that were listed; give a wider region"
    elif not (
        (np.fmax(np.abs(missed[slots]), regret) <= resolution + 1e-10 * np.abs(best[slots]))[
            relevant
        ]
    ).all():
        defect = defect or "the search for deviations did not settle"

    gains, table = np.maximum(best - held, 0), actions.copy()
    for u, free in zip(replies, stage.controls, strict=True):
        table[:, free] = u[:, free]
    states = np.vstack([game.initial, x])
    return [
        Finding(
            states,
            gains[own],
            best[start[i]] - best[own],
            Deviation(seen.policy, space.rule(table), stage.controls[i], game.feasible, 0.0),
            defect,
            float(held[start[i]]),
            space.model.blind,
            twin=next((k for k in range(i) if start[k] == start[i]), None),
        )
        for i in players
        for own in [np.append(start[i], slots[judged, i])]
    ]


def _best_responses(
    stage: Stage, actions: Floats, values: Floats, resolution: Floats
) -> tuple[list[Floats], Floats, Floats]:
    """Each player's actions, the values that they earn, and the regrets (n, P) that are left."""
    space, players = stage.space, range(len(stage.controls))
    size = space.slots.size * stage.model.outcomes * (1 if stage.model.fixed else 8)
    density = int(np.clip(_SETTINGS.effort / size, 1, _SETTINGS.density))
    searches = [Replies(stage, i, actions, resolution[i] / 4, density) for i in players]
    replies, relevant = [actions] * len(players), _relevant(space)
    for sweep in range(_SETTINGS.sweeps):
        report(f"searching deviations in {len(space):,} states, sweep {sweep + 1}")
        found = [search.best(u, values) for search, u in zip(searches, replies, strict=True)]
        replies = [u for u, _, _ in found]
        # Against the shared value, which also shows a player who is wrongly taken for another.
        regret = np.column_stack([q for _, q, _ in found]) - values[space.slots]
        if any((q > before)[relevant].any() for _, q, before in found):
            values = stage.evaluate(stage.chain(replies), values)[0]
        left = regret - 1e-10 * np.abs(values[space.slots])
        if not (left[relevant] > resolution).any() or out_of_time():
            break
    return replies, values, regret
