"""`equipoise certify`."""

from __future__ import annotations

from typing import Annotated

import typer

from equipoise.cli import display, options
from equipoise.cli.deliver import complete, deliver, show_solution
from equipoise.cli.inputs import check_outputs, open_game
from equipoise.cli.request import ConceptRequest
from equipoise.core.concepts import Concept
from equipoise.core.progress import Budget
from equipoise.core.storage import reading


def certify(
    spec: options.GameSpec,
    path: Annotated[
        str,
        typer.Argument(metavar="SOLUTION", help="A saved result, or a finite policy's table."),
    ],
    settings: options.Settings = None,
    concept: Annotated[
        str | None,
        options.option("--concept", "NAME", f"{options.CONCEPT_NAMES} By default the solution's."),
    ] = None,
    constraints: options.Constraints = None,
    scale: options.Scale = None,
    tolerance: options.Tolerance = None,
    time_limit: options.TimeLimit = None,
    closed_loop: options.ClosedLoop = False,
    bound: options.Bound = False,
    as_json: options.AsJson = False,
    report: options.Report = None,
) -> None:
    """Check a saved or typed policy against a game."""
    request = ConceptRequest(concept, constraints=constraints, scale=scale)
    options.check_numbers(tolerance=tolerance, time_limit=time_limit)
    check_outputs(report=report, inputs=[spec, path, *request.inputs])
    with display.progress():
        with reading(path):
            pass  # a missing file is refused before the game is built
        game = open_game(spec, settings)
        from equipoise.core.verbs import assess
        from equipoise.files import load_policy

        policy, claimed = load_policy(path, game)
        if constraints or scale is not None:
            claimed = request.for_game(game)
        elif not isinstance(claimed, Concept):
            claimed = ConceptRequest(concept or claimed).for_game(game)
        elif concept not in (None, claimed.name):
            claimed = ConceptRequest(concept).for_game(game)
        with Budget(time_limit):
            solution = assess(
                game, policy, claimed, method="given", tolerance=tolerance, time_limit=time_limit
            )
            complete(solution, closed_loop=closed_loop, bound=bound)
    deliver(solution, lambda: show_solution(solution, as_json), report=report)
    raise typer.Exit(0 if solution.certified else 1)
