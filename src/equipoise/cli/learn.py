"""`equipoise learn`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

import equipoise as eq
from equipoise.cli import display, options
from equipoise.cli.deliver import deliver
from equipoise.cli.inputs import check_outputs, open_game
from equipoise.cli.options import option
from equipoise.cli.parsing import method_of, values_of
from equipoise.cli.request import ConceptRequest
from equipoise.core.arguments import discount_factor, whole_number
from equipoise.core.kinds import back_end
from equipoise.files import check_policy_savable
from equipoise.tables import TABLE_SUFFIXES

if TYPE_CHECKING:
    from equipoise.core.game import Game
    from equipoise.core.records import Record
    from equipoise.finite.certify.certificate import FiniteCertificate
    from equipoise.learning.log import Log
    from equipoise.learning.result import ConfidenceBound, Rare

_USUAL_STEPS, _EXA_EPISODES = {"finite": 25_000, "continuous": 1000}, 30_000
_NAMED = 5  # cases in one line of text


def learn(
    spec: options.GameSpec,
    settings: options.Settings = None,
    steps: Annotated[
        int | None,
        option(
            "--steps", "N", "By default 25,000 (finite), 1,000 (continuous), or a method's paper's."
        ),
    ] = None,
    discount: Annotated[
        float | None, option("--discount", "D", "Learn from a log, at this discount.")
    ] = None,
    concept: options.ConceptName = None,
    avoid: options.Avoid = None,
    visit: options.Visit = None,
    balance: options.Balance = None,
    maximize: options.Maximize = None,
    minimize: options.Minimize = None,
    limits: options.Limits = None,
    constraints: options.Constraints = None,
    method: options.MethodName = None,
    tolerance: Annotated[
        float | None, option("--tolerance", "GAP", "Exit with 1 unless the gap is within this.")
    ] = None,
    time_limit: options.TimeLimit = None,
    reward_range: Annotated[
        str | None,
        option("--reward-range", "LOW,HIGH", "Let a finite bound cover rare events."),
    ] = None,
    cost_range: Annotated[
        str | None,
        option("--cost-range", "LOW,HIGH", "What one step may cost; a budget's proof needs it."),
    ] = None,
    seed: options.Seed = 0,
    checkpoint: Annotated[
        str | None, option("--checkpoint", "FILE", "Keep the run here, and resume it if it exists.")
    ] = None,
    as_json: options.AsJson = False,
    out: options.Out = None,
    report: options.Report = None,
    plot: options.Plot = None,
) -> None:
    """Learn an equilibrium by playing a game as a black box, or from a log.

    A log is a table with a row per step and the columns state, a_PLAYER, u_PLAYER and to_state.
    In an objective, limit or constraint, cost:NAME stands for its column NAME.

    The methods are dbcpi, density-limit and reward-penalty (finite), and exa (continuous). Ctrl-C
    ends the run with what it has learned, and with the exit status 1.
    """
    options.check_numbers(tolerance=tolerance, time_limit=time_limit, seed=seed)
    if steps is not None:
        whole_number("--steps", steps)
    chosen = method_of(method, None, ["finite", "finite.learning", "continuous.learning"])
    if isinstance(chosen, eq.Exa):
        concept = concept or "potential"
    request = ConceptRequest(
        concept, avoid, visit, balance, maximize, limits, minimize, constraints
    )
    check_outputs(out, report, plot, checkpoint=checkpoint, inputs=[spec, *request.inputs])
    failure = None
    with display.progress():
        from equipoise.learning.verb import checked_range, learn_game

        known = reward_range and checked_range("--reward-range", values_of(reward_range))
        terms: dict[str, Any] = {"method": chosen, "seed": seed, "reward_range": known}
        terms["cost_range"] = cost_range and checked_range("--cost-range", values_of(cost_range))
        terms |= {"tolerance": tolerance, "time_limit": time_limit, "checkpoint": checkpoint}
        unfit = {"--set": settings, "--steps": steps, "--checkpoint": checkpoint}
        log, game = _opened_log(spec, discount, unfit) or (None, open_game(spec, settings))
        wanted = request.for_game(game)
        check_policy_savable(game, out)
        try:
            if log is not None and discount is not None:
                learned = eq.learn(log, discount=discount, concept=wanted, **terms)
            else:
                steps = steps or _papers_steps(chosen) or _USUAL_STEPS[game.kind]
                learned = learn_game(game, wanted, steps=steps, **terms)
        except eq.EnvironmentFailed as error:
            if error.result is None:
                raise
            learned, failure = error.result, error
        # A continuous certificate is a search, so it is made only where it decides.
        wanted_verdict = game.kind == "finite" or (tolerance and not learned.stopped)
        certificate = learned.certificate if wanted_verdict else None
    show = partial(_show, learned, certificate, game, as_json)
    deliver(learned, show, out=out, report=report, plot=plot)
    if failure:
        raise failure
    raise typer.Exit(1 if learned.stopped or (tolerance and not certificate) else 0)


def _opened_log(
    spec: str, discount: float | None, unfit: Mapping[str, object]
) -> tuple[Log, Game] | None:
    """The log at `spec` and the game that it suggests; None if `spec` stands for a game."""
    if not spec.lower().endswith(TABLE_SUFFIXES):
        if discount is not None:
            raise eq.InputError(f"--discount goes with a log, which is a table; {spec} is none")
        return None
    from equipoise.finite.learning.offline import game_in_log
    from equipoise.finite.tables.log_table import holds_a_log, read_log

    if discount is None and not holds_a_log(spec):
        return None
    log = read_log(spec)
    if discount is None:
        raise eq.InputError(f"{spec} has no row of discounts, so it is a log and needs --discount")
    if given := [flag for flag, value in unfit.items() if value]:
        raise eq.InputError(f"{given[0]} goes with a game to play; a log is used as it is")
    return log, game_in_log(log, discount_factor("--discount", discount))


def _papers_steps(method: object) -> int | None:
    if isinstance(method, eq.Exa):
        return _EXA_EPISODES * method.episode_steps
    rounds = getattr(method, "rounds", method)
    return rounds.iterations * rounds.td_steps if isinstance(rounds, eq.DBCPI) else None


def _show(learned: eq.Learned, verdict: eq.Certificate | None, game: Game, as_json: bool) -> None:
    summary, facts = _summary(learned, verdict), back_end(learned).facts(learned, 12)
    if isinstance(game, eq.FiniteGame):
        import numpy as np

        from equipoise.core.verbs import assess
        from equipoise.finite.evaluation import time_shares
        from equipoise.finite.game.unrolled import unrolled

        bound = cast("ConfidenceBound", verdict)
        given, game = game, unrolled(game)
        values = learned.values.reshape(len(game.states), -1)
        summary["values"] = dict(zip(game.states, values, strict=True))
        summary["constraints"] = [own._asdict() for own in bound.constraints]
        summary["untried"] = [
            {"state": game.states[own.state], "actions": _joint(game, own)} for own in bound.untried
        ]
        facts.lines.extend(_finite_lines(bound, game))
        if learned.from_log:
            fit = assess(game, learned.policy, learned.concept, method=learned.method)
            summary["policy"] = fit.heading()["policy"]
        else:  # it was a black box to the learner, but not to us
            # In a state that it never saw, the learner cannot know which actions exist.
            policy = chain(*learned.policy) if given.horizon else learned.policy
            states = zip(policy, game.action_counts, strict=True)
            shaped = (own[tuple(map(slice, counts))] for own, counts in states)
            table = np.concatenate([own.ravel() / own.sum() for own in shaped])
            truth = cast(
                "FiniteCertificate", eq.certify(given, given.published(table), learned.concept)
            )
            gap = truth.gap
            if given.horizon:  # most states cannot occur at every step
                occurs = time_shares(game, game.uniform_policy(), 1.0) > 0
                gap = float((truth.unrolled.gains / truth.unrolled.scales)[occurs].max())
            summary["true_gap"] = gap
            facts.lines.append(("True gap", f"{gap:.3g}, by the exact certifier"))
    if as_json:
        display.print_json(summary)
    else:
        display.print_facts(facts)


def _finite_lines(bound: ConfidenceBound, game: eq.FiniteGame) -> Iterator[tuple[str, str]]:
    if math.isfinite(bound.gain):
        yield "Confidence", f"{bound.confidence:.0%} that no gain is above {bound.gain:.3g}"
    else:
        yield "Confidence", "none: a joint action that was never played may pay anything"

    def listed(cases: Sequence[Any], name: Callable[[Any], str]) -> str:
        more = [f"and {len(cases) - _NAMED:,} more"] * (len(cases) > _NAMED)
        return "; ".join([*map(name, cases[:_NAMED]), *more])

    def place(row: Rare) -> str:
        text = f"({', '.join(_joint(game, row))}) in state {game.states[row.state]}"
        return text + f" (tries: {row.tries})" * bool(row.tries)

    if bound.unseen:
        yield "Unseen states", listed(bound.unseen, game.states.__getitem__)
    if untried := bound.untried:
        yield "Never played", listed(untried, place)
    if rare := bound.rare[len(untried) :]:
        yield "Seen too rarely", listed(rare, place)


def _joint(game: eq.FiniteGame, row: Rare) -> list[str]:
    """Until its mask is seen, a state seems to have actions that the game has no labels for."""
    menus = zip(game.actions[row.state], row.actions, strict=True)
    return [own[k] if k < len(own) else str(k) for own, k in menus]


def _summary(learned: eq.Learned, verdict: eq.Certificate | None) -> Record:
    found = "gap", "gain", "tolerance", "kind", "confidence", "rare", "unseen", "rarity"
    return {
        "certified": None if verdict is None else bool(verdict),
        **{name: getattr(verdict, name, None) for name in (*found, "reward_range", "defect")},
        "concept": learned.concept.name,
        "objective": learned.objective,
        "bound": None,
        "values": learned.values,
        **{name: getattr(learned, name) for name in ("method", "steps", "violations", "stopped")},
        "history": [point._asdict() for point in learned.history],
        "real_play": learned.real_play and learned.real_play._asdict(),
        "true_gap": None,
    }
