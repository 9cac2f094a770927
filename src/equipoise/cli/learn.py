"""`equipoise learn`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, cast

import typer

import equipoise as eq
from equipoise.cli import display, options
from equipoise.cli.deliver import deliver
from equipoise.cli.inputs import check_outputs, open_game
from equipoise.cli.options import option
from equipoise.cli.parsing import method_of, values_of
from equipoise.cli.request import ConceptRequest
from equipoise.core.arguments import whole_number
from equipoise.core.kinds import back_end
from equipoise.files import check_policy_savable

if TYPE_CHECKING:
    from equipoise.core.game import Game
    from equipoise.core.records import Record
    from equipoise.learning.result import ConfidenceBound

_USUAL_STEPS, _EXA_EPISODES = {"finite": 25_000, "continuous": 1000}, 30_000


def learn(
    spec: options.GameSpec,
    settings: options.Settings = None,
    steps: Annotated[
        int | None,
        option(
            "--steps", "N", "By default 25,000 (finite), 1,000 (continuous), or a method's paper's."
        ),
    ] = None,
    concept: options.ConceptName = None,
    avoid: options.Avoid = None,
    visit: options.Visit = None,
    balance: options.Balance = None,
    maximize: options.Maximize = None,
    minimize: options.Minimize = None,
    limits: options.Limits = None,
    method: options.MethodName = None,
    tolerance: Annotated[
        float | None, option("--tolerance", "GAP", "Exit with 1 unless the gap is within this.")
    ] = None,
    time_limit: options.TimeLimit = None,
    reward_range: Annotated[
        str | None,
        option("--reward-range", "LOW,HIGH", "Let a finite bound cover rare events."),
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
    """Learn an equilibrium by playing a game as a black box.

    The methods are dbcpi, density-limit and reward-penalty (finite), and exa (continuous). Ctrl-C
    ends the run with what it has learned, and with the exit status 1.
    """
    options.check_numbers(tolerance=tolerance, time_limit=time_limit, seed=seed)
    if steps is not None:
        whole_number("--steps", steps)
    chosen = method_of(method, None, ["finite", "finite.learning", "continuous.learning"])
    if isinstance(chosen, eq.Exa):
        concept = concept or "potential"
    request = ConceptRequest(concept, avoid, visit, balance, maximize, limits, minimize)
    check_outputs(out, report, plot, checkpoint=checkpoint, inputs=[spec, *request.inputs])
    failure = None
    with display.progress():
        game = open_game(spec, settings)
        wanted = request.for_game(game)
        check_policy_savable(game, out)
        from equipoise.learning.verb import checked_range, learn_game

        known = reward_range and checked_range("--reward-range", values_of(reward_range))
        try:
            learned = learn_game(
                game,
                wanted,
                steps=steps or _papers_steps(chosen) or _USUAL_STEPS[game.kind],
                method=chosen,
                seed=seed,
                tolerance=tolerance,
                time_limit=time_limit,
                reward_range=known,
                checkpoint=checkpoint,
            )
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


def _papers_steps(method: object) -> int | None:
    if isinstance(method, eq.Exa):
        return _EXA_EPISODES * method.episode_steps
    rounds = getattr(method, "rounds", method)
    return rounds.iterations * rounds.td_steps if isinstance(rounds, eq.DBCPI) else None


def _show(learned: eq.Learned, verdict: eq.Certificate | None, game: Game, as_json: bool) -> None:
    summary, facts = _summary(learned, verdict), back_end(learned).facts(learned, 12)
    if isinstance(game, eq.FiniteGame):  # it was a black box to the learner, but not to us
        # In a state that it never saw, the learner cannot know which actions exist.
        states = zip(learned.policy, game.action_counts, strict=True)
        shaped = (own[tuple(map(slice, counts))] for own, counts in states)
        gap = eq.certify(game, [own / own.sum() for own in shaped], learned.concept).gap
        summary |= {"true_gap": gap, "values": dict(zip(game.states, learned.values, strict=True))}
        facts.lines.extend(_finite_lines(cast("ConfidenceBound", verdict), gap, game))
    if as_json:
        display.print_json(summary)
    else:
        display.print_facts(facts)


def _finite_lines(
    bound: ConfidenceBound, gap: float, game: eq.FiniteGame
) -> Iterator[tuple[str, str]]:
    yield "Confidence", f"{bound.confidence:.0%} that no gain is above {bound.gain:.3g}"
    yield "True gap", f"{gap:.3g}, by the exact certifier"
    named = [f"state {game.states[state]} (never)" for state in bound.unseen[:3]]
    for state, actions, tries in bound.rare[:3]:
        joint = ", ".join(own[k] for own, k in zip(game.actions[state], actions, strict=True))
        named.append(f"({joint}) in state {game.states[state]} (tries: {tries})")
    if more := len(bound.unseen) + len(bound.rare) - len(named):
        named.append(f"and {more:,} more")
    if named:
        yield "Seen too rarely", "; ".join(named)


def _summary(learned: eq.Learned, verdict: eq.Certificate | None) -> Record:
    found = "gap", "gain", "tolerance", "kind", "confidence", "rare", "unseen", "rarity"
    return {
        "certified": None if verdict is None else bool(verdict),
        **{name: getattr(verdict, name, None) for name in (*found, "reward_range")},
        "concept": learned.concept.name,
        "objective": learned.objective,
        "bound": None,
        "values": learned.values,
        **{name: getattr(learned, name) for name in ("method", "steps", "violations", "stopped")},
        "history": [point._asdict() for point in learned.history],
        "true_gap": None,
    }
