"""One search for a correlated equilibrium, with the facts that decide which stages suit it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.finite.judge import FiniteJudge
from equipoise.finite.solvers.search import Search
from equipoise.finite.solvers.views import View


class Sizes(NamedTuple):
    """Where stages stop paying. All but the last four are in the units of a search's `size`."""

    tiny: int = 1000  # a linear program over the whole game takes a millisecond
    small: int = 3000  # some hundredths of a second
    medium: int = 12_000  # some tenths
    newton: int = 1_200_000  # descent and Newton's steps take a minute
    largest: int = 20_000_000  # a program takes two gigabytes
    wide: int = 15_000  # joint actions times constraints at which one state takes a millisecond
    few_states: int = 300  # up to here a chain reaction of jumps dies out from any start
    attempts: int = 8  # on few states, of a search that does not insist; on more, a quarter
    passes: int = 300  # a shorter descent gets nowhere


SIZES = Sizes()


class CorrelatedSearch(Search):
    """A search that knows the size of the game in its view.

    Attributes:
        entries, size: The non-zeros of all incentive constraints; and with the values, which weigh
            more, the size of a program over the whole game.
        wide: Some state is too large for sweeps to be quick.
        insists: It looks for an equilibrium until the time is up.
    """

    def __init__(self, judge: FiniteJudge, seed: int, insists: bool = True) -> None:
        super().__init__(judge, seed)
        self.insists = insists

    @property
    def slack(self) -> float:
        """The gain of a single deviation that keeps the gap within the tolerance."""
        return self.tolerance / (2 + self.layout.most_actions * self.layout.informed)

    def random_policy(self, rng: np.random.Generator | None = None) -> Floats:
        return self.game.normalised(0.5 + (rng or self.rng).random(len(self.policy)))

    def _look(self, view: View) -> None:
        super()._look(view)
        counts, joint = self.layout.counts, np.diff(self.layout.offsets)
        self.entries = int(joint @ (counts - 1).sum(axis=1))
        self.size = self.entries + 10 * counts.size
        constraints = (counts * (counts - 1) if self.layout.informed else counts).sum(axis=1)
        self.wide = bool((joint * constraints).max() > SIZES.wide)
