"""What there is to say about a result, as lines and tables of text for any medium."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from equipoise.core.certificate import Certificate
    from equipoise.core.solution import Solution
    from equipoise.learning.result import Learned

_NUMBER = re.compile(r"(-?[\d.,]+(e[-+]\d+)?|-?inf)?")


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Facts(NamedTuple):
    """The verdict in one line, whether it is `good`, named lines under it, and tables."""

    headline: str
    good: bool
    lines: list[tuple[str, str]]
    tables: list[Table]


def headline(solution: Solution) -> str:
    title = solution.concept.title
    if solution.certified:
        proved = solution.certificate.kind != "estimate"
        return f"CERTIFIED {title}" if proved else f"NO DEVIATION FOUND from this {title}"
    return f"NOT CERTIFIED as a {title}" + " within the limits" * bool(
        getattr(solution, "unmet", ())
    )


def picture_title(solution: Solution) -> str:
    """The verdict first, since a long name is cut."""
    name = getattr(solution.game, "name", None)
    return headline(solution) + f": {name}" * bool(name)


def method_lines(solution: Solution | Learned) -> list[tuple[str, str]]:
    lines = [("Method", solution.method)]
    if solution.stopped:
        cause = "at the time limit" if solution.stopped == "time limit" else "when interrupted"
        lines.append(("Stopped", f"{cause}; this is the best candidate so far"))
    return lines


def gap_text(certificate: Certificate) -> str:
    side = "within" if certificate.gap <= certificate.tolerance else "over"
    if certificate.defect and certificate.kind == "estimate" and side == "within":
        return f"{certificate.gap:.3g} (an estimate, which shows nothing here)"
    kind = {"exact": "exact", "bound": "an upper bound", "estimate": "an estimate"}
    return (
        f"{certificate.gap:.3g} ({kind[certificate.kind]}), "
        f"{side} the tolerance {certificate.tolerance:g}"
    )


def numeric_columns(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[bool]:
    """Which columns to align on the right. The first holds labels, however they look."""
    return [
        place > 0 and all(_NUMBER.fullmatch(row[place]) for row in rows)
        for place in range(len(header))
    ]


def printable(text: str) -> str:
    """Text in which no label can steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
