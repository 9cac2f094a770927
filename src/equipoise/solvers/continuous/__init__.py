"""Solve a continuous game: try methods in turn, and let the certifier judge each candidate."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from equipoise.certification.continuous import (
    DEFAULT_SECONDS,
    DEFAULT_TOLERANCE,
    ELSEWHERE,
    certify_continuous,
)
from equipoise.certification.continuous.certificate import ContinuousCertificate
from equipoise.concepts import Concept
from equipoise.control.grids import MOST_ACTIONS, MOST_STATES, suits_grid
from equipoise.control.payoffs import Payoffs, payoffs_for
from equipoise.errors import InputError
from equipoise.games.continuous import probes
from equipoise.games.continuous.game import ContinuousGame
from equipoise.games.continuous.policies import Policy
from equipoise.methods.continuous import Gradient, Grid, Riccati
from equipoise.progress import Budget, report
from equipoise.solutions.continuous import ContinuousSolution
from equipoise.solutions.continuous_assessment import assess
from equipoise.solvers.continuous.riccati import riccati_rules

_MOST_NODES = 250_000


def solve_continuous(
    game: ContinuousGame,
    concept: Concept,
    method: object,
    tolerance: float | None,
    seed: int,
    time_limit: float | None,
) -> ContinuousSolution:
    """The best candidate, certified or not."""
    tolerance = tolerance or DEFAULT_TOLERANCE
    _check_method(game, method)
    time_limit = DEFAULT_SECONDS if time_limit is None else time_limit
    best: tuple[ContinuousCertificate, Policy, str] | None = None
    with Budget(time_limit) as budget:
        payoffs = payoffs_for(game, concept)
        probes.require_feasible(game, probes.spread_over(game.region, 512), "the region's state")
        # The rest of the time is the certifier's.
        searching = Budget(0.6 * time_limit)
        for name, rule in _candidates(payoffs, method, tolerance, seed, searching):
            policy = Policy(rule, game.feasible, game.states.size, game.states)
            certificate = certify_continuous(game, policy, concept, tolerance)
            report(f"{name}: gap {certificate.gap:.2g}")
            first = best is None
            if best is None or _rank(certificate) < _rank(best[0]):
                best = certificate, policy, name
            # A narrow pass at the first try earns one refinement, being only an estimate.
            narrow = first and certificate.gap > 0.8 * tolerance
            if (best[0].holds and not narrow) or budget.spent or searching.spent:
                break
        if best is None:
            raise InputError(
                "Riccati() needs quadratic rewards with a maximum, affine dynamics and "
                "constraints that never bind; leave the method out to have one chosen"
            )
        stopped = None if best[0].holds else budget.stopped or searching.stopped
        return assess(game, concept, *best, stopped=stopped)


def _rank(certificate: ContinuousCertificate) -> tuple[bool, float]:
    gap = max(certificate.gap, certificate.worst_gap / ELSEWHERE)
    # A small gap that does not hold comes from a search that failed, and tells nothing.
    unknown = not certificate.holds and gap < certificate.tolerance / 2
    return not certificate.holds, math.inf if unknown else gap


def _check_method(game: ContinuousGame, method: object) -> None:
    if not isinstance(method, Riccati | Grid | Gradient | None):
        raise InputError(
            f"a continuous game takes the method Riccati(), Grid(), Gradient() or Penalty(), "
            f"not {method!r}"
        )
    if isinstance(method, Grid) and not suits_grid(game):
        raise InputError(
            f"Grid() takes at most {MOST_STATES} states and {MOST_ACTIONS} actions, but the game "
            f"has {game.states.size} and {game.action_box.size}; use Gradient()"
        )
    most = min(round(_MOST_NODES ** (1 / game.states.size)), 2000)
    if isinstance(method, Grid) and (method.nodes or 0) > most:
        raise InputError(f"nodes must be at most {most} for this game, not {method.nodes}")


def _candidates(
    payoffs: Payoffs, method: object, tolerance: float, seed: int, budget: Budget
) -> Iterator[tuple[str, Callable[[Any], Any]]]:
    """Named rules, ever better or from ever more general methods; each is imported when needed."""

    def named(name: str, rules: Iterator[Any]) -> Iterator[tuple[str, Any]]:
        while True:
            with budget:
                rule = next(rules, None)
            if rule is None:
                return
            yield name, rule

    if isinstance(method, Riccati | None):
        yield from named("Riccati", riccati_rules(payoffs))
    if isinstance(method, Grid | None) and suits_grid(payoffs.game):
        from equipoise.solvers.continuous.grid import grid_rules
        from equipoise.solvers.continuous.lattice import lattice_rules

        given = payoffs, method or Grid(), tolerance, budget
        splines, lattices = grid_rules(*given), lattice_rules(*given)
        # Splines often serve at a kink too, and a lattice finds far basins; on one axis, cheaply.
        game = payoffs.game
        if payoffs.rough and (game.stepped or game.states.size == 1):
            rules = _alternating(lattices, splines)
        elif payoffs.rough or game.states.size == 1:
            rules = _alternating(splines, lattices)
        else:
            rules = chain(splines, lattices)
        yield from named("Grid", rules)
    if isinstance(method, Gradient | None):
        from equipoise.solvers.continuous.gradient import gradient_rules

        method = method or Gradient()
        yield from named(type(method).__name__, gradient_rules(payoffs, method, seed, budget))


def _alternating(first: Iterator[Any], second: Iterator[Any]) -> Iterator[Any]:
    for rule in first:
        yield rule
        yield from islice(second, 1)
    yield from second
