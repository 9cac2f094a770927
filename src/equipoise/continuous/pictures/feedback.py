"""A linear policy's gains in words."""

from __future__ import annotations

from itertools import islice, product

import numpy as np

from equipoise.continuous.game.policies import AnyPolicy, Policy
from equipoise.report.facts import Table
from equipoise.report.wording import figure

_MOST_STATES = 6  # columns of gains
_ROUNDING = 1e-12  # a term this small beside the action's others, across the region, shows as 0


def policy_tables(policy: AnyPolicy, rows: int) -> list[Table]:
    """One table of about so many rows if the policy is linear, and else none."""
    if not isinstance(policy, Policy) or not (law := policy.feedback) or not policy.layout:
        return []
    layout, (*shape, actions, size) = policy.layout, law.gains.shape
    names = [name or f"x[{k}]" for k, name in enumerate(layout.state_names)] + ["step"]
    whole = policy.limits.integer if policy.limits else np.zeros(size, bool)
    real = np.flatnonzero(~whole[:size])
    reach = np.ones(size + 1)
    if layout.region is not None and np.isfinite(layout.region.width).all():
        reach[1:] = np.maximum(abs(layout.region.low), abs(layout.region.high))
    cells, labels = [], layout.actions
    for place in islice(product(*map(range, [*shape, actions])), rows):
        terms = np.append(law.offset[place], law.gains[place])
        terms *= abs(terms * reach) > _ROUNDING * abs(terms * reach).max()
        mode = [str(first + k) for first, k in zip(law.firsts, place, strict=False)]
        shown = terms[[0, *(1 + real[:_MOST_STATES])]]
        cells.append([*mode, *labels[place[-1]], *map(figure, shown)])
    header = [*(names[k] for k in law.entries), "player", "action", "offset"]
    title = "Linear policy: u = offset + gains @ x"
    box = policy.feasible.box
    if len(policy.feasible.scale) or np.isfinite([box.low, box.high]).any():
        title += ", where that is feasible"
    if len(cells) < law.offset.size or len(real) > _MOST_STATES:
        title += " (in part; policy.gains has all)"
    return [Table(title, header + [names[k] for k in real[:_MOST_STATES]], cells)]
