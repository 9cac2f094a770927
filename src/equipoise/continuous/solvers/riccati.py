"""Affine policies from Riccati equations."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.control.quadratic import quadratic_model
from equipoise.continuous.game import probes
from equipoise.continuous.game.policies import Affine


def riccati_rules(payoffs: Payoffs) -> Iterator[Affine]:
    """The limit of the finite-horizon solutions, if it exists and is feasible on the region."""
    game, model = payoffs.game, quadratic_model(payoffs)
    if model is None:
        return
    start = np.zeros((game.action_box.size, 1 + game.states.size))
    if (limit := model.settle(start, np.ones(len(payoffs), bool))) is not None:
        rule, x = model.rule(limit[0]), probes.spread_over(game.region, 512)
        if game.feasible.breach(x, rule(x)).max() <= 1e-11:
            yield rule
