"""Exact best responses to an affine policy in a linear-quadratic game."""

from __future__ import annotations

import numpy as np

from equipoise.continuous.certify.certificate import Finding
from equipoise.continuous.certify.survey import Survey, least_scales
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.play import play
from equipoise.continuous.control.quadratic_model import never_binds, quadratic_model, surroundings
from equipoise.continuous.control.riccati import Quadratic
from equipoise.continuous.game import probes
from equipoise.continuous.game.form import form_of
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.modes import occurring
from equipoise.continuous.game.policies import Affine, AnyPolicy, Deviation, Policy, Switched
from equipoise.core.arrays import Floats


def outright_proof(
    payoffs: Payoffs, policy: AnyPolicy, tolerance: float
) -> tuple[Survey, list[Finding]] | None:
    """Where a proven gain passes at the least scale that any policy has, no play is needed.

    The survey that is returned then holds that scale.
    """
    game = payoffs.game
    if not (isinstance(policy, Policy) and policy.feasible is game.feasible):
        return None
    if not isinstance(rule := policy.rule, Affine | Switched):
        return None
    model = quadratic_model(payoffs)
    if model is None or not (model.exact and model.takes(rule) and never_binds(model, rule)):
        return None
    feedback, scales, findings = model.feedback(rule), least_scales(payoffs), []
    held = model.evaluate(feedback)
    for player, scale in enumerate(scales):
        best = _response(model, policy, feedback, held, player)
        if best is None or not best[0].gains.max() <= 1e-2 * tolerance * scale:
            return None
        findings.append(best[0]._replace(kind="exact"))
    allowed = tolerance * scales
    return Survey(
        payoffs, policy, game.initial[None, None], scales, scales, allowed, 0.0, None
    ), findings


def _response(
    model: Quadratic, policy: AnyPolicy, feedback: Floats, held: Floats, player: int
) -> tuple[Finding, Floats] | None:
    """What the best response without constraints gains over the values `held`; and its feedback."""
    game, controls = model.game, model.payoffs.controls
    if (best := model.settle(feedback, np.arange(len(controls)) == player, held=held)) is None:
        return None
    places = game.derived(("corners", *game.initial), lambda: _corners(game))
    gains = model.values_at(best[1] - held, places)[:, player]
    gains = np.where(np.isnan(gains), np.inf, np.maximum(gains, 0))
    deviation = Deviation(policy, model.rule(best[0] - feedback), controls[player], game.feasible)
    value = model.values_at(held, places[:1])[0, player]
    return Finding(places, gains, np.zeros(len(places)), deviation, value=value), best[0]


def _corners(game: ContinuousGame) -> Floats:
    """The start, and corners of the region: a gain is convex, so largest at one of them."""
    shares = np.random.default_rng(0).random((4096, game.states.size))
    corners = game.region.at(np.where(game.states.integer, shares, shares.round()))
    return np.vstack([game.initial, np.unique(occurring(game, corners), axis=0)])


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
    proven = linear and model.exact and _is_affine(model, seen.policy) and never_binds(model, rule)
    held, findings = model.evaluate(feedback), []
    for player in range(len(payoffs)):
        if (response := _response(model, seen.policy, feedback, held, player)) is None:
            return None
        found, best = response[0], model.rule(response[1])
        gains, deviation = found.gains, found.deviation
        steps = play(
            game, deviation, seen.states[0], min(game.duration.steps_until(0.01), 50), seed=2
        )
        path = np.concatenate([step.states for step in steps])
        unhindered = _follows(model, deviation, best, path)
        if not unhindered and not (linear and gains.max() <= seen.allowed[player]):
            return None
        if proven:
            slight = gains.max() <= 1e-9 * seen.allowed[player]
            attained = slight or never_binds(model, best)
            found = found._replace(kind="exact" if attained else "bound")
        findings.append(found)
    return findings


def _is_affine(model: Quadratic, policy: AnyPolicy) -> bool:
    """Whether it is so in each mode by its program, the feasible map aside."""
    if isinstance(policy, Policy):
        return isinstance(policy.rule, Affine | Switched)
    return form_of(policy.act, [model.game.initial], [0], model.game.states.integer) <= 1


def _follows(model: Quadratic, policy: AnyPolicy, rule: Affine | Switched, x: Floats) -> bool:
    x = x[(np.abs(x) < 1e100).all(axis=1) & ~model.game.has_ended(x)]
    steepest = np.abs(np.array(rule.slopes, ndmin=3)).max(axis=0)
    size = model.game.feasible.span + np.abs(x[:, model.modes.real]) @ steepest.T
    return bool((np.abs(policy.actions(x) - rule(x)) <= 1e-11 * size).all())
