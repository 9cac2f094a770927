"""One case of a sweep, as a worker runs it."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import cloudpickle

from equipoise.core import verbs
from equipoise.core.concepts import Concept, PotentialOptimum, checked_concept
from equipoise.core.digests import digest
from equipoise.core.errors import Impossible, InputError, NotCertified
from equipoise.core.game import Game
from equipoise.core.kinds import back_end
from equipoise.core.methods import Method
from equipoise.core.records import plain
from equipoise.core.solution import Solution
from equipoise.games.sources import Source, accepted
from equipoise.learning.learner import LearningMethod
from equipoise.learning.result import Learned
from equipoise.learning.verb import learn_game
from equipoise.sweeps.executors import LocalProcesses, one_thread
from equipoise.sweeps.result import SUCCESSES

AnyMethod = Method | Sequence[Method] | LearningMethod | None
Measure = Callable[..., Mapping[str, float]]  # of a solution, or a learned result


@dataclass(frozen=True)
class Study:
    """What all cases of a sweep share."""

    source: Source
    concept: Concept | Callable[..., Concept]
    method: AnyMethod
    tolerance: float | None
    time_limit: float | None
    learn_steps: int | None
    measure: Measure | None
    follow: str | None = None


class Case(NamedTuple):
    parameters: dict[str, Any]
    seed: int


class Row(NamedTuple):
    """A case's figures. Only one that is worth keeping has a fingerprint, that of its problem.

    On a branch, `policy` is the pickle from which the next case starts. It never goes to disk.
    """

    figures: dict[str, Any]
    fingerprint: str | None = None
    resumed: bool = False
    policy: bytes | None = None


def run_case(
    packed_study: bytes, packed_case: bytes, earlier: Row | None, before: Row | None = None
) -> Row:
    """Solve or learn one case, unless an `earlier` row is of the very same problem.

    `before` is the last certified case of its branch.
    """
    row = _row(packed_study, packed_case, earlier, before)
    compiled = sys.modules.get("equipoise.continuous.compiled")
    if row.fingerprint or not (compiled and compiled.forked_from_jax()):
        return row
    with LocalProcesses(1) as unforked:  # JAX cannot run in this worker
        return unforked.submit(_row, packed_study, packed_case, earlier, before).result()


def _row(packed_study: bytes, packed_case: bytes, earlier: Row | None, before: Row | None) -> Row:
    try:
        # These come from the sweep's own process, never from a file.
        study, case = pickle.loads(packed_study), pickle.loads(packed_case)
        game = study.source.build(accepted(study.source.function, case.parameters))
        concept = study.concept
        if callable(concept):
            concept = concept(**accepted(concept, {**case.parameters, "game": game}))
        mark = digest([back_end(game).fingerprint(game), checked_concept(concept), study.measure])
        if before is not None:
            mark = digest([mark, before.fingerprint])
        if earlier is not None and earlier.fingerprint == mark:
            return earlier._replace(resumed=True)
        if before is not None and before.policy is None:
            return Row({"status": "not run", "reason": "its start was not kept"})
        with one_thread():
            start = pickle.loads(before.policy) if before and before.policy else None
            result, status, reason = _result(study, game, concept, case.seed, start)
            figures = {"status": status, **_figures(game, result), "reason": reason}
            if study.measure is not None and status in SUCCESSES:
                figures |= {str(name): float(x) for name, x in study.measure(result).items()}
        leads = study.follow is not None and status == "certified"
        policy = cloudpickle.dumps(cast(Any, result).policy) if leads else None
    except Exception as error:
        return failure(error)
    return Row(plain(figures), None if result.stopped == "interrupted" else mark, False, policy)


def failure(error: BaseException) -> Row:
    if isinstance(error, InputError):
        return Row({"status": "bad input", "reason": str(error)})
    return Row({"status": "failed", "reason": f"{type(error).__name__}: {error}"})


def _result(
    study: Study, game: Game, concept: Concept, seed: int, start: object
) -> tuple[Solution | Learned, str, str | None]:
    options = {name: getattr(study, name) for name in ("method", "tolerance", "time_limit")}
    if study.learn_steps is not None:
        return (
            learn_game(game, concept, steps=study.learn_steps, seed=seed, **options),
            "learned",
            None,
        )
    try:
        return verbs.solve(game, concept, seed=seed, start=start, **options), "certified", None
    except NotCertified as error:
        status = "impossible" if isinstance(error, Impossible) else "not certified"
        return error.solution, status, str(error)


def _figures(game: Game, result: Solution | Learned) -> dict[str, Any]:
    """What is not certified gives only its gap, so that no curve is drawn through it."""
    if isinstance(result, Learned):
        last = result.history[-1]
        worth = "objective" if isinstance(result.concept, PotentialOptimum) else "welfare"
        figures = {"gap": last.gap, "objective": result.objective, "violations": result.violations}
        return figures | {worth: last.value}
    figures = {
        "gap": result.certificate.gap,
        "gain": result.certificate.gain,
        "bound": result.at_hand("bound"),
    }
    if not result.certified:
        return figures
    values = result.start_values
    by_player = {f"value_{name}": own for name, own in zip(game.players, values, strict=True)}
    return figures | {"objective": result.objective, "welfare": values.sum(), **by_player}
