"""A learning run in words, as a table and in a saved file."""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Arrays, frozen
from equipoise.core.concepts import Chosen, Concept, constraints_of
from equipoise.core.kinds import back_end, package
from equipoise.core.records import Record, decode_concept, encode_concept, plain
from equipoise.core.solution import Solution
from equipoise.core.verbs import assess
from equipoise.learning.result import ConfidenceBound, CurvePoint, Learned, Rare, RealPlay, Spending
from equipoise.report.facts import Facts, Table, method_lines
from equipoise.report.wording import figure
from equipoise.tables.columns import from_rows
from equipoise.tables.sheet import Columns

_AS_THEY_ARE = "method", "objective", "steps", "violations", "stopped"


def facts(learned: Learned, rows: int) -> Facts:
    lines = [("Steps", f"{learned.steps:,}, of which {learned.violations:,} broke a constraint")]
    if learned.from_log:
        lines = [("Steps", f"{learned.steps:,}, from a log")]
    elif learned.game_kind == "finite":  # no single step can break a constraint on a sum
        lines = [("Steps", f"{learned.steps:,}")]
    if learned.objective is not None:
        lines.append(("Objective", f"{figure(learned.objective)} (an estimate)"))
    if play := learned.real_play:
        pairs = zip(play.values, play.errors, strict=True)
        earned = ", ".join(f"{figure(value)} +/- {figure(error, 2)}" for value, error in pairs)
        lines.append(("Real play", f"{earned} in {play.episodes:,} episodes"))
    if learned.doubt:
        lines.append(("NOT confirmed", learned.doubt))
    if learned.parameters:
        lines.append(("Parameters", ", ".join(map(figure, learned.parameters))))
    history = learned.history[:: -max(1, len(learned.history) // rows)][::-1]
    if (bound := _bound(learned)) is not None:
        lines.append(("Gap", f"at most {bound.gap:.3g} (a confidence bound){_gap_note(bound)}"))
        for limit, spent in zip(constraints_of(learned.concept), bound.constraints, strict=True):
            side = "at most" if limit.relation == "<=" else "at least"
            text = f"{limit}: estimated at {figure(spent.estimate, 4)} +/- {figure(spent.error, 2)}"
            proof = f"and proved to be {side} {figure(spent.bound, 4)}"
            proof = proof if np.isfinite(spent.bound) else "but NOT proved"
            lines.append(("Constraint", f"{text}, {proof}"))
        for limit in learned.concept.subject_to if isinstance(learned.concept, Chosen) else ():
            lines.append(("Limit", f"{limit}: asked of the fitted game only, and NOT proved"))
        lines.append(("Rare events", _rarity_text(bound)))
        if bound.defect:
            lines.append(("Defect", bound.defect))
    shown = 3 if learned.game_kind == "finite" else 4
    curve = Table(
        "Learning curve",
        ("steps", "value", "gap", "violations")[:shown],
        [
            [f"{own.steps:,}", figure(own.value), figure(own.gap, 3), str(own.violations)][:shown]
            for own in history
        ],
    )
    headline = f"LEARNED an estimate of a {learned.concept.title}"
    tables = [curve, *package(learned.game_kind).policy_tables(learned.policy, rows)]
    if fit := policy_of_log(learned):
        tables = back_end(fit).facts(fit, rows).tables
    good = not (learned.stopped or learned.doubt)
    return Facts(headline, good, lines + method_lines(learned), tables)


def policy_of_log(learned: Learned) -> Solution | None:
    """A log has no learning curve to show, so its policy is shown in the fitted game."""
    model, bound = learned.model if learned.from_log else None, _bound(learned)
    if model is None or bound is None:
        return None
    policy, concept = learned.policy, learned.concept
    return assess(model, policy, concept, method=learned.method, tolerance=bound.tolerance)


def _gap_note(bound: ConfidenceBound) -> str:
    if bound.gap < 1:
        return ""
    if untried := len(bound.untried):
        return f", which proves nothing; joint actions never tried: {untried:,}"
    if bound.rare:
        return f", which proves nothing; joint actions tried too rarely: {len(bound.rare):,}"
    return ", which proves nothing"


def _rarity_text(bound: ConfidenceBound) -> str:
    text = f"one with a chance under {bound.rarity:.2g} a step may have gone unseen; "
    if bound.rarity >= 1:
        text = "after the least tried joint action, even a likely one may have gone unseen; "
    if bound.reward_range is None:
        return text + "the bound does NOT cover it, unless the range of rewards is given"
    return text + "the bound covers it, for rewards from {:g} to {:g}".format(*bound.reward_range)


def columns(learned: Learned) -> Columns:
    """The learning curve; a log has none, so its table is the policy."""
    if learned.from_log:
        kind = package(learned.game_kind)
        return dict(kind.learned_columns(learned.policy, learned.values))
    return from_rows([point._asdict() for point in learned.history])


def encode(learned: Learned) -> tuple[Record, Arrays]:
    record, arrays = package(learned.game_kind).encode_learned(learned)
    record |= {name: getattr(learned, name) for name in _AS_THEY_ARE}
    record["concept"] = encode_concept(learned.concept)
    record["history"] = [point._asdict() for point in learned.history]
    record |= {"real_play": learned.real_play, "from_log": learned.from_log}
    record |= {"doubt": learned.doubt, "parameters": learned.parameters}
    if (bound := _bound(learned)) is not None:
        record["certificate"] = vars(bound) | plain(
            {"gain": bound.gain, "constraints": bound.constraints}
        )
    return record, {**arrays, "values": learned.values}


def decode(record: Record, arrays: Arrays) -> Learned:
    kind = "finite" if "model" in record else "continuous"
    policy, model = package(kind).decode_learned(record, dict(arrays))
    play, concept = record.get("real_play"), decode_concept(record["concept"])
    return Learned(
        game_kind=kind,
        policy=policy,
        concept=concept,
        values=frozen(arrays["values"]),
        history=tuple(CurvePoint(**point) for point in record["history"]),
        real_play=RealPlay(tuple(play[0]), tuple(play[1]), play[2]) if play else None,
        doubt=record.get("doubt"),
        parameters=tuple(record.get("parameters") or ()) or None,
        from_log=bool(record.get("from_log")),
        _model=model,
        _verdict=_decode_bound(record["certificate"], concept) if "certificate" in record else None,
        **{name: record[name] for name in _AS_THEY_ARE},
    )


def _bound(learned: Learned) -> ConfidenceBound | None:
    """Any other certificate is a search, which is not made unasked."""
    return learned._verdict if isinstance(learned._verdict, ConfidenceBound) else None


def _decode_bound(fields: Record, concept: Concept) -> ConfidenceBound:
    nothing = (np.inf if own.relation == "<=" else -np.inf for own in constraints_of(concept))
    spent = zip(fields.get("constraints", ()), nothing, strict=True)
    restored: Record = {
        "rare": tuple(Rare(state, tuple(joint), tries) for state, joint, tries in fields["rare"]),
        "gain": np.inf if fields["gain"] is None else fields["gain"],
        "constraints": tuple(
            Spending(estimate, error, unproved if bound is None else bound)
            for (estimate, error, bound), unproved in spent
        ),
        "unseen": tuple(fields["unseen"]),
        "reward_range": tuple(fields.get("reward_range") or ()) or None,
        "deviation": tuple(frozen(np.array(own)) for own in fields["deviation"]),
    }
    return ConfidenceBound(**fields | restored)
