"""A sweep in words, as a table and in a saved file."""

from __future__ import annotations

from collections import Counter

from equipoise.core.arrays import Arrays
from equipoise.core.records import Record, plain
from equipoise.report.facts import Facts, Table
from equipoise.report.wording import counted, figure
from equipoise.sweeps.result import Sweep
from equipoise.tables.columns import from_rows
from equipoise.tables.sheet import Columns

_ROWS_PER_CASE = 20  # a sweep's table is its result, so it is cut far later than others


def facts(sweep: Sweep, rows: int) -> Facts:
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


def columns(sweep: Sweep) -> Columns:
    return from_rows(sweep.rows)


def encode(sweep: Sweep) -> tuple[Record, Arrays]:
    return plain({"parameters": sweep.parameters, "stopped": sweep.stopped, "rows": sweep.rows}), {}


def decode(record: Record, _arrays: Arrays) -> Sweep:
    parameters, rows = tuple(record["parameters"]), tuple(record["rows"])
    return Sweep(parameters=parameters, rows=rows, stopped=record["stopped"])
