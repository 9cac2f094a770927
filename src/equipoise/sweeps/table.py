"""From the cases' outcomes to one table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from equipoise.core.progress import Stop
from equipoise.sweeps.cases import Case, Outcome
from equipoise.sweeps.result import Sweep

_ALWAYS = "seed", "status", "gap", "gain", "objective", "bound", "welfare"
_NOT_RUN = Outcome({"status": "not run", "reason": "the sweep was stopped"})


def tabulate(cases: Sequence[Case], outcomes: Mapping[int, Outcome], stopped: Stop | None) -> Sweep:
    """The rows in the grid's order, whatever order the cases ended in."""
    figures = [
        {"seed": case.seed, **outcomes.get(number, _NOT_RUN).figures}
        for number, case in enumerate(cases)
    ]
    further = (name for own in figures for name in own if name != "reason")
    names = list(dict.fromkeys([*_ALWAYS, *further, "reason"]))
    # A game may well have a parameter called `gain` or `seed`.
    parameters = tuple(f"set_{name}" if name in names else name for name in cases[0].parameters)
    rows = (
        dict(zip(parameters, case.parameters.values(), strict=True))
        | {name: own.get(name) for name in names}
        for case, own in zip(cases, figures, strict=True)
    )
    return Sweep(parameters=parameters, rows=tuple(rows), stopped=stopped)
