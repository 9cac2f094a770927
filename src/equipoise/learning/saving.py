"""A learned result as JSON data and arrays, and back."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from equipoise.core.arrays import Arrays, frozen
from equipoise.core.records import Record, decode_concept, encode_concept
from equipoise.finite import saving as records
from equipoise.finite.game.tables import blocks
from equipoise.learning import result

_AS_THEY_ARE = "method", "objective", "steps", "violations", "stopped"


def encode(learned: result.Learned) -> tuple[Record, Arrays]:
    record: dict[str, Any] = {name: getattr(learned, name) for name in _AS_THEY_ARE}
    record["concept"] = encode_concept(learned.concept)
    record["history"] = [point._asdict() for point in learned.history]
    if callable(learned.policy):
        from equipoise.continuous.saving import encode_policy

        record["policy"], arrays = encode_policy(learned.policy)
    else:
        model: Any = learned.model
        record["model"], arrays = records.encode_game(model)
        record["certificate"] = _encode_bound(learned.certificate)
        # Its shapes need not be the model's, as where one agent picks several things at once.
        arrays["policy"] = np.concatenate([own.ravel() for own in learned.policy])
        arrays["policy_shapes"] = np.array([own.shape for own in learned.policy])
    return record, {**arrays, "values": learned.values}


def decode(record: Record, arrays: Arrays) -> result.Learned:
    """A fitted continuous game is code, so it and its certificate do not come back."""
    model = bound = None
    if "model" in record:
        model, bound = (
            records.decode_game(record["model"], arrays),
            _decode_bound(record["certificate"]),
        )
        policy: Any = blocks(frozen(arrays["policy"]), arrays["policy_shapes"])
    else:
        from equipoise.continuous.saving import decode_policy

        policy = decode_policy(record["policy"], dict(arrays))
    return result.Learned(
        policy=policy,
        concept=decode_concept(record["concept"]),
        values=frozen(arrays["values"]),
        history=tuple(result.Record(**point) for point in record["history"]),
        _model=model,
        _verdict=bound,
        **{name: record[name] for name in _AS_THEY_ARE},
    )


def _encode_bound(bound: Any) -> dict[str, Any] | None:
    if bound is None:
        return None
    return {field.name: getattr(bound, field.name) for field in dataclasses.fields(bound)}


def _decode_bound(fields: dict[str, Any] | None) -> Any:
    from equipoise.finite.learning.confidence import ConfidenceBound, Rare

    if fields is None:
        return None
    deviation = fields["deviation"]
    restored: dict[str, Any] = {
        "rare": tuple(
            Rare(state, tuple(actions), tries) for state, actions, tries in fields["rare"]
        ),
        "unseen": tuple(fields["unseen"]),
        "reward_range": tuple(fields.get("reward_range") or ()) or None,
        "deviation": deviation and tuple(frozen(np.array(own)) for own in deviation),
    }
    return ConfidenceBound(**fields | restored)
