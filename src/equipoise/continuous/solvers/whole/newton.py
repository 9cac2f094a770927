"""Newton's method on values and actions, damped until it is near a solution."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from equipoise.continuous.control.whole.stage import Stage
from equipoise.continuous.solvers.whole.conditions import Conditions, Point
from equipoise.core.progress import out_of_time, report


class _Settings(NamedTuple):
    steps: int = 120  # of the damped method
    plain_steps: int = 25  # of the undamped one
    easing: float = 0.8  # the factor on the damping after a step that leaves the residual as it is
    setback: float = 3.0  # a step that raises the residual by this factor is taken back
    accuracy: float = 0.02  # of the linear system, far from the solution
    near: float = 100  # a residual of so many goals serves,
    polishing: int = 8  # if so many more steps leave it there


_SETTINGS = _Settings()


def newton(stage: Stage, point: Point, goal: float, damping: float) -> tuple[Point, bool]:
    """The last point, and whether its residual is within the goal.

    The damping falls with the residual (pseudo-transient continuation; Kelley and Keyes, SIAM
    Journal on Numerical Analysis, 1998). Without any, this finds unstable equilibria too.
    """
    here, damped, near = Conditions(stage, point), damping > 0, 0
    for count in range(_SETTINGS.steps if damped else _SETTINGS.plain_steps):
        near += here.worst <= _SETTINGS.near * goal
        if not here.worst > goal or near > _SETTINGS.polishing or out_of_time():
            break
        report(f"Newton step {count + 1}: residual {here.typical:.1e}")
        accuracy = np.clip(here.typical, 1e-4, _SETTINGS.accuracy)
        there = Conditions(stage, here.moved(here.steps(damping, accuracy)[0]), here)
        if (ratio := there.typical / here.typical) < _SETTINGS.setback or (
            not damped and count < 2 and math.isfinite(ratio)
        ):
            here = there
            damping *= ratio * _SETTINGS.easing if ratio < 1 else ratio**2
        elif damped:
            damping = max(4 * damping, 0.1 / stage.game.duration.length)
        else:
            break
    return here.point, here.worst <= _SETTINGS.near * goal
