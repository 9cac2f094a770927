"""Solve or learn over a grid of parameters and seeds, on any executor."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack
from itertools import islice, product
from math import prod
from typing import Any

from equipoise.core import progress
from equipoise.core.arguments import positive_number, whole_number
from equipoise.core.concepts import Concept
from equipoise.core.errors import InputError
from equipoise.core.storage import PathLike
from equipoise.games.sources import accepted, source_of
from equipoise.sweeps.cases import Case, Study
from equipoise.sweeps.executors import LocalProcesses, one_thread
from equipoise.sweeps.gather import gather
from equipoise.sweeps.journal import Journal
from equipoise.sweeps.result import Sweep
from equipoise.sweeps.table import tabulate

MAX_CASES = 100_000


def sweep(
    game: Any,
    concept: Concept | Callable[..., Concept],
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    seeds: Iterable[int] = (0,),
    method: object = None,
    tolerance: float | None = None,
    time_limit: float | None = None,
    learn_steps: int | None = None,
    measure: Callable[[Any], Mapping[str, float]] | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    store: PathLike | None = None,
) -> Sweep:
    """Solve one case for each combination of the values in `grid` and each seed.

    A case that fails is a row that says why. Each finished case goes to disk at once, so a
    stopped sweep resumes when it is run again; Ctrl-C returns the table so far.

    Parameters
    ----------
    game, concept
        Each may be a function, which is given those of the grid's parameters that it names; a
        concept's function may also name `game`. `game` may be a built-in's name or a file too.
    method, tolerance, time_limit
        As for `solve` or `learn`, for each case.
    learn_steps
        Learn each case from so many steps of play, instead of solving it.
    measure
        A function from a case's result to further figures for its row.
    executor
        Any `concurrent.futures.Executor`; by default `workers` local processes, one per core.
    store
        A folder that keeps the finished cases for good. By default they are kept in the user's
        cache folder until the sweep is complete.
    """
    source = source_of(game)
    if not (isinstance(concept, Concept) or callable(concept)) or isinstance(concept, type):
        raise InputError(f"the concept must be one such as Nash(), or a function, not {concept!r}")
    values, cases = _cases({} if grid is None else grid, seeds)
    source.check(values.keys() - (accepted(concept, values) if callable(concept) else {}).keys())
    if executor is not None and (workers is not None or not hasattr(executor, "submit")):
        raise InputError("give either a concurrent.futures.Executor or a number of workers")
    study = Study(
        source,
        concept,
        method,
        None if tolerance is None else positive_number("tolerance", tolerance),
        None if time_limit is None else positive_number("time_limit", time_limit),
        None if learn_steps is None else whole_number("learn_steps", learn_steps),
        measure,
    )
    journal = Journal(store, study)
    with ExitStack() as stack:
        budget = stack.enter_context(progress.Budget())
        if executor is None:
            executor = stack.enter_context(LocalProcesses(workers))
        else:
            # Cases in this process's threads restore BLAS's setting in any order; this is last.
            stack.enter_context(one_thread())
        outcomes = gather(study, cases, executor, journal, budget)
    stopped = budget.stopped if len(outcomes) < len(cases) else None
    if len(outcomes) == len(cases) and all(own.fingerprint for own in outcomes.values()):
        journal.close(cases)
    return tabulate(cases, outcomes, stopped)


def _cases(
    grid: Mapping[str, Iterable[Any]], seeds: Iterable[int]
) -> tuple[dict[str, list[Any]], list[Case]]:
    if not isinstance(grid, Mapping) or not all(isinstance(name, str) for name in grid):
        raise InputError(f"grid must map parameters' names to lists of values, not {grid!r}")
    values = {name: _listed(f"grid[{name!r}]", given) for name, given in grid.items()}
    seeds = [whole_number("a seed", seed, least=0) for seed in _listed("seeds", seeds)]
    if (count := len(seeds) * prod(map(len, values.values()))) > MAX_CASES:
        raise InputError(f"the sweep has {count:,} cases; the limit is {MAX_CASES:,}")
    return values, [
        Case(dict(zip(values, chosen, strict=True)), seed)
        for *chosen, seed in product(*values.values(), seeds)
    ]


def _listed(place: str, given: Any) -> list[Any]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"{place} must be a list of values, not {given!r}")
    listed = list(islice(given, MAX_CASES + 1))
    if not listed:
        raise InputError(f"{place} has no value")
    return [value.item() if getattr(value, "ndim", None) == 0 else value for value in listed]
