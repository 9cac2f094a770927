"""Finite games and concepts as JSON data and arrays, and back."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from equipoise import concepts, objectives
from equipoise.games.finite.game import FiniteGame
from equipoise.games.finite.rows import from_rows

Record = Mapping[str, Any]
Arrays = Mapping[str, np.ndarray]

# A file names one of these classes and can name nothing else.
_PLAIN_DATA = {
    name: member
    for module in (concepts, objectives)
    for name, member in vars(module).items()
    if isinstance(member, type)
    and issubclass(member, concepts.Concept | objectives.Objective | objectives.Limit)
}


def encode_game(game: FiniteGame) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    menus = {menu: number for number, menu in enumerate(dict.fromkeys(game.actions))}
    record = {
        "name": game.name,
        "players": game.players,
        "discounts": game.discounts.tolist(),
        "states": game.states,
        "action_sets": list(menus),
        "scene": game.scene,
    }
    arrays = {
        "action_set_of_state": np.array([menus[menu] for menu in game.actions], np.int64),
        "initial": game.initial,
        "rewards": game.reward_table,
        "transition_probabilities": game.transitions.data,
        "transition_states": game.transitions.indices,
        "transition_row_starts": game.transitions.indptr,
    }
    if game.noise_table is not None:
        arrays["reward_noise"] = game.noise_table
    return record, arrays


def decode_game(record: Record, arrays: Arrays) -> FiniteGame:
    menus, chosen = record["action_sets"], arrays["action_set_of_state"]
    parts = (arrays[f"transition_{part}"] for part in ("probabilities", "states", "row_starts"))
    return from_rows(
        arrays["rewards"],
        np.array([list(map(len, menu)) for menu in menus])[chosen],
        noise=arrays.get("reward_noise"),
        transitions=sparse.csr_array(tuple(parts), shape=(len(arrays["rewards"]), len(chosen))),
        discount=record["discounts"],
        initial=arrays["initial"],
        states=record["states"],
        players=record["players"],
        actions=menus[0] if len(menus) == 1 else [menus[number] for number in chosen.tolist()],
        name=record["name"],
        scene=record["scene"],
    )


def encode_concept(value: Any) -> Any:
    """A concept, objective or limit as an object with its class under `type`, and its fields."""
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"type": type(value).__name__} | {
            name: encode_concept(field) for name, field in fields.items()
        }
    return list(map(encode_concept, value)) if isinstance(value, tuple) else value


def decode_concept(value: Any) -> Any:
    if isinstance(value, dict):
        fields = {name: decode_concept(field) for name, field in value.items() if name != "type"}
        return _PLAIN_DATA[value["type"]](**fields)
    return tuple(map(decode_concept, value)) if isinstance(value, list) else value
