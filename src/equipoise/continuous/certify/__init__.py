"""Certify a continuous game's policy: search for each player's best deviation, and then audit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from equipoise.continuous.certify.audit import Audit, Evidence
from equipoise.continuous.certify.certificate import ContinuousCertificate, Finding
from equipoise.continuous.certify.riccati import outright_proof, riccati_findings
from equipoise.continuous.certify.survey import ROUNDING, Survey, survey
from equipoise.continuous.certify.unbounded import unbounded_gain
from equipoise.continuous.control.grids import suits_grid
from equipoise.continuous.control.payoffs import payoffs_for
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import AnyPolicy
from equipoise.core.arrays import Floats, frozen
from equipoise.core.concepts import Concept
from equipoise.core.progress import Budget, report

DEFAULT_TOLERANCE = 1e-4
DEFAULT_SECONDS = 900
ELSEWHERE = 100  # how many tolerances the gap may reach from other states of the region
_MISFIT = 100  # and how many a search's value of the policy may lie from that of simulated play


def default_time_limit(game: ContinuousGame) -> float:
    return DEFAULT_SECONDS


def certify_policy(
    game: ContinuousGame, policy: AnyPolicy, concept: Concept, tolerance: float, budget: Budget
) -> ContinuousCertificate:
    with budget:
        payoffs = payoffs_for(game, concept)
        if proof := outright_proof(payoffs, policy, tolerance):
            search, (seen, findings) = "Riccati equations", proof
        elif unbounded := unbounded_gain(payoffs):
            seen = replace(survey(payoffs, policy, tolerance), defect=unbounded)
            unsought = Finding(game.initial[None], np.full(1, np.inf), np.zeros(1), policy)
            search, findings = "Riccati equations", [unsought] * len(payoffs)
        else:
            search, findings = _search(seen := survey(payoffs, policy, tolerance))
            within = ([found.gain for found in findings] / seen.scales).max() <= tolerance
            if within and seen.defect is None and not budget.spent:
                findings = _audited(seen, findings, tolerance)
        cut_short = budget.spent
    gains = np.array([found.gain for found in findings])
    gap, player, defect = float((gains / seen.scales).max()), int(gains.argmax()), seen.defect
    far_gaps, far_gains, far_states = zip(*map(Finding.worst, findings, seen.ranges), strict=True)
    far = int(np.argmax(far_gaps))
    if gap <= tolerance and defect is None:
        defect = next((found.defect for found in findings if found.defect), None)
        if cut_short:
            defect = "the search for deviations was cut short"
        elif far_gaps[far] > ELSEWHERE * tolerance:
            defect = (
                f"from the state {game.shown(far_states[far])} a deviation gains "
                f"{far_gains[far]:.3g}, a gap of {far_gaps[far]:.2g}"
            )
    worst = np.array(far_states[np.argmax(far_gains)])
    return ContinuousCertificate(
        holds=gap <= tolerance and defect is None,
        gain=float(gains[player]),
        gap=gap,
        tolerance=tolerance,
        player=player,
        state=game.initial[: len(game.state_names)],
        deviation=findings[player].deviation,
        kind=max((found.kind for found in findings), key=["exact", "bound", "estimate"].index),
        defect=defect,
        gains=frozen(gains),
        spreads=(lambda: _spreads(survey(payoffs, policy, tolerance))) if proof else _spreads(seen),
        worst_gain=max(far_gains),
        worst_gap=far_gaps[far],
        worst_state=frozen(worst[: len(game.state_names)]),
        worst_step=int(worst[-1]) if game.horizon or game.period else None,
        violation=seen.violation,
        search=search,
    )


def _spreads(seen: Survey) -> Floats:
    return frozen(seen.scales / seen.payoffs.game.duration.length)


def _search(seen: Survey) -> tuple[str, list[Finding]]:
    """The strongest search that applies. Each is imported only when needed."""
    if findings := riccati_findings(seen):
        return "Riccati equations", findings
    if not seen.payoffs.game.real_size:
        from equipoise.continuous.certify.whole import whole_findings

        if findings := whole_findings(seen):
            return "dynamic programming on all states", findings
    if suits_grid(seen.payoffs.game):
        from equipoise.continuous.certify.grid import grid_findings

        return "dynamic programming on a grid", grid_findings(seen)
    from equipoise.continuous.certify.gradient import gradient_findings

    return "gradient ascent, a local search", gradient_findings(seen)


def _audited(seen: Survey, findings: list[Finding], tolerance: float) -> list[Finding]:
    """The findings, made worse wherever simulation contradicts them."""
    report("simulating simple deviations")
    payoffs, audited = seen.payoffs, []
    audit = Audit(payoffs.game, seen.policy, payoffs.measure, payoffs.controls)
    for player, found in enumerate(findings):
        allowed, defect = seen.allowed[player], found.defect
        evidence, value = Evidence(0, 0, None), audit.values[player]
        if found.twin is None:  # it answers for its twins too
            alike = [player, *(k for k, own in enumerate(findings) if own.twin == player)]
            allowed = seen.allowed[alike].min()
            evidence = audit.evidence(player, allowed, found.blind)
        misfit = abs(value - (value if found.value is None else found.value))
        if audit.outside > ROUNDING:
            defect = "rare noise carries play past the state limits"
        elif not misfit - 6 * audit.errors[player] <= _MISFIT * tolerance * seen.ranges[player]:
            defect = f"the search misses what the policy earns in simulation, {value:.6g}"
        elif found.blind and evidence.possibly > _MISFIT * allowed:
            defect = "noise enters through steps, and simulation cannot rule out a gain"
        if evidence.surely > max(allowed, found.gain):
            gains = np.append(evidence.surely, found.gains[1:])
            deviation = evidence.deviation or found.deviation
            found = found._replace(gains=gains, deviation=deviation, kind="estimate")
        audited.append(found._replace(defect=defect))
    return audited
