"""Exact best responses to an affine policy in a linear-quadratic game."""

from __future__ import annotations

import numpy as np

from equipoise.continuous.certify.certificate import Finding
from equipoise.continuous.certify.survey import Survey
from equipoise.continuous.control.play import play
from equipoise.continuous.control.riccati import Quadratic, quadratic_model, surroundings
from equipoise.continuous.game import probes
from equipoise.continuous.game.form import form_of
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import Affine, AnyPolicy, Deviation, Policy
from equipoise.core.arrays import Floats
from equipoise.core.game import horizon


def riccati_findings(seen: Survey) -> list[Finding] | None:
    """None unless this settles the matter.

    The form of the game must be proved. So must the policy's, for more than an estimate.

    Constraints can only hinder a deviator. So where they bind its best response, the gain without
    them is a bound, which is of use if it is within the allowed gain.
    """
    payoffs, game, model = seen.payoffs, seen.payoffs.game, quadratic_model(seen.payoffs)
    if model is None or not model.proven():
        return None
    x = probes.spread_over(game.region, 4096)
    scaled = seen.policy.actions(x) / game.feasible.span
    feedback = np.linalg.lstsq(model.lifted(x), scaled)[0].T.astype(float)
    rule, visited = model.rule(feedback), seen.states.reshape(-1, game.states.size)
    if not _follows(model, seen.policy, rule, np.vstack([x, visited])):
        return None
    around = probes.spread_over(surroundings(game), 512)
    around = around[probes.inner_actions(game, around)[1]]
    linear = _follows(model, seen.policy, rule, around)
    proven = linear and model.exact and _is_affine(seen.policy) and _never_binds(game, rule)
    held, findings = model.evaluate(feedback), []
    corners = game.region.at(np.random.default_rng(0).integers(2, size=(4096, game.states.size)))
    places = np.vstack([game.initial, corners])  # a gain is convex, so largest at a corner
    for player, free in enumerate(payoffs.controls):
        if (best := model.settle(feedback, np.arange(len(payoffs)) == player)) is None:
            return None
        gains = model.values_at(best[1] - held, places)[:, player]
        gains = np.where(np.isnan(gains), np.inf, np.maximum(gains, 0))
        deviation = Deviation(seen.policy, model.rule(best[0] - feedback), free, game.feasible)
        steps = play(game, deviation, seen.states[0], min(horizon(game.discount, 0.01), 50), seed=2)
        path = np.concatenate([step.states for step in steps])
        unhindered = _follows(model, deviation, model.rule(best[0]), path)
        if not unhindered and not (linear and gains.max() <= seen.allowed[player]):
            return None
        value = model.values_at(held, game.initial[None])[0, player]
        found = Finding(places, gains, np.zeros(len(places)), deviation, value=value)
        if proven:
            slight = gains.max() <= 1e-9 * seen.allowed[player]
            attained = slight or _never_binds(game, model.rule(best[0]))
            found = found._replace(kind="exact" if attained else "bound")
        findings.append(found)
    return findings


def _is_affine(policy: AnyPolicy) -> bool:
    """Whether it is so by its program, the feasible map aside."""
    if isinstance(policy, Policy):
        return isinstance(policy.rule, Affine)
    return form_of(policy.act, [np.zeros(policy.state_size)], [0]) <= 1


def _never_binds(game: ContinuousGame, rule: Affine) -> bool:
    """Whether the rule is feasible in every state within the limits, where a deviator might go."""
    if game.structure.form(lambda x, u, _: game.feasible.margins(x, u)) > 1:
        return False
    centre, width = game.region.at(0.5), game.region.span
    x = centre + np.vstack([0 * width, np.diag(width)])
    excess = game.feasible.excess(x, rule(x))
    excess = excess[:, np.isfinite(excess[0])]
    slopes, rounding = excess[1:] - excess[0], 1e-12 * np.abs(excess).max(axis=0)
    ends = np.where(slopes.T > 0, game.states.high, game.states.low)
    ways = np.where((np.abs(slopes) > rounding).T, (ends - centre) / width, 0)
    return bool((excess[0] + (ways * slopes.T).sum(axis=1) <= rounding).all())


def _follows(model: Quadratic, policy: AnyPolicy, rule: Affine, x: Floats) -> bool:
    x = x[(np.abs(x) < 1e100).all(axis=1)]
    size = model.game.feasible.span + np.abs(x) @ np.abs(rule.slopes).T
    return bool((np.abs(policy.actions(x) - rule(x)) <= 1e-11 * size).all())
