"""Solve or learn over a grid of parameters and seeds, on any executor."""

from __future__ import annotations

import queue
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack, suppress
from itertools import islice, product
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import cloudpickle

from equipoise.core import progress
from equipoise.core.arguments import positive_number, whole_number
from equipoise.core.concepts import Concept
from equipoise.core.errors import InputError
from equipoise.core.game import Game
from equipoise.core.storage import PathLike
from equipoise.games.sources import Source, accepted, source_of
from equipoise.sweeps.cases import AnyMethod, Case, Measure, Row, Study, failure, run_case
from equipoise.sweeps.executors import LocalProcesses, check_open, one_thread, sent_once
from equipoise.sweeps.journal import Journal
from equipoise.sweeps.result import Sweep

if TYPE_CHECKING:
    from distributed import Client

MAX_CASES = 100_000
_ALWAYS = "seed", "status", "gap", "gain", "objective", "bound", "welfare"
_NOT_RUN = Row({"status": "not run", "reason": "the sweep was stopped"})


class _Step(NamedTuple):
    """A case, by its place on its branch."""

    branch: range
    place: int = 0
    before: Row | None = None
    resumes: bool = True


def sweep(
    game: Game | Callable[..., Game] | PathLike | Source,
    concept: Concept | Callable[..., Concept],
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    seeds: Iterable[int] = (0,),
    follow: str | None = None,
    method: AnyMethod = None,
    tolerance: float | None = None,
    time_limit: float | None = None,
    learn_steps: int | None = None,
    measure: Measure | None = None,
    executor: Executor | Client | None = None,
    workers: int | None = None,
    store: PathLike | None = None,
) -> Sweep:
    """Solve one case for each combination of the values in `grid` and each seed, in parallel.

    Each finished case goes to disk at once, so a stopped sweep resumes when it is run again. Ctrl-C
    returns the table so far.

    Args:
        game: A game, a built-in's name, a game file, or a function that builds a game. The function
            gets those of the grid's parameters that it names.
        concept: A concept, or such a function for one, which may also name `game`.
        grid: The values of each parameter, by its name. Without it, only the seed varies.
        seeds: Each combination is run once with each.
        follow: The name of a parameter. Along its values, in their order, each case starts from the
            last one that was certified, and so stays on one branch of equilibria where that goes
            on. By default the cases are solved apart.
        method: As for `solve` or `learn`, for each case.
        tolerance: Likewise.
        time_limit: Likewise.
        learn_steps: Learn each case from so many steps of play, instead of solving it.
        measure: A function from a case's result to a dict of further figures for its row.
        executor: Any `concurrent.futures.Executor` or a Dask client; by default local processes.
        workers: How many local processes; by default one for each core.
        store: A folder that keeps the finished cases for good. By default they are kept in the
            user's cache folder until the sweep is complete.

    Returns:
        The table. A case that fails raises nothing: its row says why.

    Raises:
        InputError: The grid and the options do not fit together, or do not fit the functions.

    Examples:
        >>> def stag_hunt(stag):
        ...     return eq.FiniteGame.normal_form([[[stag, 0], [3, 3]], [[stag, 3], [0, 3]]])
        >>> result = eq.sweep(stag_hunt, eq.Nash(), {"stag": [2, 4, 6]}, workers=1)
        >>> result.columns["welfare"]
        [6.0, 8.0, 12.0]
    """
    source = source_of(game)
    if not (isinstance(concept, Concept) or callable(concept)) or isinstance(concept, type):
        raise InputError(f"the concept must be one such as Nash(), or a function, not {concept!r}")
    values, cases = _cases({} if grid is None else grid, seeds)
    source.check(values.keys() - (accepted(concept, values) if callable(concept) else {}).keys())
    if executor is not None and (workers is not None or not hasattr(executor, "submit")):
        raise InputError("give either a concurrent.futures.Executor or a number of workers")
    if follow is not None and follow not in list(values):
        raise InputError(f"follow names {follow!r}, but the sweep's parameters are {list(values)}")
    if follow is not None and learn_steps is not None:
        raise InputError("a sweep that learns cannot follow a branch, since learn takes no start")
    study = Study(
        source,
        concept,
        method,
        None if tolerance is None else positive_number("tolerance", tolerance),
        None if time_limit is None else positive_number("time_limit", time_limit),
        None if learn_steps is None else whole_number("learn_steps", learn_steps),
        measure,
        follow,
    )
    journal = Journal(store, study)
    with ExitStack() as stack:
        budget = stack.enter_context(progress.Budget())
        if executor is None:
            executor = stack.enter_context(LocalProcesses(workers))
        else:
            # Cases in this process's threads restore BLAS's setting in any order; this is last.
            stack.enter_context(one_thread())
        rows = _gather(study, cases, _branches(values, len(cases), follow), executor, journal)
    stopped = budget.stopped if len(rows) < len(cases) else None
    if len(rows) == len(cases) and all(own.fingerprint for own in rows.values()):
        journal.close(cases)
    return _tabulate(cases, rows, stopped)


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


def _branches(values: dict[str, list[Any]], count: int, follow: str | None) -> list[range]:
    """The numbers of the cases that are run one after another."""
    names, sizes = list(values), [len(own) for own in values.values()]
    if follow is None:
        return [range(number, number + 1) for number in range(count)]
    block = count // prod(sizes[: names.index(follow)])
    stride = block // len(values[follow])
    return [range(first, first + block, stride) for first in range(count) if first % block < stride]


def _listed(place: str, given: Any) -> list[Any]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"{place} must be a list of values, not {given!r}")
    listed = list(islice(given, MAX_CASES + 1))
    if not listed:
        raise InputError(f"{place} has no value")
    return [value.item() if getattr(value, "ndim", None) == 0 else value for value in listed]


def _gather(
    study: Study,
    cases: list[Case],
    branches: list[range],
    pool: Executor | Client,
    journal: Journal,
) -> dict[int, Row]:
    """Run the cases, and record each as it ends, until all have or the budget is spent."""
    try:
        # Pickled here, so that lambdas and a notebook's functions reach any executor.
        packed = cloudpickle.dumps(study)
        parcels = [cloudpickle.dumps(case) for case in cases]
    except Exception as error:
        raise InputError(f"the game or concept cannot be sent to a worker: {error}") from error
    ended: queue.SimpleQueue[Future[Row]] = queue.SimpleQueue()
    running: dict[Future[Row], _Step] = {}
    rows: dict[int, Row] = {}
    resumed = 0
    check_open(pool)
    executor, shared = sent_once(pool, packed)

    def submit(step: _Step) -> None:
        number = step.branch[step.place]
        earlier = journal.read(cases[number]) if step.resumes else None
        running[future := _submitted(executor, shared, parcels[number], earlier, step.before)] = (
            step
        )
        future.add_done_callback(ended.put)

    try:
        for branch in branches:
            submit(_Step(branch))
        while not ended.empty() or (len(rows) < len(cases) and not progress.out_of_time()):
            progress.report(
                f"{len(rows):,} of {len(cases):,} cases done"
                + f", {resumed:,} of them in an earlier run" * bool(resumed)
            )
            with suppress(queue.Empty):
                step = running.pop(future := ended.get(timeout=0.2))
                number, row = step.branch[step.place], _row(future)
                if step.before and step.before.resumed and not row.resumed:
                    # Policies are not kept, so a branch that goes further begins again.
                    resumed -= sum(rows.pop(own, _NOT_RUN).resumed for own in step.branch)
                    submit(_Step(step.branch, resumes=False))
                    continue
                if step.place + 1 < len(step.branch) and not progress.out_of_time():
                    before = row if row.figures["status"] == "certified" else step.before
                    submit(step._replace(place=step.place + 1, before=before, resumes=row.resumed))
                if row.fingerprint or not progress.out_of_time():
                    rows[number] = row._replace(policy=None)
                if row.fingerprint and not row.resumed:
                    journal.write(cases[number], row)
                resumed += row.resumed
            if ended.empty():
                check_open(pool)
    finally:
        for future in running:
            future.cancel()
    return rows


def _submitted(executor: Executor, *arguments: Any) -> Future[Row]:
    try:
        return executor.submit(run_case, *arguments)
    except BrokenExecutor as error:
        future: Future[Row] = Future()
        future.set_exception(error)
        return future
    except RuntimeError as error:
        raise InputError(f"the executor takes no more cases: {error}") from error


def _row(future: Future[Row]) -> Row:
    try:
        return future.result()
    except BaseException as error:  # a lost worker, or a case that its executor cancelled
        return failure(error)


def _tabulate(cases: list[Case], rows: dict[int, Row], stopped: progress.Stop | None) -> Sweep:
    """The rows in the grid's order, whatever order the cases ended in."""
    figures = [
        {"seed": case.seed, **rows.get(number, _NOT_RUN).figures}
        for number, case in enumerate(cases)
    ]
    further = (name for own in figures for name in own if name != "reason")
    names = list(dict.fromkeys([*_ALWAYS, *further, "reason"]))
    # A game may well have a parameter called `gain` or `seed`.
    parameters = tuple(f"set_{name}" if name in names else name for name in cases[0].parameters)
    table = (
        dict(zip(parameters, case.parameters.values(), strict=True))
        | {name: own.get(name) for name in names}
        for case, own in zip(cases, figures, strict=True)
    )
    return Sweep(parameters=parameters, rows=tuple(table), stopped=stopped)
