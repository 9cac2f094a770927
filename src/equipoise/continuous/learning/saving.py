"""A learned continuous policy in a file. The fitted game is code, so it does not come back."""

from __future__ import annotations

from equipoise.continuous.game.policies import Policy
from equipoise.continuous.saving import decode_policy, encode_policy
from equipoise.core.arrays import Arrays
from equipoise.core.records import Record
from equipoise.learning.result import Learned


def encode_learned(learned: Learned[Policy]) -> tuple[Record, Arrays]:
    policy, arrays = encode_policy(learned.policy)
    return {"policy": policy}, arrays


def decode_learned(record: Record, arrays: Arrays) -> tuple[Policy, None]:
    return decode_policy(record["policy"], arrays), None
