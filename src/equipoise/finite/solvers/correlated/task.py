"""One search for a correlated equilibrium, with the facts that decide which methods suit it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.concepts import Correlated, Mediated
from equipoise.finite.solvers.correlated.model import model_of
from equipoise.finite.solvers.nash import is_zero_sum
from equipoise.finite.solvers.search import Search

# Sizes of a task, by what a linear program over the whole game then costs.
TINY = 1000  # a millisecond
SMALL = 3000  # some hundredths of a second
MEDIUM = 12_000  # some tenths
_WIDE = 15_000  # joint actions times constraints at which a state's program takes a millisecond


class Task:
    """What the methods share.

    Attributes
    ----------
    chooses
        There is an objective or a limit.
    entries, size
        The non-zeros of all incentive constraints; and with the values, which weigh more, the
        size of a program over the whole game.
    wide
        Some state is too large for sweeps to be quick.
    """

    def __init__(self, search: Search, rng: np.random.Generator, vary: bool) -> None:
        assert isinstance(search.concept, Mediated)
        self.search, self.rng, self.vary = search, rng, vary
        self.game, self.goal, self.budget = search.game, search.goal, search.budget
        self.concept, informed = search.concept, isinstance(search.concept, Correlated)
        self.model = model_of(self.game, informed)
        counts, joint = self.game.action_counts, np.diff(self.game.offsets)
        self.chooses = len(self.goal.function) > 0
        self.entries = int(joint @ (counts - 1).sum(axis=1))
        self.size = self.entries + 10 * counts.size
        constraints = (counts * (counts - 1) if informed else counts).sum(axis=1)
        self.wide = bool((joint * constraints).max() > _WIDE)

    @property
    def slack(self) -> float:
        """The gain of a single deviation that keeps the gap within the tolerance."""
        return self.search.tolerance / (2 + int(self.model.counts.max()) * self.model.informed)

    @cached_property
    def has_one_value(self) -> bool:
        """All equilibria have the same values."""
        return len(self.game.players) == 1 or is_zero_sum(self.game)

    def random_policy(self) -> Floats:
        return self.game.normalised(0.5 + self.rng.random(len(self.game.reward_table)))
