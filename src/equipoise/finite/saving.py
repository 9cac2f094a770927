"""Finite games and their solutions as JSON data and arrays, and back."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from equipoise.core.arguments import positive_number
from equipoise.core.arrays import Arrays
from equipoise.core.concepts import checked_concept
from equipoise.core.progress import Budget
from equipoise.core.records import Record, decode_concept, encode_concept
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.game.rows import from_rows

if TYPE_CHECKING:
    from equipoise.finite.solution import FiniteSolution

_DUALS = "dual_pieces", "dual_deviations", "dual_prices", "dual_strategies"


def encode_game(game: FiniteGame) -> tuple[Record, Arrays]:
    menus = {menu: number for number, menu in enumerate(dict.fromkeys(game.actions))}
    record: Record = {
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
    if game.horizon:
        record["horizon"] = game.horizon
    if game.terminal is not None:
        arrays["terminal_rewards"] = game.terminal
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
        horizon=record.get("horizon"),
        terminal=arrays.get("terminal_rewards"),
        initial=arrays["initial"],
        states=record["states"],
        players=record["players"],
        actions=menus[0] if len(menus) == 1 else [menus[number] for number in chosen.tolist()],
        name=record["name"],
        scene=record["scene"],
    )


def encode(solution: FiniteSolution) -> tuple[Record, Arrays]:
    game, arrays = encode_game(solution.game)
    record = {
        "concept": encode_concept(solution.concept),
        "tolerance": solution.certificate.tolerance,
        "method": solution.method,
        "bound": solution.bound,
        "stopped": solution.stopped,
        "offers": [list(offer) for offer in solution.looser],
        "game": game,
    }
    arrays |= dict(zip(_DUALS, solution.duals or (), strict=False))
    return record, arrays | {"policy": solution.policy_table}


def decode(record: Record, arrays: Arrays) -> FiniteSolution:
    """A file's word is no certificate, so the values, verdict and bound are computed again."""
    from equipoise.finite.certify.bounds import Duals
    from equipoise.finite.certify.equilibrium import default_time_limit
    from equipoise.finite.judge import FiniteJudge
    from equipoise.finite.solution import Offer

    game = decode_game(record["game"], arrays)
    concept = checked_concept(decode_concept(record["concept"]))
    concept.check(game.kind)
    tolerance = positive_number("tolerance", record["tolerance"])
    judge = FiniteJudge(game, concept, tolerance, Budget(default_time_limit(game)))
    policy = game.published(arrays["policy"].reshape(judge.game.offsets[-1]))
    judge.consider(str(record["method"]), game.policy_table(policy))
    if "dual_pieces" in arrays:
        duals = Duals(*(arrays[name] for name in _DUALS))
        judge.prove(duals, judge.game.uniform_policy())
    elif record["bound"] is not None and judge.has_objective:  # version 1 kept no duals
        from equipoise.finite.solvers.correlated.bounds import bound_again

        bound_again(judge, float(record["bound"]))
    looser = tuple(Offer(*map(float, offer)) for offer in record.get("offers", ()))
    return replace(judge.solution(), stopped=record["stopped"], looser=looser)


def fingerprint(game: FiniteGame) -> object:
    record, arrays = encode_game(game)
    return ascii(record), arrays


def check_policy_savable(game: FiniteGame) -> None:
    """A table of probabilities always is."""
