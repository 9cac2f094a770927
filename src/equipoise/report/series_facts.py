"""Learning runs and sweeps in words."""

from __future__ import annotations

from collections import Counter
from typing import Any

from equipoise.report.facts import Facts, Table, method_lines
from equipoise.report.wording import counted, figure
from equipoise.solutions.sweep import Sweep

_ROWS_PER_CASE = 20  # a sweep's table is its result, so it is cut far later than others


def learning_facts(learned: Any, rows: int) -> Facts:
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


def sweep_facts(sweep: Sweep, rows: int) -> Facts:
    statuses = Counter(row["status"] for row in sweep.rows)
    tally = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    columns = {
        name: column
        for name, column in sweep.columns.items()
        if any(value is not None for value in column) and name not in ("gain", "reason")
    }
    shown = min(len(sweep.rows), rows * _ROWS_PER_CASE)
    cells = [
        [figure(value, 3 if name == "gap" else 6) for value in column[:shown]]
        for name, column in columns.items()
    ]
    title = "Cases" + f" (the first {shown:,})" * (shown < len(sweep.rows))
    lines = [("Stopped", "when interrupted; run the same sweep again to resume")] * bool(
        sweep.stopped
    )
    tables = [Table(title, list(columns), list(zip(*cells, strict=True)))]
    reasons = [
        (
            ", ".join(f"{name}={figure(row[name])}" for name in (*sweep.parameters, "seed")),
            row["reason"],
        )
        for row in sweep.rows
        if row["reason"] and row["status"] != "not run"
    ]
    if reasons:
        part = f" (the first {rows} of {len(reasons):,})" * (len(reasons) > rows)
        tables.append(Table("Cases without a result" + part, ("case", "reason"), reasons[:rows]))
    return Facts(f"{counted(len(sweep.rows), 'case')}: {tally}", sweep.succeeded, lines, tables)
