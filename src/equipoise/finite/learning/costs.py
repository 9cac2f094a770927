"""Costs that play reports, which a concept names as `Cost("name")`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from equipoise.core.concepts import Chosen, Concept
from equipoise.core.objectives import Cost, Limit, Weighted
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.learning.tally import Tally


def observed_names(concept: Concept | None) -> tuple[str, ...]:
    found: dict[str, Cost] = {}
    _replaced(concept, lambda name: found.setdefault(name, Cost(name)))
    return tuple(found)


def with_estimates(concept: Concept, tally: Tally, model: FiniteGame) -> Concept:
    """The concept for `model`, with each observed cost's means. An untried row has the highest."""
    if (seen := tally.costs) is None:
        return concept
    means = np.where(seen.low == seen.high, seen.low, seen.mean)
    means[seen.tries == 0] = seen.high.max(axis=0)
    columns = dict(zip(tally.cost_names, means[tally.played_rows().ravel()].T, strict=True))
    estimated: Concept = _replaced(concept, lambda name: Cost(model.by_state(columns[name]), name))
    return estimated


def _replaced(part: Any, by_name: Callable[[str], Cost]) -> Any:
    match part:
        case Cost(costs=str(name)):
            return by_name(name)
        case tuple():
            return tuple(_replaced(own, by_name) for own in part)
        case Chosen() | Limit() | Weighted():
            names = (field.name for field in fields(part))
            return replace(part, **{own: _replaced(getattr(part, own), by_name) for own in names})
    return part
