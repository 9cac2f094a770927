"""From an estimated game to a policy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.concepts import Concept, Correlated, Nash
from equipoise.core.errors import InputError
from equipoise.core.objectives import Limit
from equipoise.core.verbs import best_candidate
from equipoise.finite.game.game import FiniteGame
from equipoise.finite.learning.constraints import Constraints, check_constraints
from equipoise.finite.learning.costs import with_estimates
from equipoise.finite.learning.tally import Tally
from equipoise.finite.solution import FiniteSolution
from equipoise.learning.learner import Task, quietly

FINAL_GAP = 1e-6  # on the estimated game


def concept_of(task: Task) -> Concept:
    if task.constraints is not None:
        raise InputError(
            "constraints(x, u) belongs to continuous environments; "
            "a finite one takes Nash(constraints=[...]), limits in subject_to, or action masks"
        )
    (concept := task.concept or Correlated()).check("finite")
    check_constraints(task)
    return concept


def equilibrium_of(model: FiniteGame, tally: Tally, task: Task, gap: float = FINAL_GAP) -> Floats:
    """One probability for each of the model's rows."""
    options = {"method": task.method, "tolerance": gap, "seed": task.seed}
    concept = with_estimates(concept_of(task), tally, model)
    with quietly():  # the bound counts whatever gap is left
        if not (isinstance(concept, Nash) and concept.constraints):
            return np.asarray(best_candidate(model, concept, **options).policy_table)

        def solve(limits: Sequence[Limit]) -> FiniteSolution:
            return best_candidate(model, replace(concept, constraints=limits), **options)

        return np.asarray(Constraints(model, concept, tally, task).guarded(solve).policy_table)
