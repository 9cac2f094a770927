"""`equipoise table`."""

from __future__ import annotations

import csv
from typing import Annotated

import typer

from equipoise.cli import display, options
from equipoise.cli.inputs import check_outputs
from equipoise.cli.parsing import values_of
from equipoise.core.errors import InputError
from equipoise.core.kinds import noun_of
from equipoise.core.storage import reading
from equipoise.files import checked_suffix, load, save
from equipoise.tables import TABLE_SUFFIXES


def table(
    path: Annotated[
        str, typer.Argument(metavar="RESULT", help="A saved solution or learned result.")
    ],
    out: Annotated[
        str, options.option("--out", "FILE", "The table, such as a .csv or .xlsx file.")
    ],
    states: Annotated[
        str | None,
        options.option(
            "--states", "FILE.csv", "Continuous states, in the columns x_NAME and perhaps t."
        ),
    ] = None,
    points: Annotated[
        str | None,
        options.option("--points", "N[,N]", "Or so many points along each real state's range."),
    ] = None,
) -> None:
    """Write a saved policy as a table."""
    if checked_suffix(out) not in TABLE_SUFFIXES:
        raise InputError(f"--out {out} must end in one of {', '.join(TABLE_SUFFIXES)}")
    check_outputs(out, inputs=[path, *([states] if states else [])])
    counts = None if points is None else values_of(points)
    given = None if states is None else _columns_in(states)
    with display.progress():
        saved = load(path)
        if not hasattr(saved, "policy"):
            raise InputError(f"{path} holds a {noun_of(saved)}, which has no policy")
        # A learned result's own table is its curve.
        thing = saved.policy if noun_of(saved) == "learned" else saved
        save(thing, out, states=given, points=counts[0] if counts and len(counts) == 1 else counts)


def _columns_in(path: str) -> dict[str, list[str]]:
    with reading(path) as file, open(file, newline="", encoding="utf-8-sig") as text:
        try:
            rows = [row for row in csv.reader(text, skipinitialspace=True) if row]
            return {name.strip(): cells for name, *cells in zip(*rows, strict=True)}
        except (ValueError, csv.Error):
            raise InputError(
                "it must be a CSV file in UTF-8, with a header, and as many cells in each row"
            ) from None
