"""What the commands print: results on standard output, progress on standard error."""

from __future__ import annotations

import io
import json
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

from equipoise.core.progress import show_progress

if TYPE_CHECKING:
    from rich.console import Console

    from equipoise.report.facts import Facts

_SECONDS_BETWEEN_LINES = 2.0
_UNLIMITED_WIDTH = 10_000


def console(*, stderr: bool = False) -> Console:
    """A console that prints labels as they are, and breaks no line that goes to a file or pipe."""
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _UNLIMITED_WIDTH
    return Console(
        file=stream,
        width=width,
        force_terminal=stream.isatty(),
        markup=False,
        emoji=False,
        highlight=False,
    )


@contextmanager
def progress() -> Iterator[None]:
    """Show progress, and keep standard output clear of whatever a user's code prints."""
    with redirect_stdout(sys.stderr):
        if sys.stderr.isatty():
            from rich.text import Text

            with (
                console(stderr=True).status("working") as status,
                show_progress(lambda line: status.update(Text(printable(line)))),
            ):
                yield
            return
        due, last = time.monotonic() + _SECONDS_BETWEEN_LINES / 2, ""

        def log(line: str) -> None:
            nonlocal due, last
            if time.monotonic() >= due and line != last:
                print(printable(line), file=sys.stderr, flush=True)
                due, last = time.monotonic() + _SECONDS_BETWEEN_LINES, line

        with show_progress(log):
            yield


def print_json(data: Mapping[str, Any]) -> None:
    from equipoise.core.records import plain

    print(json.dumps(plain(data), allow_nan=False, default=str))


def print_facts(facts: Facts) -> None:
    from rich.table import Table

    _print(printable(facts.headline), "bold green" if facts.good else "bold red")
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, text in facts.lines:
        grid.add_row(name, printable(text))
    if facts.lines:
        _print(grid)
    for table in facts.tables:
        print_table(table.title, table.header, table.rows)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.table import Table

    from equipoise.report.facts import numeric_columns

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, numeric in zip(header, numeric_columns(header, rows), strict=True):
        table.add_column(printable(name), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    _print("\n" + printable(title), "bold")
    _print(table)


def printable(text: str) -> str:
    """Text in which no label can steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _print(content: Any, style: str | None = None) -> None:
    """Through Rich, but without the spaces with which it pads each line."""
    # Rich flushes its file as it renders, and on a closed pipe would exit; it gets a buffer.
    screen = console()
    screen.file = io.TextIOWrapper(io.BytesIO(), screen.encoding)
    with screen.capture() as captured:
        screen.print(content, style=style)
    print(*map(str.rstrip, captured.get().splitlines()), sep="\n")
