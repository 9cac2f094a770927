"""Newton's method on values and actions, damped until it is near a solution."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from equipoise.continuous.solvers.whole.conditions import Conditions, Point
from equipoise.core.progress import out_of_time, report


class _Settings(NamedTuple):
    steps: int = 200  # of the damped method
    patience: int = 60  # of those, since the best point
    plain_steps: int = 25  # of the undamped one
    easing: float = 0.8  # the factor on the damping after a step that leaves the residual as it is
    setback: float = 3.0  # a step that raises the residual by this factor is taken back
    stalled: float = 0.1  # the least damping after a step that does not help, times play's length
    accuracy: tuple[float, float] = 1e-4, 0.02  # the range of the linear system's
    near: float = 1000  # a residual of so many goals serves, as it must beside a fold,
    polishing: int = 6  # once so many steps have come that near


_SETTINGS = _Settings()


def newton(here: Conditions, goal: float, damping: float) -> tuple[Point, bool]:
    """The best point, and whether its residual is near enough to the goal.

    The damping falls with the residual (pseudo-transient continuation; Kelley and Keyes, SIAM
    Journal on Numerical Analysis, 1998). Without any, this finds unstable equilibria too.
    """
    stage, point, damped, near = here.stage, here.point, damping > 0, 0
    least, stalled = here.worst, damped * _SETTINGS.stalled / stage.game.duration.length
    last = _SETTINGS.patience
    for count in range(_SETTINGS.steps if damped else _SETTINGS.plain_steps):
        near += least <= _SETTINGS.near * goal
        if not least > goal or near > _SETTINGS.polishing or count > last or out_of_time():
            break
        report(f"Newton step {count + 1}: residual {here.typical:.1e}")
        step = here.steps(damping, np.clip(here.typical, *_SETTINGS.accuracy))[0]
        there = here.at(here.moved(step))
        ratio = there.typical / here.typical
        if ratio < (_SETTINGS.setback if damped or count > 1 else math.inf):
            here, damping = there, damping * _SETTINGS.easing * ratio * max(1, ratio / 1.3)
            damping = max(damping, stalled * (ratio > 0.9))
        elif damped:
            damping = max(4 * damping, stalled)
        else:
            break
        if here.worst < least:
            point, least, last = here.point, here.worst, count + _SETTINGS.patience
    return point, least <= _SETTINGS.near * goal
