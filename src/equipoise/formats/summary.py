"""A result's main figures as plain data: for `--json`, saved JSON, workbooks and sweeps."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from equipoise.solutions.finite import FiniteSolution
from equipoise.solutions.sweep import Sweep


def verdict(solution: Any) -> dict[str, Any]:
    """The figures that are single numbers or words."""
    certificate = solution.certificate
    fields = {
        "certified": solution.certified,
        "concept": solution.concept.name,
        "gap": certificate.gap,
        "gain": certificate.gain,
        "tolerance": certificate.tolerance,
        "kind": certificate.kind,
        "defect": certificate.defect,
        "objective": solution.objective,
        "bound": solution.at_hand("bound"),
        "method": solution.method,
        "stopped": solution.stopped,
    }
    if isinstance(solution, FiniteSolution):
        game = solution.game
        fields |= {
            "optimal": solution.optimal,
            "unmet": "; ".join(solution.unmet) or None,
            "player": game.players[certificate.player],
            "state": game.states[certificate.state],
            "can_end": game.can_end,
        }
    else:
        fields |= continuous_findings(certificate) | {"objective_error": solution.objective_error}
    return plain(fields)


def continuous_findings(certificate: Any) -> dict[str, Any]:
    names = "gap", "gain", "worst_gain", "violation", "player", "kind", "covers"
    return {name: getattr(certificate, name) for name in names}


def _closed_loop(solution: Any) -> dict[str, Any] | None:
    """Whether a potential optimum is also a Nash equilibrium."""
    certificate = solution.at_hand("closed_loop")
    if solution.concept.name != "potential" or certificate is None:
        return None
    return {"certified": certificate.holds, **continuous_findings(certificate)}


def summary(solution: Any) -> dict[str, Any]:
    """The verdict, with the values and, for a finite game, the visitation by state label."""
    fields = verdict(solution)
    if not isinstance(solution, FiniteSolution):
        return fields | plain(
            {
                "values": solution.values,
                "value_errors": solution.value_errors,
                "worst_state": solution.certificate.worst_state,
                "closed_loop": _closed_loop(solution),
            }
        )
    game, shares = solution.game, solution.visitation
    return fields | {
        "players": list(game.players),
        "values": dict(zip(game.states, plain(solution.values), strict=True)),
        "visitation": None
        if shares is None
        else dict(zip(game.states, plain(shares), strict=True)),
    }


def policy_by_label(solution: FiniteSolution) -> dict[str, list[dict[str, Any]]]:
    """For each state, the joint actions that have a chance."""
    game, chances = solution.game, iter(solution.policy_table.tolist())
    return {
        state: [
            {"actions": list(joint), "probability": chance}
            for joint, chance in zip(product(*menu), chances, strict=False)
            if chance
        ]
        for state, menu in zip(game.states, game.actions, strict=True)
    }


def sweep_summary(sweep: Sweep) -> dict[str, Any]:
    return plain({"parameters": sweep.parameters, "stopped": sweep.stopped, "rows": sweep.rows})


def plain(value: Any) -> Any:
    """The same data in strict JSON's terms: lists for arrays, and None for NaN and infinity."""
    if isinstance(value, np.ndarray | np.generic):
        finite = value.dtype.kind != "f" or np.isfinite(value).all()
        return value.tolist() if finite else plain(value.tolist())
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
