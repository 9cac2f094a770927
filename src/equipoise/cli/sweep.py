"""`equipoise sweep`."""

from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from equipoise.cli import display, options
from equipoise.cli.deliver import deliver
from equipoise.cli.inputs import check_outputs
from equipoise.cli.options import option
from equipoise.cli.parsing import assignments, method_of, values_of
from equipoise.cli.request import ConceptRequest
from equipoise.core.arguments import whole_number
from equipoise.core.errors import InputError
from equipoise.core.kinds import KINDS, back_end
from equipoise.core.storage import is_stream
from equipoise.games.sources import source_of

if TYPE_CHECKING:
    from equipoise.sweeps.result import Sweep


def sweep(
    spec: options.GameSpec,
    settings: Annotated[
        list[str] | None,
        option(
            "--set",
            "NAME=A,B,C",
            "Values of a parameter of the game, or of a {NAME} in an objective or limit; "
            "FIRST:LAST:COUNT gives evenly spaced ones. May be repeated.",
        ),
    ] = None,
    seeds: Annotated[str, option("--seeds", "A,B,C", "The seeds of each case (default 0).")] = "0",
    concept: options.ConceptName = None,
    avoid: options.Avoid = None,
    visit: options.Visit = None,
    balance: options.Balance = None,
    maximize: options.Maximize = None,
    minimize: options.Minimize = None,
    limits: options.Limits = None,
    constraints: options.Constraints = None,
    scale: options.Scale = None,
    learn: Annotated[
        int | None, option("--learn", "STEPS", "Learn each case from so many steps of play.")
    ] = None,
    follow: Annotated[
        str | None,
        option("--follow", "NAME", "Start each case from the one before it along this parameter."),
    ] = None,
    method: options.MethodName = None,
    effort: options.Effort = None,
    tolerance: options.Tolerance = None,
    time_limit: options.TimeLimit = None,
    workers: Annotated[
        int | None, option("--workers", "N", "Local processes (default: one per core).")
    ] = None,
    scheduler: Annotated[
        str | None, option("--scheduler", "ADDRESS", "Run on this Dask scheduler's workers.")
    ] = None,
    store: Annotated[
        str | None,
        option("--store", "FOLDER", "Keep finished cases here (default with --out: FILE.cases)."),
    ] = None,
    as_json: options.AsJson = False,
    out: options.Out = None,
    report: options.Report = None,
    plot: options.Plot = None,
) -> None:
    """Solve or learn over a grid of parameters and seeds.

    A stopped sweep resumes when it is run again. Exit status 0 means that every case succeeded.
    """
    request = ConceptRequest(
        concept, avoid, visit, balance, maximize, limits, minimize, constraints, scale
    )
    grid = {name: values_of(text) for name, text in assignments("--set", settings).items()}
    options.check_numbers(tolerance=tolerance, time_limit=time_limit)
    if workers is not None and scheduler is not None:
        raise InputError("--workers counts local processes, so it does not go with --scheduler")
    chosen_seeds = [whole_number("--seeds", seed, least=0) for seed in values_of(seeds)]
    check_outputs(out, report, plot, inputs=[spec, *request.inputs])
    learners = [f"{kind}.learning" for kind in KINDS if learn is not None]
    chosen = method_of(method, effort, [*KINDS, *learners])
    with display.progress():
        from equipoise.sweeps import verb as sweeps
        from equipoise.sweeps.executors import dask_client

        source = source_of(spec)
        source.check(grid.keys() - request.placeholders)
        with dask_client(scheduler) if scheduler else nullcontext() as executor:
            result = sweeps.sweep(
                source,
                lambda game, **values: request.filled(values).for_game(game),
                grid,
                seeds=chosen_seeds,
                follow=follow and follow.replace("-", "_"),
                method=chosen,
                tolerance=tolerance,
                time_limit=time_limit,
                learn_steps=learn,
                executor=executor,
                workers=workers,
                store=store or (f"{out}.cases" if out and not is_stream(out) else None),
            )
    if all(row["status"] == "bad input" for row in result.rows):
        raise InputError(result.rows[0]["reason"])
    deliver(result, lambda: _show(result, as_json), out=out, report=report, plot=plot)
    raise typer.Exit(0 if result.succeeded else 1)


def _show(result: Sweep, as_json: bool) -> None:
    if as_json:
        display.print_json(back_end(result).encode(result)[0])
    else:
        display.print_facts(back_end(result).facts(result, 10))
