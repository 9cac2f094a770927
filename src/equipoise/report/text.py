"""Results as text, for the command line and for `print`."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from equipoise.core.kinds import back_end
from equipoise.report.facts import Facts, Table, gap_text, numeric_columns, printable
from equipoise.report.wording import figure

if TYPE_CHECKING:
    from equipoise.core.certificate import Certificate
    from equipoise.core.result import Result

_ROWS, _UNLIMITED_WIDTH = 8, 10_000


def of_result(result: Result) -> str:
    return of_facts(back_end(result).facts(result, _ROWS))


def of_certificate(certificate: Certificate) -> str:
    """The verdict in one line."""
    verdict = "NO DEVIATION FOUND" if certificate.kind == "estimate" else "CERTIFIED"
    gain = f"a gain of {figure(certificate.gain, 3)}"
    if (confidence := getattr(certificate, "confidence", None)) is not None:
        gain += f" at most, with {100 * confidence:g}% confidence"
    text = f"{verdict if certificate else 'NOT CERTIFIED'}: {gain}; gap {gap_text(certificate)}"
    return printable(text + f"; {certificate.defect}" * bool(certificate.defect))


def of_facts(facts: Facts, terminal: Any = None) -> str:
    """`terminal` is a stream whose width and colours to use; without one, no line is broken."""
    tone = "bold green" if facts.good else "bold red"
    parts = [_rendered(printable(facts.headline), terminal, tone)]
    if facts.lines:
        grid = Grid.grid(padding=(0, 2))
        grid.add_column(style="dim", no_wrap=True)
        grid.add_column(overflow="fold")
        for name, text in facts.lines:
            grid.add_row(name, printable(text))
        parts.append(_rendered(grid, terminal))
    return "\n".join(parts + [of_table(table, terminal) for table in facts.tables])


def of_table(table: Table, terminal: Any = None) -> str:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, numeric in zip(table.header, numeric_columns(table.header, table.rows), strict=True):
        grid.add_column(printable(name), justify="right" if numeric else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(printable, row))
    return f"\n{_rendered(printable(table.title), terminal, 'bold')}\n{_rendered(grid, terminal)}"


def _rendered(content: Any, terminal: Any, style: str | None = None) -> str:
    """Through Rich, with labels as they are, and without the spaces that pad each line."""
    coloured = terminal is not None and terminal.isatty()
    # Rich flushes its file as it renders, and on a closed pipe would exit; it gets a buffer.
    # With no stream it draws in ASCII, which prints anywhere.
    encoding = "ascii" if terminal is None else getattr(terminal, "encoding", None) or "utf-8"
    screen = Console(
        file=io.TextIOWrapper(io.BytesIO(), encoding),
        width=None if coloured else _UNLIMITED_WIDTH,
        force_terminal=coloured,
        force_jupyter=False,
        markup=False,
        emoji=False,
        highlight=False,
    )
    with screen.capture() as captured:
        screen.print(content, style=style)
    return "\n".join(map(str.rstrip, captured.get().splitlines()))
