"""Affine policies from Riccati equations."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from equipoise.core.methods import Candidates, Solver

if TYPE_CHECKING:
    from equipoise.continuous.control.payoffs import Payoffs
    from equipoise.continuous.game.policies import AnyPolicy
    from equipoise.continuous.judge import ContinuousJudge, Rules


@dataclass(frozen=True, kw_only=True)
class Riccati(Solver["ContinuousJudge"]):
    """For linear-quadratic games whose constraints never bind: exact linear policies."""

    kind = "continuous"

    def propose(self, judge: ContinuousJudge, seed: int) -> Candidates:
        return judge.candidates(self, self._rules(judge.payoffs, judge.start))

    def _rules(self, payoffs: Payoffs, start: AnyPolicy | None) -> Rules:
        """The limit of the finite-horizon solutions, if it exists and is feasible on the region."""
        from equipoise.continuous.certify.unbounded import unbounded_gain
        from equipoise.continuous.control.quadratic_model import never_binds, quadratic_model
        from equipoise.continuous.game import probes

        game, model = payoffs.game, quadratic_model(payoffs)
        if model is None:
            return
        first = np.zeros((len(model.forms), game.action_box.size, 1 + game.real_size))
        values = None if start is None else model.evaluate(model.fitted(start)[0])
        if (limit := model.settle(first, np.ones(len(payoffs), bool), values)) is None:
            if unbounded_gain(payoffs):  # the refusal needs a candidate, and none can pass
                yield model.rule(first)
            return
        if not never_binds(model, rule := model.rule(limit[0])):
            x = probes.judged_states(game, 512)
            if game.feasible.breach(x, rule(x)).max() > 1e-11:
                return
        yield rule
