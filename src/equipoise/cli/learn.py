"""`equipoise learn`."""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any

import typer

from equipoise.cli import display, options
from equipoise.cli.deliver import deliver
from equipoise.cli.inputs import check_outputs, open_game
from equipoise.cli.options import option
from equipoise.cli.parsing import method_of, values_of
from equipoise.cli.request import ConceptRequest
from equipoise.core.arguments import whole_number
from equipoise.core.kinds import back_end
from equipoise.files import check_policy_savable
from equipoise.finite.methods import DBCPI

_FINITE_STEPS, _CONTINUOUS_STEPS, _EXA_EPISODES = 25_000, 1000, 30_000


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
    check_outputs(out, report, plot, checkpoint=checkpoint, inputs=[spec])
    from equipoise.continuous.learning.methods import Exa

    chosen = method_of(method, None, ["finite", "finite.learning", "continuous.learning"])
    if isinstance(chosen, Exa):
        concept = concept or "potential"
    request = ConceptRequest(concept, avoid, visit, balance, maximize, limits)
    failure = None
    with display.progress():
        game = open_game(spec, settings)
        wanted = request.for_game(game)
        check_policy_savable(game, out)
        from equipoise.learning.result import EnvironmentFailed
        from equipoise.learning.verb import checked_range, learn_game

        known = reward_range and checked_range("--reward-range", values_of(reward_range))
        try:
            learned = learn_game(
                game,
                wanted,
                steps=steps or _usual_steps(chosen, game.kind == "finite"),
                method=chosen,
                seed=seed,
                tolerance=tolerance,
                time_limit=time_limit,
                reward_range=known,
                checkpoint=checkpoint,
            )
        except EnvironmentFailed as error:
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


def _usual_steps(method: Any, finite: bool) -> int:
    if isinstance(method, Exa):
        return _EXA_EPISODES * method.episode_steps
    if isinstance(rounds := getattr(method, "rounds", method), DBCPI):
        return rounds.iterations * rounds.td_steps
    return _FINITE_STEPS if finite else _CONTINUOUS_STEPS


def _show(learned: Any, certificate: Any, game: Any, as_json: bool) -> None:
    """The learner saw a black box, but the command knows a finite game and can check it exactly."""
    true_gap = None
    if game.kind == "finite":
        from equipoise.core.verbs import certify

        true_gap = certify(game, _in_shapes_of(game, learned.policy), learned.concept).gap
    if as_json:
        display.print_json(_summary(learned, certificate, game) | {"true_gap": true_gap})
        return
    facts = back_end(learned).facts(learned, 12)
    if true_gap is not None:
        bound = learned.certificate
        facts.lines.append(
            ("Confidence", f"{bound.confidence:.0%} that no gain is above {bound.gain:.3g}")
        )
        facts.lines.append(("True gap", f"{true_gap:.3g}, by the exact certifier"))
        if bound.rare or bound.unseen:
            facts.lines.append(("Seen too rarely", _rarities(bound, game)))
    display.print_facts(facts)


def _in_shapes_of(game: Any, policy: Any) -> list[Any]:
    """In a state that it never saw, the learner cannot know which actions exist."""
    shaped = (own[tuple(map(slice, n))] for own, n in zip(policy, game.action_counts, strict=True))
    return [own / own.sum() for own in shaped]


def _rarities(bound: Any, game: Any) -> str:
    named = [f"state {game.states[state]} (never)" for state in bound.unseen[:3]]
    for state, actions, tries in bound.rare[:3]:
        joint = ", ".join(own[k] for own, k in zip(game.actions[state], actions, strict=True))
        named.append(f"({joint}) in state {game.states[state]} (tries: {tries})")
    more = len(bound.unseen) + len(bound.rare) - len(named)
    return "; ".join(named) + (f"; and {more:,} more" if more else "")


def _summary(learned: Any, certificate: Any, game: Any) -> dict[str, Any]:
    values = learned.values
    findings = "gap", "gain", "tolerance", "kind", "confidence", "rare", "unseen"
    return {
        "certified": None if certificate is None else bool(certificate),
        **{
            name: getattr(certificate, name, None) for name in (*findings, "rarity", "reward_range")
        },
        "concept": learned.concept.name,
        "objective": learned.objective,
        "bound": None,
        "values": dict(zip(game.states, values, strict=True)) if game.kind == "finite" else values,
        **{name: getattr(learned, name) for name in ("method", "steps", "violations", "stopped")},
        "history": [point._asdict() for point in learned.history],
    }
