"""The saved format: what goes into an archive for each kind of thing. See docs/files.md."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from equipoise.errors import InputError
from equipoise.formats import summary
from equipoise.formats.saved.records import (
    Arrays,
    Record,
    decode_concept,
    decode_game,
    encode_concept,
    encode_game,
)
from equipoise.solutions.finite import FiniteSolution
from equipoise.solutions.kinds import kind_of
from equipoise.solutions.sweep import Sweep
from equipoise.storage import (
    Archive,
    PathLike,
    decoding,
    is_json,
    read_archive,
    reading,
    write_archive,
)


def write(thing: Any, path: PathLike) -> None:
    kind = kind_of(thing)
    head = {}
    if is_json(path) and kind.endswith("solution"):
        head = summary.summary(thing)
        head["certificate_kind"] = head.pop("kind")
        if isinstance(thing, FiniteSolution):
            head["policy"] = summary.policy_by_label(thing)
    write_archive(path, Archive(kind, *_codec(kind)[0](thing)), head)


def read(path: PathLike) -> Any:
    kind, record, arrays = read_archive(path)
    with reading(path), decoding(f"a saved {kind}"):
        return _codec(kind)[1](record, arrays)


def _codec(kind: str) -> tuple[Callable[[Any], tuple[Record, Arrays]], Callable[..., Any]]:
    """The encoder and decoder of one kind; those that need JAX load only now."""
    match kind:
        case "finite game":
            return encode_game, decode_game
        case "finite solution":
            return _encode_finite, _decode_finite
        case "continuous solution":
            from equipoise.formats.saved import continuous

            return continuous.encode_solution, continuous.decode_solution
        case "learned":
            from equipoise.formats.saved import learned

            return learned.encode, learned.decode
        case "sweep":
            return _encode_sweep, _decode_sweep
    raise InputError(f"it holds a {kind}, which `load` does not open")


def _encode_finite(solution: FiniteSolution) -> tuple[Record, Arrays]:
    game, arrays = encode_game(solution.game)
    record = {
        "concept": encode_concept(solution.concept),
        "tolerance": solution.certificate.tolerance,
        "method": solution.method,
        "bound": solution.bound,
        "stopped": solution.stopped,
        "game": game,
    }
    duals = {} if solution.duals is None else solution.duals._asdict()
    arrays |= {f"dual_{name}": part for name, part in duals.items()}
    return record, arrays | {"policy": solution.policy_table}


def _decode_finite(record: Record, arrays: Arrays) -> FiniteSolution:
    """A file's word is no certificate, so the values, verdict and bound are computed again."""
    from equipoise.arguments import positive_number
    from equipoise.certification.finite_bounds import Duals
    from equipoise.concepts import checked_concept
    from equipoise.solutions.finite_assessment import assess
    from equipoise.solvers.finite import with_bound

    game = decode_game(record["game"], arrays)
    parts = [arrays[f"dual_{name}"] for name in Duals._fields if "dual_pieces" in arrays]
    solution = assess(
        game,
        game.policy_table(game.by_state(arrays["policy"].reshape(len(game.reward_table)))),
        checked_concept(decode_concept(record["concept"])),
        tolerance=positive_number("tolerance", record["tolerance"]),
        method=str(record["method"]),
        duals=Duals(*parts) if parts else None,
        stopped=record["stopped"],
    )
    if parts or record["bound"] is None or solution.objective is None:
        return solution
    return with_bound(solution, float(record["bound"]))


def _encode_sweep(sweep: Sweep) -> tuple[Record, Arrays]:
    return summary.sweep_summary(sweep), {}


def _decode_sweep(record: Record, _arrays: Arrays) -> Sweep:
    return Sweep(
        parameters=tuple(record["parameters"]),
        rows=tuple(record["rows"]),
        stopped=record["stopped"],
    )
