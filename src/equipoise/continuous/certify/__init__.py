"""Certify a continuous game's policy: search for each player's best deviation, and then audit."""

from __future__ import annotations

import numpy as np

from equipoise.continuous.certify.audit import Audit
from equipoise.continuous.certify.certificate import ContinuousCertificate, Finding
from equipoise.continuous.certify.riccati import riccati_findings
from equipoise.continuous.certify.survey import ROUNDING, Survey, survey
from equipoise.continuous.control.grids import suits_grid
from equipoise.continuous.control.payoffs import Payoffs, payoffs_for
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.policies import AnyPolicy
from equipoise.core.arrays import Floats, frozen, shown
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
    payoffs = payoffs_for(game, concept)
    with budget:
        seen = survey(payoffs, policy)
        search, findings = _search(payoffs, seen, tolerance * seen.scales, budget)
        defect = seen.defect
        if defect is None and _gaps(findings, seen).max() <= tolerance and not budget.spent:
            findings = _audited(payoffs, seen, findings, tolerance, budget)
        cut_short = budget.spent
    gains, gap = _gaps(findings, seen) * seen.scales, float(_gaps(findings, seen).max())
    worst = np.nan_to_num([found.worst_gain for found in findings], nan=np.inf, posinf=np.inf)
    worst_gaps = worst / np.fmax(seen.ranges, [found.worst_burden for found in findings])
    player, far = int(np.argmax(gains)), int(np.argmax(worst_gaps))
    if gap <= tolerance and defect is None:
        defect = next((found.doubt for found in findings if found.doubt), None)
        if cut_short:
            defect = "the search for deviations was cut short"
        elif worst_gaps[far] > ELSEWHERE * tolerance:
            defect = (
                f"from the state {shown(findings[far].worst_state)} a deviation gains "
                f"{worst[far]:.3g}, a gap of {worst_gaps[far]:.2g}"
            )
    return ContinuousCertificate(
        holds=gap <= tolerance and defect is None,
        gain=float(gains[player]),
        gap=gap,
        tolerance=tolerance,
        player=player,
        state=game.initial,
        deviation=findings[player].deviation,
        kind=max((found.kind for found in findings), key=["exact", "bound", "estimate"].index),
        defect=defect,
        gains=frozen(gains),
        spreads=frozen(seen.scales * (1 - game.discount)),
        worst_gain=float(worst.max()),
        worst_gap=float(worst_gaps[far]),
        worst_state=frozen(np.array(findings[int(worst.argmax())].worst_state)),
        violation=seen.violation,
        search=search,
    )


def _gaps(findings: list[Finding], seen: Survey) -> Floats:
    gains = np.nan_to_num([found.gain for found in findings], nan=np.inf, posinf=np.inf)
    return np.asarray(gains / seen.scales)


def _search(
    payoffs: Payoffs, seen: Survey, allowed: Floats, budget: Budget
) -> tuple[str, list[Finding]]:
    """The strongest search that applies. Each is imported only when needed."""
    if findings := riccati_findings(payoffs, seen, allowed):
        return "Riccati equations", findings
    if suits_grid(payoffs.game):
        from equipoise.continuous.certify.grid import grid_findings

        return "dynamic programming on a grid", grid_findings(payoffs, seen, allowed, budget)
    from equipoise.continuous.certify.gradient import gradient_findings

    return "gradient ascent, a local search", gradient_findings(payoffs, seen, allowed, budget)


def _audited(
    payoffs: Payoffs, seen: Survey, findings: list[Finding], tolerance: float, budget: Budget
) -> list[Finding]:
    """The findings, made worse wherever simulation contradicts them."""
    report("simulating simple deviations")
    game, audited = payoffs.game, []
    audit = Audit(game, seen.policy, payoffs.measure, payoffs.controls, budget)
    for player, found in enumerate(findings):
        allowed, doubt = tolerance * seen.scales[player], found.doubt
        evidence, value = audit.evidence(player, allowed, found.blind), audit.values[player]
        misfit = abs(value - (value if found.value is None else found.value))
        if audit.outside > ROUNDING:
            doubt = "rare noise carries play past the state limits"
        elif not misfit - 6 * audit.errors[player] <= _MISFIT * tolerance * seen.ranges[player]:
            doubt = f"the search misses what the policy earns in simulation, {value:.6g}"
        elif found.blind and evidence.possibly > _MISFIT * allowed:
            doubt = "noise enters through steps, and simulation cannot rule out a gain"
        found = found._replace(doubt=doubt)
        if evidence.surely > max(allowed, found.gain):
            deviation = evidence.deviation or found.deviation
            found = found._replace(gain=evidence.surely, deviation=deviation, kind="estimate")
        if found.gain > found.worst_gain:
            found = found._replace(worst_gain=found.gain, worst_state=game.initial, worst_burden=0)
        audited.append(found)
    return audited
