"""A policy that is fixed, and the evidence on it from the steps since."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from equipoise.core.arrays import Arrays, Floats, Integers
from equipoise.finite.learning.holdout import Holdout
from equipoise.finite.learning.real_play import episodes_of
from equipoise.finite.learning.tally import Batch, Tally
from equipoise.finite.solution import FiniteSolution


@dataclass
class Trial:
    """`fit` solves the game that `tally` suggests, in a run of `limit` steps."""

    limit: int
    tally: Tally
    fit: FiniteSolution
    holdout: Holdout | None = None
    episodes: Floats = field(default_factory=lambda: np.empty(0))

    def add(self, batch: Batch, discount: float, times: Integers | None = None) -> None:
        """Steps of real play come with their `times` within their episodes."""
        if self.holdout:
            self.holdout.add(batch, self.fit.values, discount)
        if times is not None and len(times):
            self.episodes = np.array(
                [*self.episodes, *episodes_of(batch, times, self.fit, discount)]
            )

    def memory(self) -> Arrays:
        parts = {"fit": self.tally.memory(), "holdout": vars(self.holdout) if self.holdout else {}}
        named = {f"{part}_{name}": own[name] for part, own in parts.items() for name in own}
        own = {"limit": np.array(self.limit), "episodes": self.episodes}
        return named | own | {"policy": self.fit.policy_table}

    @classmethod
    def recalled(
        cls, memory: Arrays, like: Tally, fitted: Callable[[Tally, Floats], FiniteSolution]
    ) -> Trial:
        def part(prefix: str) -> Arrays:
            names = (name for name in memory if name.startswith(prefix))
            return {name.removeprefix(prefix): np.array(memory[name]) for name in names}

        tally = Tally(like.states, like.axes, like.mean.shape[1], like.cost_names)
        tally.recall(part("fit_"))
        holdout = Holdout(**saved) if (saved := part("holdout_")) else None
        fit = fitted(tally, memory["policy"])
        return cls(int(memory["limit"]), tally, fit, holdout, memory["episodes"])
