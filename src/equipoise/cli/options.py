"""The arguments and options that several commands share."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from equipoise.core.arguments import positive_number, whole_number
from equipoise.core.concepts import known
from equipoise.core.kinds import KINDS

CONCEPTS_BY_KIND = {
    kind: [name for name, concept in known().items() if kind in concept.kinds] for kind in KINDS
}
CONCEPT_NAMES = " ".join(
    f"For a {kind} game: {', '.join(names)}." for kind, names in CONCEPTS_BY_KIND.items()
)


def option(flag: str, metavar: str | None, about: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=about, show_default=False)


GameSpec = Annotated[
    str,
    typer.Argument(metavar="GAME", help="A built-in's name, a game file, or FILE.py:NAME."),
]
Settings = Annotated[
    list[str] | None, option("--set", "NAME=VALUE", "A parameter of the game; may be repeated.")
]
ConceptName = Annotated[
    str | None, option("--concept", "NAME", f"{CONCEPT_NAMES} The first is the default.")
]
Avoid = Annotated[
    list[str] | None, option("--avoid", "S,S", "Minimise the share of time in these states.")
]
Visit = Annotated[
    list[str] | None, option("--visit", "S,S=0.25", "Bring these states' share near a level.")
]
Balance = Annotated[
    list[str] | None, option("--balance", "S,S:S,S", "Bring two sets' shares near each other.")
]
Maximize = Annotated[
    str | None,
    option(
        "--maximize", "WHAT", "welfare (the sum of the values), least, value:PLAYER or cost:FILE."
    ),
]
Minimize = Annotated[
    str | None,
    option("--minimize", "WHAT", "cost:FILE; or welfare or value:PLAYER, for the worst."),
]
Constraints = Annotated[
    list[str] | None,
    option("--constraint", "LIMIT", "As --limit, for nash, but it binds the deviators too."),
]
Scale = Annotated[str | None, option("--scale", "SIZE", "The scale of logit's shocks (default 1).")]
Limits = Annotated[
    list[str] | None,
    option(
        "--limit",
        "LIMIT",
        "A requirement such as 'S,S<=0.05', 'S>=0.2' or 'cost:FILE<=3'; may be repeated.",
    ),
]
MethodName = Annotated[
    str | None, option("--method", "NAME[:OPTION=VALUE,...]", "A method other than the default.")
]
Effort = Annotated[
    int | None, option("--effort", "N", "Spend more time on a better objective (default 1).")
]
Tolerance = Annotated[
    float | None,
    option("--tolerance", "GAP", "The largest gap that passes: 1e-7 (finite), 1e-4 (continuous)."),
]
TimeLimit = Annotated[
    float | None, option("--time-limit", "SECONDS", "Stop then, with the best candidate so far.")
]
ClosedLoop = Annotated[
    bool, option("--closed-loop", None, "Also check a potential optimum as a Nash equilibrium.")
]
Bound = Annotated[bool, option("--bound", None, "Also prove a limit on a potential's value.")]
Seed = Annotated[int, option("--seed", "N", "One seed gives one answer (default 0).")]
AsJson = Annotated[bool, option("--json", None, "Print one JSON object instead of text.")]
Out = Annotated[
    str | None,
    option(
        "--out", "FILE", "Save the result: .eqp or .json to load again, or a .csv or .xlsx table."
    ),
]
Report = Annotated[
    str | None, option("--report", "FILE.html", "Write one page with tables, plots and animation.")
]
Plot = Annotated[str | None, option("--plot", "FILE.png", "Write the plot: .png, .svg or .pdf.")]
Animate = Annotated[str | None, option("--animate", "FILE.gif", "Write an animation of play.")]


def check_numbers(
    *, tolerance: float | None = None, time_limit: float | None = None, seed: int = 0
) -> None:
    """Refuse numbers out of range before anything is loaded."""
    for flag, value in ("--tolerance", tolerance), ("--time-limit", time_limit):
        if value is not None:
            positive_number(flag, value)
    whole_number("--seed", seed, least=0)
