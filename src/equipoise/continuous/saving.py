"""Continuous policies and solutions as a record and named arrays. See docs/files.md.

A policy is saved with its constraints as a `Recording`, so it runs, feasibly, without the game.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from typing import Any, NoReturn

import jax
import numpy as np
from scipy import sparse

from equipoise.continuous.certify.certificate import ContinuousCertificate, PlanCertificate
from equipoise.continuous.compiled import Traced, precise, rowwise
from equipoise.continuous.game.clock import Clock
from equipoise.continuous.game.feasible import FeasibleMap
from equipoise.continuous.game.fitted_rules import Piecewise, Ridges
from equipoise.continuous.game.functions import Snapshot
from equipoise.continuous.game.game import ContinuousGame
from equipoise.continuous.game.graphs import Recording, decode_graph, encode_graph
from equipoise.continuous.game.layout import Layout
from equipoise.continuous.game.modes import Modes
from equipoise.continuous.game.packing import Packing
from equipoise.continuous.game.policies import (
    Affine,
    AnyRule,
    Deviation,
    Network,
    Padded,
    Plan,
    Policy,
    Switched,
    Table,
)
from equipoise.continuous.game.programs import OPERATIONS, Instruction, Program
from equipoise.continuous.game.spaces import Box
from equipoise.continuous.game.symmetry import Lookup, Symmetry
from equipoise.continuous.solution import ContinuousSolution
from equipoise.core.arguments import whole_number
from equipoise.core.arrays import Arrays, frozen
from equipoise.core.concepts import Concept, Nash, PotentialOptimum
from equipoise.core.concepts.open_loop import OpenLoopNash
from equipoise.core.errors import InputError
from equipoise.core.records import Record

_RULES: dict[str, type[Affine | Switched | Table | Network | Lookup | Ridges | Piecewise]] = {
    "affine": Affine,
    "switched": Switched,
    "table": Table,
    "network": Network,
    "lookup": Lookup,
    "ridges": Ridges,
    "piecewise": Piecewise,
}
_WORDS = "holds", "player", "kind", "defect", "search", "worst_step", "feasible"  # no floats


def encode_policy(policy: Policy) -> tuple[Record, Arrays]:
    arrays: Arrays = {}
    return _policy_record(policy, arrays), arrays


def encode(solution: ContinuousSolution) -> tuple[Record, Arrays]:
    arrays: Arrays = {}
    closed_loop = solution.at_hand("closed_loop") if solution.plan is None else None
    saved = {
        "concept": solution.concept.name,
        "method": solution.method,
        "stopped": solution.stopped,
        "policy": _policy_record(solution.policy, arrays),
        "certificate": _certificate_record(solution.certificate, arrays),
        "closed_loop": None if closed_loop is None else _certificate_record(closed_loop, arrays),
    }
    for name in ("values", "value_errors", "objective", "objective_error", "bound"):
        saved[name] = _stored(solution.at_hand(name), arrays)
    return saved, arrays


def _stored(value: Any, arrays: Arrays) -> Any:
    """Nested tuples of numbers and arrays, as nested lists of their names in `arrays`."""
    if value is None:
        return None
    if isinstance(value, tuple):
        return [_stored(part, arrays) for part in value]
    if isinstance(value, sparse.csr_array):
        parts = _stored((value.data, value.indices, value.indptr), arrays)
        return {"shape": [int(size) for size in value.shape], "csr": parts}
    arrays[name := f"continuous_{len(arrays)}"] = np.asarray(value)
    return name


def _restored(value: Any, arrays: Arrays) -> Any:
    if value is None:
        return None
    if isinstance(value, list):
        return tuple(_restored(part, arrays) for part in value)
    if isinstance(value, dict):
        data, indices, ends = (np.array(arrays[name]) for name in value["csr"])
        matrix = sparse.csr_array((data, indices, ends), shape=tuple(value["shape"]), dtype=float)
        matrix.check_format(full_check=True)
        return matrix
    array = frozen(np.array(arrays[value], float))
    return array if array.ndim else float(array)


def _sparse(matrix: np.ndarray | None) -> sparse.csr_array | None:
    return None if matrix is None else sparse.csr_array(matrix)


def _rule_record(rule: AnyRule | None, arrays: Arrays) -> Record:
    if isinstance(rule, Padded):
        return {"kind": "padded", "rule": _rule_record(rule.rule, arrays)}
    for kind, form in _RULES.items():
        if isinstance(rule, form):
            return {"kind": kind, **{k: _stored(v, arrays) for k, v in rule._asdict().items()}}
    raise InputError("only a policy that `solve` or `learn` made can be saved, not a function")


def _rule(saved: Record, arrays: Arrays) -> AnyRule:
    if saved["kind"] == "padded":
        return Padded(_rule(saved["rule"], arrays))
    form = _RULES[saved["kind"]]
    parts = {name: _restored(saved[name], arrays) for name in form._fields if name in saved}
    if parts.get("modes") is not None:
        parts["modes"] = Modes(*parts["modes"])
    if "symmetry" in parts:
        parts["symmetry"] = Symmetry(*(np.asarray(own, int) for own in parts["symmetry"]))
    return form(**parts)


def _policy_record(policy: Policy | Plan, arrays: Arrays) -> Record:
    common = {"states": policy.state_size, "layout": _layout_record(policy.layout, arrays)}
    if isinstance(policy, Plan):
        return common | {"plan": _stored(policy.table, arrays)}
    rule, feasible = _rule_record(getattr(policy, "rule", None), arrays), policy.feasible
    packing = feasible.packing
    return common | {
        "clock": policy.clock and list(policy.clock),
        "whole": policy.limits and policy.limits.integer.tolist(),
        "rule": rule,
        "limits": policy.limits and _stored((policy.limits.low, policy.limits.high), arrays),
        "box": _stored((feasible.box.low, feasible.box.high), arrays),
        "span": _stored(feasible.span, arrays),
        "scale": _stored(feasible.scale, arrays),
        "packing": packing and _stored((packing.anchor, *map(_sparse, packing[1:])), arrays),
        "margins": [encode_graph(graph, arrays) for graph in feasible.recording],
    }


def _layout_record(layout: Layout | None, arrays: Arrays) -> Record | None:
    if layout is None:
        return None
    region = layout.region and _stored((layout.region.low, layout.region.high), arrays)
    return layout._asdict() | {"owners": layout.owners.tolist(), "region": region}


def _layout(saved: Record, arrays: Arrays, states: int, actions: int, limits: Box | None) -> Layout:
    """An older file has none, so its actions have no owners and its limits are its region."""
    whole = limits.integer[:states] if limits else False
    if not (own := saved.get("layout")):
        region = limits and Box(limits.low[:states], limits.high[:states], whole)
        return Layout.unnamed({"all": actions}, states, region)
    ends = _restored(own["region"], arrays)
    layout = Layout(
        tuple(map(str, own["players"])),
        np.array(own["owners"], int),
        tuple(name and str(name) for name in own["state_names"]),
        tuple(name and str(name) for name in own["action_names"]),
        ends and Box(ends[0], ends[1], whole),
    )
    sizes = {len(layout.state_names), layout.region.size if layout.region else states}
    if sizes != {states} or len(layout.actions) != actions:
        raise InputError("the names of its policy do not fit that policy")
    return layout


def decode_policy(saved: Record, arrays: Arrays) -> Policy:
    def read(name: str) -> Any:
        return _restored(saved[name], arrays)

    size, box, packing = int(saved["states"]), Box(*read("box")), read("packing")
    # A file keeps no region, and a program of version 1 may be run anywhere.
    rng = np.random.default_rng(0)
    probes = rng.standard_normal((64, size)), rng.standard_normal((64, box.size))
    if packing:
        packing = Packing(packing[0], *(own.toarray() for own in packing[1:] if own is not None))
    margins, span, scale = _margins(saved, arrays), read("span"), read("scale")
    feasible = FeasibleMap(margins, box, span, scale, packing, probes, rowwise(margins))
    ends = read("limits") if saved.get("limits") else None
    limits = ends and Box(ends[0], ends[1], saved.get("whole") or False)
    clock = Clock(*saved["clock"]) if saved.get("clock") else None
    if clock is not None and clock.kind not in ("horizon", "period", "untimed"):
        raise InputError(f"its policy has the unknown clock {clock.kind!r}")
    clock = clock and clock._replace(steps=whole_number("its policy's steps", clock.steps))
    policy = Policy(_rule(saved["rule"], arrays), feasible, size, limits, clock)
    try:
        fits = Snapshot(policy.act, (policy.state_size,)).shape == feasible.span.shape
    except (TypeError, ValueError, IndexError):
        fits = False
    if not fits:
        raise InputError("the parts of its policy do not fit together")
    return policy.laid_out(_layout(saved, arrays, size - bool(clock), box.size, limits))


def _plan(saved: Record, arrays: Arrays) -> Plan:
    table = _restored(saved["plan"], arrays)
    if np.ndim(table) != 2 or not table.size:
        raise InputError("its plan is no table of steps and actions")
    plan = Plan(table, int(saved["states"]))
    return plan.laid_out(_layout(saved, arrays, plan.state_size - 1, table.shape[1], None))


def _margins(saved: Record, arrays: Arrays) -> Recording | Program:
    if "margins" in saved:
        return Recording(*(decode_graph(graph, arrays) for graph in saved["margins"]))
    steps = [Instruction(name, _restored(given, arrays)) for name, given in saved["instructions"]]
    if unknown := {step.operation for step in steps} - set(OPERATIONS):
        raise InputError(f"its policy uses the unknown operation {min(unknown)!r}")
    return Program(tuple(steps), _restored(saved["output"], arrays))


def _certificate_record(certificate: ContinuousCertificate, arrays: Arrays) -> Record:
    deviation = certificate.deviation
    if isinstance(deviation, Plan):
        saved: Record = {"change": _policy_record(deviation, arrays)}
    else:
        saved = {
            "change": _rule_record(deviation.change, arrays),
            "free": _stored(1 * deviation.free, arrays),
            "keep": _stored(deviation.keep, arrays),
        }
    for name in (field.name for field in fields(certificate) if field.name != "deviation"):
        value = getattr(certificate, name)
        saved[name] = value if name in _WORDS else _stored(value, arrays)
    return saved


def _certificate(saved: Record, arrays: Arrays, policy: Any) -> ContinuousCertificate:
    figures = {
        name: value if name in _WORDS else _restored(value, arrays)
        for name, value in saved.items()
        if name not in ("change", "free", "keep")
    }
    if isinstance(policy, Plan):
        return PlanCertificate(deviation=_plan(saved["change"], arrays), **figures)
    free = _restored(saved["free"], arrays) > 0
    keep = _restored(saved["keep"], arrays) if "keep" in saved else 1.0
    return ContinuousCertificate(
        deviation=Deviation(policy, _rule(saved["change"], arrays), free, policy.feasible, keep),
        **figures,
    )


def decode(saved: Record, arrays: Arrays) -> ContinuousSolution:
    """Without the game the certificate is only what the file says; `certify` checks it afresh."""
    planned = saved["concept"] == OpenLoopNash.name
    policy: Any = (_plan if planned else decode_policy)(saved["policy"], arrays)
    nash = saved["closed_loop"] and _certificate(saved["closed_loop"], arrays, policy)
    return ContinuousSolution(
        concept={own.name: own for own in (Nash(), PotentialOptimum(), OpenLoopNash())}[
            saved["concept"]
        ],
        method=str(saved["method"]),
        stopped=saved["stopped"],
        policy=policy,
        certificate=_certificate(saved["certificate"], arrays, policy),
        game=None,
        _saved={"bound": _restored(saved["bound"], arrays), "closed_loop": nash},
        **{
            name: _restored(saved[name], arrays)
            for name in ("values", "value_errors", "objective", "objective_error")
        },
    )


def check_policy_savable(game: ContinuousGame) -> None:
    if not game.is_crowd:
        _ = game.inner.feasible.recording


def policy_in_sheet(game: ContinuousGame, sheet: object) -> NoReturn:
    raise InputError("a table cannot hold a continuous policy; use .eqp or .json")


def policy_in_result(game: ContinuousGame, saved: Any) -> tuple[Policy, Concept]:
    return saved.policy, saved.concept


def fingerprint(game: ContinuousGame) -> object:
    """The limits, the noise, and the traced program of the game's functions."""
    game = game.inner
    noise = game.distribution.draw(np.random.default_rng(0), 1000)
    boxes = [(box.low, box.high) for box in (game.states, game.region, game.action_box)]
    numbers = (game.players, game.discount, game.owners, game.initial), *boxes, (game.noise, noise)
    whole = [game.states.integer] * bool(game.states.integer.any())

    def everything(*point: Traced) -> Traced:
        outcome = game.stage_rewards(*point), game.transition(*point)
        return *outcome, game.constraint_values(*point[:2])

    with precise():
        traced = jax.jit(everything).trace(game.initial, game.action_box.least, noise[0])
        # The text leaves out the large constants, which JAX passes as arguments.
        return [*numbers, *whole, traced.lower().as_text(), *_constants(traced.jaxpr)]


def _constants(program: Any) -> Iterator[np.ndarray]:
    """The arrays in a traced program and in those nested in it."""
    operands = (operand for step in program.eqns for operand in step.invars)
    literals = [operand.val for operand in operands if hasattr(operand, "val")]
    for value in (*getattr(program, "consts", ()), *literals):
        is_key = jax.dtypes.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key)
        yield np.array(jax.random.key_data(value) if is_key else value)
    for inner in jax.tree.leaves([list(step.params.values()) for step in program.eqns]):
        if hasattr(inner, "eqns"):
            yield from _constants(inner)
