"""`equipoise solve`."""

from __future__ import annotations

import typer

from equipoise.cli import display, options
from equipoise.cli.deliver import complete, deliver, show_solution
from equipoise.cli.inputs import check_outputs, open_game
from equipoise.cli.parsing import method_of
from equipoise.cli.request import ConceptRequest
from equipoise.core.errors import Impossible, NotCertified
from equipoise.core.progress import Budget
from equipoise.files import check_policy_savable


def solve(
    spec: options.GameSpec,
    settings: options.Settings = None,
    concept: options.ConceptName = None,
    avoid: options.Avoid = None,
    visit: options.Visit = None,
    balance: options.Balance = None,
    maximize: options.Maximize = None,
    limits: options.Limits = None,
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
    request = ConceptRequest(concept, avoid, visit, balance, maximize, limits)
    options.check_numbers(tolerance=tolerance, time_limit=time_limit, seed=seed)
    check_outputs(out, report, plot, animate, inputs=[spec])
    note = None
    with display.progress():
        game = open_game(spec, settings)
        wanted = request.for_game(game)
        check_policy_savable(game, out)
        chosen = method_of(method, effort, [game.kind])
        from equipoise.core import verbs as solvers

        with Budget(time_limit):
            try:
                solution = solvers.solve(
                    game,
                    wanted,
                    method=chosen,
                    tolerance=tolerance,
                    seed=seed,
                    time_limit=time_limit,
                )
            except NotCertified as error:
                solution = error.solution
                note = str(error) if isinstance(error, Impossible) else None
            complete(solution, closed_loop=closed_loop, bound=bound)
    deliver(
        solution,
        lambda: show_solution(solution, as_json, note),
        out=out,
        report=report,
        plot=plot,
        animate=animate,
    )
    raise typer.Exit(0 if solution.certified else 1)
