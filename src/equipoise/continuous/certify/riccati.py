"""Exact best responses to an affine policy in a linear-quadratic game."""

from __future__ import annotations

import numpy as np

from equipoise.continuous.certify.certificate import Finding
from equipoise.continuous.certify.survey import Survey
from equipoise.continuous.control.play import play
from equipoise.continuous.control.quadratic_model import quadratic_model, surroundings
from equipoise.continuous.control.riccati import Quadratic
from equipoise.continuous.game import probes
from equipoise.continuous.game.form import form_of
from equipoise.continuous.game.modes import can_occur, occurring
from equipoise.continuous.game.policies import Affine, AnyPolicy, Deviation, Policy, Switched
from equipoise.core.arrays import Floats


def riccati_findings(seen: Survey) -> list[Finding] | None:
    """None unless this settles the matter.

    The form of the game must be proved. So must the policy's, for more than an estimate.

    Constraints can only hinder a deviator. So where they bind its best response, the gain without
    them is a bound, which is of use if it is within the allowed gain.
    """
    payoffs, game, model = seen.payoffs, seen.payoffs.game, quadratic_model(seen.payoffs)
    if model is None or not model.proven():
        return None
    feedback, x = model.fitted(seen.policy)
    if not _follows(model, seen.policy, rule := model.rule(feedback), np.vstack([x, seen.visited])):
        return None
    around = occurring(game, probes.spread_over(surroundings(game), 512))
    around = around[probes.inner_actions(game, around)[1]]
    linear = _follows(model, seen.policy, rule, around)
    proven = linear and model.exact and _is_affine(model, seen.policy) and _never_binds(model, rule)
    held, findings = model.evaluate(feedback), []
    shares = np.random.default_rng(0).random((4096, game.states.size))
    corners = occurring(game, game.region.at(np.where(game.states.integer, shares, shares.round())))
    places = np.vstack([game.initial, corners])  # a gain is convex, so largest at a corner
    for player, free in enumerate(payoffs.controls):
        if (best := model.settle(feedback, np.arange(len(payoffs)) == player, warm=True)) is None:
            return None
        gains = model.values_at(best[1] - held, places)[:, player]
        gains = np.where(np.isnan(gains), np.inf, np.maximum(gains, 0))
        deviation = Deviation(seen.policy, model.rule(best[0] - feedback), free, game.feasible)
        steps = play(
            game, deviation, seen.states[0], min(game.duration.steps_until(0.01), 50), seed=2
        )
        path = np.concatenate([step.states for step in steps])
        unhindered = _follows(model, deviation, model.rule(best[0]), path)
        if not unhindered and not (linear and gains.max() <= seen.allowed[player]):
            return None
        value = model.values_at(held, game.initial[None])[0, player]
        found = Finding(places, gains, np.zeros(len(places)), deviation, value=value)
        if proven:
            slight = gains.max() <= 1e-9 * seen.allowed[player]
            attained = slight or _never_binds(model, model.rule(best[0]))
            found = found._replace(kind="exact" if attained else "bound")
        findings.append(found)
    return findings


def _is_affine(model: Quadratic, policy: AnyPolicy) -> bool:
    """Whether it is so in each mode by its program, the feasible map aside."""
    if isinstance(policy, Policy):
        return isinstance(policy.rule, Affine | Switched)
    return form_of(policy.act, [model.game.initial], [0], model.game.states.integer) <= 1


def _never_binds(model: Quadratic, rule: Affine | Switched) -> bool:
    """Whether the rule is feasible in every state within the limits, where a deviator might go."""
    game, real = model.game, model.modes.real
    margins = game.derived("margins", lambda: lambda x, u, _: game.feasible.margins(x, u))
    if game.structure.form(margins) > 1:
        return False
    centre, width = game.region.at(0.5)[real], game.region.span[real]
    x = model.modes.states(centre + np.vstack([0 * width, np.diag(width)]))
    x = x[can_occur(game, x)]
    excess = game.feasible.excess(x, rule(x)).reshape(len(x) // (1 + len(real)), 1 + len(real), -1)
    excess = np.where(excess == -np.inf, -1, excess)
    slopes, rounding = excess[:, 1:] - excess[:, :1], 1e-12 * np.abs(excess).max(axis=1)
    low, high = (
        (ends[real] - centre)[:, None] / width[:, None]
        for ends in (game.states.low, game.states.high)
    )
    ways = np.where(np.abs(slopes) > rounding[:, None], np.where(slopes > 0, high, low), 0)
    return bool((excess[:, 0] + (ways * slopes).sum(axis=1) <= rounding).all())


def _follows(model: Quadratic, policy: AnyPolicy, rule: Affine | Switched, x: Floats) -> bool:
    x = x[(np.abs(x) < 1e100).all(axis=1) & ~model.game.has_ended(x)]
    steepest = np.abs(np.array(rule.slopes, ndmin=3)).max(axis=0)
    size = model.game.feasible.span + np.abs(x[:, model.modes.real]) @ steepest.T
    return bool((np.abs(policy.actions(x) - rule(x)) <= 1e-11 * size).all())
