"""Hand a result over: to its files, to the screen, and as an exit status."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from equipoise.cli import display
from equipoise.core.concepts import PotentialOptimum
from equipoise.core.kinds import back_end
from equipoise.core.progress import Budget

if TYPE_CHECKING:
    from equipoise.core.result import Result
    from equipoise.core.solution import Solution


def complete(solution: Solution, *, closed_loop: bool, bound: bool) -> None:
    """Compute the figures of a potential optimum that were asked for, as far as time allows."""
    if isinstance(solution.concept, PotentialOptimum):
        from equipoise.continuous.certify import DEFAULT_SECONDS

        quick = solution.certificate.kind == "exact"  # Riccati equations need no search
        with Budget.by_default(DEFAULT_SECONDS) as bounded:
            for name, asked in {"closed_loop": closed_loop, "bound": bound}.items():
                if (asked or quick) and not bounded.spent:
                    getattr(solution, name)


def deliver(
    result: Result,
    show: Callable[[], None],
    *,
    out: str | None = None,
    report: str | None = None,
    plot: str | None = None,
    animate: str | None = None,
) -> None:
    """Save, show, then draw. Each step runs even if one before it fails, so no work is lost."""
    from equipoise import files as formats
    from equipoise import report as pictures

    def drawing(write: Callable[[Any, str], None], path: str) -> None:
        with display.progress():
            write(result, path)

    with ExitStack() as later:  # which runs its callbacks last to first
        for write, path in (
            (pictures.animate, animate),
            (pictures.write_report, report),
            (pictures.write_plot, plot),
        ):
            if path is not None:
                later.callback(drawing, write, path)
        later.callback(sys.stdout.flush)
        later.callback(show)
        if out is not None:
            formats.save(result, out)


def show_solution(solution: Solution, as_json: bool, note: str | None = None) -> None:
    """Print a solution; `note` is the proof that its limits cannot be met, if there is one."""
    if as_json:
        display.print_json(solution.summary() | ({"reason": note} if note else {}))
        return
    facts = back_end(solution).facts(solution, 12)
    if note:
        facts.lines.append(("Reason", note))
    display.print_facts(facts)
