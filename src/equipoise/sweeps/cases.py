"""One case of a sweep, as a worker runs it."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from equipoise.core.concepts import Concept, PotentialOptimum, checked_concept
from equipoise.core.digests import digest
from equipoise.core.errors import Impossible, InputError, NotCertified
from equipoise.core.kinds import back_end, noun_of
from equipoise.core.records import plain
from equipoise.games.sources import Source, accepted
from equipoise.sweeps.executors import LocalProcesses, one_thread
from equipoise.sweeps.result import SUCCESSES


@dataclass(frozen=True)
class Study:
    """What all cases of a sweep share."""

    source: Source
    concept: Concept | Callable[..., Concept]
    method: object
    tolerance: float | None
    time_limit: float | None
    learn_steps: int | None
    measure: Callable[[Any], Mapping[str, float]] | None


class Case(NamedTuple):
    parameters: dict[str, Any]
    seed: int


class Outcome(NamedTuple):
    """A case's figures. Only one that is worth keeping has a fingerprint, that of its problem."""

    figures: dict[str, Any]
    fingerprint: str | None = None
    resumed: bool = False


def run_case(packed_study: bytes, packed_case: bytes, earlier: Outcome | None) -> Outcome:
    """Solve or learn one case, unless an `earlier` outcome is of the very same problem."""
    outcome = _outcome(packed_study, packed_case, earlier)
    compiled = sys.modules.get("equipoise.continuous.compiled")
    if outcome.fingerprint or not (compiled and compiled.forked_from_jax()):
        return outcome
    with LocalProcesses(1) as unforked:  # JAX cannot run in this worker
        return unforked.submit(_outcome, packed_study, packed_case, earlier).result()


def _outcome(packed_study: bytes, packed_case: bytes, earlier: Outcome | None) -> Outcome:
    try:
        # These come from the sweep's own process, never from a file.
        study, case = pickle.loads(packed_study), pickle.loads(packed_case)
        game = study.source.build(accepted(study.source.function, case.parameters))
        concept = study.concept
        if callable(concept):
            concept = concept(**accepted(concept, {**case.parameters, "game": game}))
        mark = digest([back_end(game).fingerprint(game), checked_concept(concept), study.measure])
        if earlier is not None and earlier.fingerprint == mark:
            return earlier._replace(resumed=True)
        with one_thread():
            result, status, reason = _result(study, game, concept, case.seed)
            figures = {"status": status, **_figures(game, result), "reason": reason}
            if study.measure is not None and status in SUCCESSES:
                figures |= {str(name): float(x) for name, x in study.measure(result).items()}
    except Exception as error:
        return failure(error)
    return Outcome(plain(figures), None if result.stopped == "interrupted" else mark)


def failure(error: BaseException) -> Outcome:
    if isinstance(error, InputError):
        return Outcome({"status": "bad input", "reason": str(error)})
    return Outcome({"status": "failed", "reason": f"{type(error).__name__}: {error}"})


def _result(study: Study, game: Any, concept: Concept, seed: int) -> tuple[Any, str, str | None]:
    options: Any = {"method": study.method, "tolerance": study.tolerance, "seed": seed}
    if study.time_limit is not None:
        options["time_limit"] = study.time_limit
    if study.learn_steps is not None:
        from equipoise.learning.verb import learn_game

        return learn_game(game, concept, steps=study.learn_steps, **options), "learned", None
    from equipoise.core.verbs import solve

    try:
        return solve(game, concept, **options), "certified", None
    except NotCertified as error:
        status = "impossible" if isinstance(error, Impossible) else "not certified"
        return error.solution, status, str(error)


def _figures(game: Any, result: Any) -> dict[str, Any]:
    """What is not certified gives only its gap, so that no curve is drawn through it."""
    if noun_of(result) == "learned":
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
