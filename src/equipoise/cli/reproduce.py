"""`equipoise reproduce`."""

from __future__ import annotations

from typing import Annotated

import typer

from equipoise.cli import display, options
from equipoise.cli.options import option
from equipoise.core.arguments import whole_number
from equipoise.core.errors import InputError, optional
from equipoise.core.storage import as_path, writable_path

_PAPERS = "density", "network-flow"


def reproduce(
    paper: Annotated[str, typer.Argument(metavar="PAPER", help="density or network-flow.")],
    out: Annotated[
        str | None, option("--out", "FOLDER", "Where the files go; by default the current folder.")
    ] = None,
    runs: Annotated[
        int | None, option("--runs", "N", "The paper's are 20 (density) and 500 (network-flow).")
    ] = None,
    steps: Annotated[
        int | None,
        option("--steps", "N", "For the paper's methods: 250,000 (density), 1,500,000 (Exa)."),
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Repeat a paper's experiment beside our default learner.

    It writes PAPER.csv and PAPER.png, and takes some minutes at the paper's size.
    """
    if paper not in _PAPERS:
        raise InputError(f"unknown paper {paper!r}; there are {' and '.join(_PAPERS)}")
    options.check_numbers(seed=seed)
    given = {"runs": (runs, 2), "steps": (steps, 1000)}
    size = {
        name: whole_number(f"--{name}", value, least)
        for name, (value, least) in given.items()
        if value is not None
    }
    folder = as_path(out or ".")
    folder.mkdir(parents=True, exist_ok=True)
    table, figure = (writable_path(folder / f"{paper}.{suffix}") for suffix in ("csv", "png"))
    optional("matplotlib", "plot")
    optional("pettingzoo", "learn")
    with display.progress():
        if paper == "density":
            from equipoise.reproduction.density import reproduce as run
        else:
            from equipoise.reproduction.network_flow import reproduce as run

        results = run(seed=seed, **size)
        results.write(table, figure)
    display.print_table(results.title, *results.as_text())
    print(f"\nWrote {table} and {figure}")
