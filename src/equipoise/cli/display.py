"""What the commands print: results on standard output, progress on standard error."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

from equipoise.core.progress import show_progress

if TYPE_CHECKING:
    from equipoise.report.facts import Facts

_SECONDS_BETWEEN_LINES = 2.0


@contextmanager
def progress() -> Iterator[None]:
    """Show progress, and keep standard output clear of whatever a user's code prints."""
    from equipoise.report.facts import printable

    with redirect_stdout(sys.stderr):
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.text import Text

            with (
                Console(file=sys.stderr, force_terminal=True).status("working") as status,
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
    from equipoise.report.text import of_facts

    print(of_facts(facts, sys.stdout))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from equipoise.report.facts import Table
    from equipoise.report.text import of_table

    print(of_table(Table(title, header, list(rows)), sys.stdout))
