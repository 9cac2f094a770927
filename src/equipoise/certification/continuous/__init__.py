"""Certify a continuous game's policy by searching for each player's best feedback deviation."""

from __future__ import annotations

import numpy as np

from equipoise.arrays import Floats, frozen, shown
from equipoise.certification.continuous.certificate import ContinuousCertificate, Finding
from equipoise.certification.continuous.riccati import riccati_findings
from equipoise.certification.continuous.survey import Survey, survey
from equipoise.concepts import Concept
from equipoise.control.grids import suits_grid
from equipoise.control.payoffs import Payoffs, payoffs_for
from equipoise.games.continuous.game import ContinuousGame
from equipoise.games.continuous.policies import policy_for
from equipoise.progress import Budget

DEFAULT_TOLERANCE = 1e-4
ELSEWHERE = 100  # how many tolerances the gap may reach from other states of the region


def certify_continuous(
    game: ContinuousGame, policy: object, concept: Concept, tolerance: float | None
) -> ContinuousCertificate:
    tolerance = tolerance or DEFAULT_TOLERANCE
    checked, payoffs = policy_for(game, policy), payoffs_for(game, concept)
    with Budget() as budget:
        seen = survey(payoffs, checked)
        scales = seen.spreads / (1 - game.discount)
        search, findings = _search(payoffs, seen, tolerance * scales, budget)
        cut_short = budget.spent and search != "Riccati equations"
    gains = np.nan_to_num([found.gain for found in findings], nan=np.inf, posinf=np.inf)
    worst = np.nan_to_num([found.worst_gain for found in findings], nan=np.inf, posinf=np.inf)
    player, far = int(np.argmax(gains)), int(np.argmax(worst / scales))
    gap, worst_gap = float((gains / scales).max()), float(worst[far] / scales[far])
    defect = seen.defect
    if gap <= tolerance and defect is None:
        defect = next((found.doubt for found in findings if found.doubt), None)
        if cut_short:
            defect = "the search for deviations was cut short"
        elif worst_gap > ELSEWHERE * tolerance:
            defect = (
                f"from the state {shown(findings[far].worst_state)} a deviation gains "
                f"{worst[far]:.3g}, a gap of {worst_gap:.2g}"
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
        spreads=frozen(seen.spreads),
        worst_gain=float(worst.max()),
        worst_gap=worst_gap,
        worst_state=frozen(np.array(findings[int(worst.argmax())].worst_state)),
        violation=seen.violation,
        search=search,
    )


def _search(
    payoffs: Payoffs, seen: Survey, allowed: Floats, budget: Budget
) -> tuple[str, list[Finding]]:
    """The strongest search that applies. Each is imported only when needed."""
    if findings := riccati_findings(payoffs, seen, allowed):
        return "Riccati equations", findings
    if suits_grid(payoffs.game):
        from equipoise.certification.continuous.grid import grid_findings

        return "dynamic programming on a grid", grid_findings(payoffs, seen, allowed, budget)
    from equipoise.certification.continuous.gradient import gradient_findings

    return "gradient ascent, a local search", gradient_findings(payoffs, seen, allowed, budget)
