"""Satisficing for correlated equilibria, at the tolerance that was asked for and at looser ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite.solvers.conventions import try_conventions
from equipoise.finite.solvers.correlated.proximal.sweeper import Sweeper
from equipoise.finite.solvers.correlated.search import CorrelatedSearch
from equipoise.finite.solvers.satisficing import Mixer, Satisficer, Style
from equipoise.finite.solvers.search import Proposals


class ToleranceSettings(NamedTuple):
    looser_runs: int = 4  # for each widening of the tolerance
    last_price: float = 1e-4  # of regret, once nothing is left to save the slack for
    far: float = 1e-3  # a distance to the bound that is worth a look at looser tolerances
    looser: tuple[float, ...] = 100, 3000  # times the tolerance


TOLERANCES = ToleranceSettings()


def satisfice(search: CorrelatedSearch, plan: Floats, runs: range) -> Proposals:
    return try_conventions(search, plan, _mixer(search), runs)


def satisfice_nearby(search: CorrelatedSearch) -> Proposals:
    """One run from the equilibrium at hand, with no more slack than the tolerance gives."""
    mix, style = _mixer(search), Style(heat=0.0, price=TOLERANCES.last_price)
    yield from Satisficer(search, search.policy, mix, search.rng, style).proposals(search.tolerance)


def look_further(search: CorrelatedSearch, plan: Floats) -> Proposals:
    """Candidates that need a looser tolerance. The judge tells the user what they reach."""
    distance = search.loss - search.floor
    for factor in TOLERANCES.looser:
        if search.certified and search.satisfices and distance > TOLERANCES.far:
            rng = np.random.default_rng(search.seed)
            run = Satisficer(search, plan, _mixer(search), rng)
            yield from run.proposals(factor * search.tolerance)
            if search.loss_of(run.tables.policy) < search.loss - distance / 2:
                return


def _mixer(search: CorrelatedSearch) -> Mixer:
    """Where one state's program is slow, only pure recommendations are tried."""
    return (lambda *_: None) if search.wide else Sweeper(search, search.policy).mix
