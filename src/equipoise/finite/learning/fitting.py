"""From an estimated game to a policy."""

from __future__ import annotations

import numpy as np

from equipoise.core.arrays import Floats
from equipoise.core.concepts import Concept, Correlated
from equipoise.core.errors import InputError
from equipoise.core.verbs import best_candidate
from equipoise.finite.game.game import FiniteGame
from equipoise.learning.learner import Task, quietly

FINAL_GAP = 1e-6  # on the estimated game


def concept_of(task: Task) -> Concept:
    if task.constraints is not None:
        raise InputError(
            "constraints(x, u) belongs to continuous environments; "
            "a finite one takes limits in Correlated(subject_to=...), or action masks"
        )
    (concept := task.concept or Correlated()).check("finite")
    return concept


def equilibrium_of(model: FiniteGame, task: Task, gap: float = FINAL_GAP) -> Floats:
    """One probability for each of the model's rows."""
    options = {"method": task.method, "tolerance": gap, "seed": task.seed}
    with quietly():  # the bound counts whatever gap is left
        return np.asarray(best_candidate(model, concept_of(task), **options).policy_table)
