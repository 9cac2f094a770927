"""A digest of a case's whole problem, so that no result of an edited game is ever resumed."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any

import cloudpickle
import numpy as np

from equipoise.concepts import Concept
from equipoise.formats.saved.records import encode_game
from equipoise.games.finite.game import FiniteGame


def fingerprint(game: Any, concept: Concept, measure: object) -> str:
    digest = hashlib.sha256(repr(concept).encode() + cloudpickle.dumps(measure))
    for part in _finite_parts(game) if isinstance(game, FiniteGame) else _continuous_parts(game):
        digest.update(part.encode() if isinstance(part, str) else np.ascontiguousarray(part).data)
    return digest.hexdigest()


def _finite_parts(game: FiniteGame) -> Iterator[Any]:
    record, arrays = encode_game(game)
    yield ascii(record)
    yield from arrays.values()


def _continuous_parts(game: Any) -> Iterator[Any]:
    """The limits, some draws of the noise, and the traced program of the game's functions."""
    import jax

    from equipoise.compiled import precise

    yield ascii((game.players, game.discount, game.owners.tolist(), game.initial.tolist()))
    for box in game.states, game.region, game.action_box:
        yield np.array([box.low, box.high])
    yield (noise := game.chance.draw(np.random.default_rng(0), 1000))

    def everything(x: Any, u: Any, noise: Any) -> Any:
        limits = game.constraints(x, u) if game.constraints else None
        return game.reward(x, u, noise), game.following(x, u, noise), limits

    with precise():
        # The lowered program spells out every constant, even of nested compiled functions.
        yield jax.jit(everything).lower(game.initial, game.action_range.low, noise[0]).as_text()
