"""`equipoise solve`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from equipoise.cli import display, options
from equipoise.cli.deliver import complete, deliver, show_solution
from equipoise.cli.inputs import check_outputs, open_game
from equipoise.cli.parsing import method_of
from equipoise.cli.request import ConceptRequest
from equipoise.core.arguments import whole_number
from equipoise.core.errors import Impossible, NotCertified
from equipoise.core.progress import Budget
from equipoise.files import check_policy_savable, load_policy


def solve(
    spec: options.GameSpec,
    settings: options.Settings = None,
    concept: options.ConceptName = None,
    avoid: options.Avoid = None,
    visit: options.Visit = None,
    balance: options.Balance = None,
    maximize: options.Maximize = None,
    minimize: options.Minimize = None,
    limits: options.Limits = None,
    constraints: options.Constraints = None,
    scale: options.Scale = None,
    start: Annotated[
        str | None,
        options.option("--start", "FILE", "Begin at this saved solution, or policy's table."),
    ] = None,
    count: Annotated[
        int | None,
        options.option("--count", "N", "Find up to N equilibria; files get -1, -2, ... added."),
    ] = None,
    method: options.MethodName = None,
    effort: options.Effort = None,
    tolerance: options.Tolerance = None,
    time_limit: options.TimeLimit = None,
    seed: options.Seed = 0,
    closed_loop: options.ClosedLoop = False,
    bound: options.Bound = False,
    as_json: options.AsJson = False,
    out: options.Out = None,
    report: options.Report = None,
    plot: options.Plot = None,
    animate: options.Animate = None,
) -> None:
    """Find an equilibrium and certify it.

    Ctrl-C ends the search with the best candidate so far; a second Ctrl-C ends it at once.
    """
    request = ConceptRequest(
        concept, avoid, visit, balance, maximize, limits, minimize, constraints, scale
    )
    options.check_numbers(tolerance=tolerance, time_limit=time_limit, seed=seed)
    files = {"out": out, "report": report, "plot": plot, "animate": animate}
    inputs = [spec, *request.inputs, *([start] if start else [])]
    wanted_count = 1 if count is None else whole_number("--count", count)

    def files_of(number: int) -> dict[str, str | None]:
        return {role: _numbered(path, number) if count else path for role, path in files.items()}

    check_outputs(**files_of(1), inputs=inputs)
    note = None
    with display.progress():
        game = open_game(spec, settings)
        wanted = request.for_game(game)
        check_policy_savable(game, out)
        chosen = method_of(method, effort, [game.kind])
        policy = None if start is None else load_policy(start, game)[0]
        from equipoise.core import verbs as solvers

        with Budget(time_limit):
            try:
                solutions = solvers.solve_many(
                    game,
                    wanted,
                    wanted_count,
                    start=policy,
                    method=chosen,
                    tolerance=tolerance,
                    seed=seed,
                    time_limit=time_limit,
                )
            except NotCertified as error:
                solutions = (error.solution,)
                note = str(error) if isinstance(error, Impossible) else None
            complete(solutions[0], closed_loop=closed_loop, bound=bound)
    for number, solution in enumerate(solutions, 1):
        if number > 1:
            check_outputs(**files_of(number), inputs=inputs)
        deliver(solution, partial(show_solution, solution, as_json, note), **files_of(number))
    raise typer.Exit(0 if solutions[0].certified else 1)


def _numbered(path: str | None, number: int) -> str | None:
    return path and f"{path.removesuffix(Path(path).suffix)}-{number}{Path(path).suffix}"
