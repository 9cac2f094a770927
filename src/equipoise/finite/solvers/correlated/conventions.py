"""Runs of satisficing in several styles, of which the judge keeps the best.

Who gives way to whom is a convention that a run falls into early, and it decides what the
tolerance can buy later. Runs are cheap, so many are tried.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite.solvers.correlated.proximal.sweeper import Sweeper
from equipoise.finite.solvers.correlated.search import CorrelatedSearch
from equipoise.finite.solvers.satisficing import Mixer, Satisficer, Style
from equipoise.finite.solvers.search import Proposals


class ConventionSettings(NamedTuple):
    runs: int = 16  # for each level of effort
    stale: int = 7  # runs in a row that may bring no progress
    light: int = 100  # transitions of a state; with more, that many times fewer runs may
    progress: float = 0.02  # of the distance to the bound
    forces: tuple[float, ...] = 0, 0.03, 0.1, 0.3, 1
    favours: tuple[float, ...] = 0, 1, 30, 100
    coolest: float = 1e-5  # the least heat of a run from the best equilibrium
    looser_runs: int = 4  # for each widening of the tolerance
    last_price: float = 1e-4  # of regret, once nothing is left to save the slack for
    far: float = 1e-3  # a distance to the bound that is worth a look at looser tolerances
    looser: tuple[float, ...] = 100, 3000  # times the tolerance


CONVENTIONS = ConventionSettings()


def satisfice(search: CorrelatedSearch, plan: Floats, runs: range) -> Proposals:
    """These runs of a fixed series, for as long as they settle and get somewhere."""
    settings, mix, stale = CONVENTIONS, _mixer(search), 0
    weight = search.game.transitions.nnz / len(search.game.states) / settings.light
    for index in runs:
        rng, before = np.random.default_rng([search.seed, index]), search.judge.rank
        style, start = _style(index, rng, len(search.game.players)), plan
        if index > 1 and index % 3 and search.has_equilibrium:
            heat = np.exp(rng.uniform(np.log(settings.coolest), np.log(style.heat)))
            style, start = style._replace(heat=heat), search.policy
        run = Satisficer(search, start, mix, rng, style)
        yield from run.proposals(search.tolerance)
        search.satisfices |= run.settled
        after = search.judge.rank
        worthwhile = settings.progress * (before.loss - search.judge.least_loss)
        advanced = after[:3] < before[:3] or before.loss - after.loss > worthwhile
        stale = 0 if advanced else stale + max(weight, 1)
        if search.budget.spent or (index and (stale >= settings.stale or not search.satisfices)):
            return


def satisfice_nearby(search: CorrelatedSearch) -> Proposals:
    """One run from the equilibrium at hand, with no more slack than the tolerance gives."""
    mix, style = _mixer(search), Style(heat=0.0, price=CONVENTIONS.last_price)
    yield from Satisficer(search, search.policy, mix, search.rng, style).proposals(search.tolerance)


def look_further(search: CorrelatedSearch, plan: Floats) -> Proposals:
    """Candidates that need a looser tolerance. The judge tells the user what they reach."""
    distance = search.loss - search.floor
    for factor in CONVENTIONS.looser:
        if search.certified and search.satisfices and distance > CONVENTIONS.far:
            rng = np.random.default_rng(search.seed)
            run = Satisficer(search, plan, _mixer(search), rng)
            yield from run.proposals(factor * search.tolerance)
            if search.loss_of(run.tables.policy) < search.loss - distance / 2:
                return


def _mixer(search: CorrelatedSearch) -> Mixer:
    """Where one state's program is slow, only pure recommendations are tried."""
    return (lambda *_: None) if search.wide else Sweeper(search, search.policy).mix


def _style(index: int, rng: np.random.Generator, players: int) -> Style:
    if index < 2:
        return Style(correlates=True) if index else Style(force=0.1)
    favour = rng.choice(CONVENTIONS.favours) * rng.normal(0.5, 1, players)
    return Style(favour, rng.choice(CONVENTIONS.forces), correlates=index % 4 == 1)
