"""A learned finite policy and its fitted game as JSON data and arrays, and back."""

from __future__ import annotations

from itertools import chain

import numpy as np

from equipoise.core.arrays import Arrays, frozen
from equipoise.core.records import Record
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.tables import ByState, blocks, by_step
from equipoise.finite.saving import decode_game, encode_game
from equipoise.learning.result import Learned


def encode_learned(learned: Learned[ByState]) -> tuple[Record, Arrays]:
    assert isinstance(learned.model, FiniteGame)
    model, arrays = encode_game(learned.model)
    # Its shapes need not be the model's, as where one agent picks several things at once.
    states = [*chain(*learned.policy)] if learned.values.ndim == 3 else learned.policy
    arrays["policy"] = np.concatenate([own.ravel() for own in states])
    arrays["policy_shapes"] = np.array([own.shape for own in states])
    return {"model": model}, arrays


def decode_learned(record: Record, arrays: Arrays) -> tuple[ByState, FiniteGame]:
    policy = blocks(frozen(arrays["policy"]), arrays["policy_shapes"])
    if arrays["values"].ndim == 3:
        policy = by_step(policy, len(arrays["values"]))
    return policy, decode_game(record["model"], arrays)
