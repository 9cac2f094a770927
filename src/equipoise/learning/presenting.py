"""A learning run in words and as a table."""

from __future__ import annotations

from typing import Any

from equipoise.learning.result import Learned
from equipoise.report.facts import Facts, Table, method_lines
from equipoise.report.wording import figure
from equipoise.tables.columns import from_rows
from equipoise.tables.sheet import Columns


def facts(learned: Learned, rows: int) -> Facts:
    lines = [("Steps", f"{learned.steps:,}, of which {learned.violations:,} broke a constraint")]
    if learned.objective is not None:
        lines.append(("Objective", f"{figure(learned.objective)} (an estimate)"))
    history = learned.history[:: -max(1, len(learned.history) // rows)][::-1]
    if history and history[-1].gap is not None:
        lines.append(("Gap", f"at most {history[-1].gap:.3g} (a confidence bound)"))
        lines.append(("Rare events", _rarity_text(learned.certificate)))
    curve = Table(
        "Learning curve",
        ("steps", "value", "gap", "violations"),
        [
            [f"{own.steps:,}", figure(own.value), figure(own.gap, 3), str(own.violations)]
            for own in history
        ],
    )
    headline = f"LEARNED an estimate of a {learned.concept.title}"
    return Facts(headline, not learned.stopped, lines + method_lines(learned), [curve])


def _rarity_text(bound: Any) -> str:
    text = f"one with a chance under {bound.rarity:.2g} a step may have gone unseen; "
    if bound.reward_range is None:
        return text + "the bound does NOT cover it, unless the range of rewards is given"
    return text + "the bound covers it, for rewards from {:g} to {:g}".format(*bound.reward_range)


def columns(learned: Learned) -> Columns:
    return from_rows([record._asdict() for record in learned.history])
