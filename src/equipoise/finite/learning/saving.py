"""A learned finite policy and its fitted game as JSON data and arrays, and back."""

from __future__ import annotations

from equipoise.core.arrays import Arrays, frozen
from equipoise.core.records import Record
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.policy import JointPolicy, joint_policy
from equipoise.finite.game.tables import blocks, by_step
from equipoise.finite.saving import decode_game, encode_game
from equipoise.learning.result import Learned


def encode_learned(learned: Learned[JointPolicy]) -> tuple[Record, Arrays]:
    assert isinstance(learned.model, FiniteGame)
    model, arrays = encode_game(learned.model)
    # Its shapes need not be the model's, as where one agent picks several things at once.
    arrays["policy"], arrays["policy_shapes"] = learned.policy.rows
    return {"model": model}, arrays


def decode_learned(record: Record, arrays: Arrays) -> tuple[JointPolicy, FiniteGame]:
    policy = blocks(frozen(arrays["policy"]), arrays["policy_shapes"])
    if steps := len(arrays["values"]) if arrays["values"].ndim == 3 else None:
        policy = by_step(policy, steps)
    model = decode_game(record["model"], arrays)
    return joint_policy(policy, model, steps), model
