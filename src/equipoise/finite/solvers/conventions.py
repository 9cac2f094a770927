"""Runs of satisficing in several styles, of which the judge keeps the best.

Who gives way to whom is a convention that a run falls into early, and it decides what the
tolerance can buy later. Runs are cheap, so many are tried. The concept enters by the mixer alone.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite.certify.choices import any_row
from equipoise.finite.solvers.satisficing import Mixer, Satisficer, Style
from equipoise.finite.solvers.search import Proposals, Search


class ConventionSettings(NamedTuple):
    runs: int = 16  # for each level of effort
    stale: int = 7  # runs in a row that may bring no progress
    light: int = 100  # transitions of a state; with more, that many times fewer runs may
    progress: float = 0.02  # of the distance to the bound
    forces: tuple[float, ...] = 0, 0.03, 0.1, 0.3, 1
    favours: tuple[float, ...] = 0, 1, 30, 100
    coolest: float = 1e-5  # the least heat of a run from the best equilibrium


CONVENTIONS = ConventionSettings()


def try_conventions(search: Search, plan: Floats, mix: Mixer, runs: range) -> Proposals:
    """These runs of a fixed series, for as long as they settle and get somewhere."""
    settings, stale, independent = CONVENTIONS, 0, search.judge.concept.independent
    weight = search.game.transitions.nnz / len(search.game.states) / settings.light
    for index in runs:
        rng, before = np.random.default_rng([search.seed, index]), search.judge.rank
        style, start = _style(index, rng, len(search.game.players), not independent), plan
        if index > 1 and index % 3 and search.has_equilibrium:
            heat = np.exp(rng.uniform(np.log(settings.coolest), np.log(style.heat)))
            style, start = style._replace(heat=heat), search.policy
        elif index > 1 and independent:
            # A run keeps tied rows, and the planner's are those that happen to be listed first.
            start = any_row(search.game)(rng.random(len(plan)))
        run = Satisficer(search, start, mix, rng, style)
        yield from run.proposals(search.tolerance)
        search.satisfices |= run.settled
        after = search.judge.rank
        worthwhile = settings.progress * (before.loss - search.judge.least_loss)
        advanced = after[:3] < before[:3] or before.loss - after.loss > worthwhile
        stale = 0 if advanced else stale + max(weight, 1)
        if search.budget.spent or (index and (stale >= settings.stale or not search.satisfices)):
            return


def _style(index: int, rng: np.random.Generator, players: int, correlates: bool) -> Style:
    if index < 2:
        return Style(correlates=correlates) if index else Style(force=0.1)
    favour = rng.choice(CONVENTIONS.favours) * rng.normal(0.5, 1, players)
    return Style(favour, rng.choice(CONVENTIONS.forces), correlates=correlates and index % 4 == 1)
