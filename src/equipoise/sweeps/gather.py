"""Hand a sweep's cases to an executor, and collect what comes back."""

from __future__ import annotations

import queue
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from typing import Any

import cloudpickle

from equipoise.core import progress
from equipoise.core.errors import InputError
from equipoise.sweeps.cases import Case, Outcome, Study, failure, run_case
from equipoise.sweeps.executors import check_open, sent_once
from equipoise.sweeps.journal import Journal


def gather(
    study: Study,
    cases: Sequence[Case],
    executor: Executor,
    journal: Journal,
    budget: progress.Budget,
) -> dict[int, Outcome]:
    """Run the cases, and record each as it ends, until all have or the budget is spent."""
    try:
        # Pickled here, so that lambdas and a notebook's functions reach any executor.
        packed = cloudpickle.dumps(study)
        parcels = [cloudpickle.dumps(case) for case in cases]
    except Exception as error:
        raise InputError(f"the game or concept cannot be sent to a worker: {error}") from error
    ended: queue.SimpleQueue[Future[Outcome]] = queue.SimpleQueue()
    numbers: dict[Future[Outcome], int] = {}
    outcomes: dict[int, Outcome] = {}
    resumed = 0

    def record(future: Future[Outcome]) -> None:
        nonlocal resumed
        try:
            outcome = future.result()
        except BaseException as error:  # a lost worker, or a case that its executor cancelled
            outcome = failure(error)
        if outcome.fingerprint or not budget.spent:
            outcomes[numbers[future]] = outcome
        if outcome.fingerprint and not outcome.resumed:
            journal.write(cases[numbers[future]], outcome)
        resumed += outcome.resumed

    check_open(executor)
    shared = sent_once(executor, packed)
    try:
        for number, case in enumerate(cases):
            future = _submitted(executor, shared, parcels[number], journal.read(case))
            numbers[future] = number
            future.add_done_callback(ended.put)
        while not ended.empty() or (len(outcomes) < len(cases) and not budget.spent):
            progress.report(
                f"{len(outcomes):,} of {len(cases):,} cases done"
                + f", {resumed:,} of them in an earlier run" * bool(resumed)
            )
            with suppress(queue.Empty):
                record(ended.get(timeout=0.2))
            if ended.empty():
                check_open(executor)
    finally:
        for future in numbers:
            future.cancel()
    return outcomes


def _submitted(executor: Executor, *arguments: Any) -> Future[Outcome]:
    try:
        return executor.submit(run_case, *arguments)
    except BrokenExecutor as error:
        future: Future[Outcome] = Future()
        future.set_exception(error)
        return future
    except RuntimeError as error:
        raise InputError(f"the executor takes no more cases: {error}") from error
