"""Follow the equilibria of games in which a pull towards one point fades, round any folds.

With the pull k, play ends with the odds k at each step and is then paid that point's values, and
leaving its actions has a quadratic cost. That is a fixed-point homotopy. It is followed by arc
length in log(k + floor) (Allgower and Georg, Introduction to Numerical Continuation Methods).
"""

from __future__ import annotations

import math
from typing import NamedTuple

from equipoise.continuous.control.whole.stage import Stage
from equipoise.continuous.solvers.whole.conditions import Anchor, Conditions, Point
from equipoise.continuous.solvers.whole.newton import newton
from equipoise.core.progress import out_of_time, report


class _Settings(NamedTuple):
    first_pull: float = 10.0
    stiffness: float = 0.1  # in curvatures; a stiff pull gives a quasi-concave payoff two peaks
    floor: float = 0.03  # over the length of play
    weight: float = 25  # of the mean square of relative changes, in the arc length
    arcs: int = 600
    lengths: tuple[float, float, float] = 1e-6, 0.3, 1.0  # the least, the first and the most
    cosine: float = 0.95  # of the sharpest turn in one arc,
    corner: float = 1e-4  # unless it is this short, as where a limit begins to bind
    corrections: int = 8  # of each arc
    residual: float = 1e-6  # that counts as on the path


_SETTINGS = _Settings()


class _Place(NamedTuple):
    """A point of the path with its level, log(pull + floor), and the unit tangent in both."""

    here: Conditions
    level: float
    heading: Point
    rise: float


def follow_path(stage: Stage, point: Point, goal: float) -> tuple[Point, bool]:
    """The last point, and whether it is the path's end, with a residual within the goal."""
    path, (least, length, most) = _Path(stage, point), _SETTINGS.lengths
    top = math.log(_SETTINGS.first_pull)
    pulled = Conditions(stage, point, None, path.anchor, path.pull(top))
    first = pulled.at(newton(pulled, _SETTINGS.residual, 1.0)[0])
    place = path.corrected(_Place(first, top, point.times(0), -1.0), 0.0)[0]
    for _ in range(_SETTINGS.arcs):
        if place is None or length < least or place.level > 2 * top or out_of_time():
            break
        if place.level + length * place.rise > path.end:
            ahead, corrections = path.corrected(place, length)
            place, easy = ahead or place, corrections <= _SETTINGS.corrections // 2
            length = min(length * (1.6 if easy else 1), most) if ahead else length / 2.5
            report(f"following a path: pull {path.pull(place.level):.3g}")
            continue
        length = (path.end - place.level) / place.rise
        last, found = newton(
            Conditions(stage, place.here.moved(place.heading.times(length))), goal, 0.0
        )
        if found:
            return last, True
        length /= 2.5
    return point if place is None else place.here.point, False


class _Path:
    def __init__(self, stage: Stage, point: Point) -> None:
        self._stage = stage
        stiffness = _SETTINGS.stiffness * stage.space.tied(Conditions(stage, point).curvature)
        self.anchor = Anchor(point, stiffness)
        self.end = math.log(_SETTINGS.floor / stage.game.duration.length)

    def pull(self, level: float) -> float:
        return math.exp(level) - math.exp(self.end)

    def corrected(self, last: _Place, length: float) -> tuple[_Place | None, int]:
        """The place so much further on, unless the corrections miss it; and the steps taken."""
        before, heading, rise = last.here, last.heading, last.rise
        units = before.value_units * self._stage.game.duration.length, before.units

        def dot(a: Point, b: Point) -> float:
            return _SETTINGS.weight * sum((a[k] * b[k] / units[k] ** 2).mean() for k in range(2))

        point, level = before.moved(heading.times(length)), last.level + length * rise
        here = None
        for count in range(_SETTINGS.corrections):
            here = Conditions(self._stage, point, here, self.anchor, self.pull(level))
            if not math.isfinite(here.worst):
                break
            step, drift = here.steps(0.0, 1e-6, tangent=True)
            drift = drift.times(math.exp(level))
            if not math.isfinite(along := dot(heading, drift) + rise):
                break
            if here.worst <= _SETTINGS.residual:
                norm = math.copysign(math.sqrt(dot(drift, drift) + 1), along)
                # Past a sharp fold the way back looks like the way on, so turns must be gentle.
                if along / norm < _SETTINGS.cosine and length > _SETTINGS.corner:
                    break
                return _Place(here, level, drift.times(1 / norm), 1 / norm), count
            shift = min(max(-dot(heading, step) / along, -1, (self.end - level) / 2), 1)
            point, level = here.moved(step.plus(drift.times(shift))), level + shift
        return None, _SETTINGS.corrections
