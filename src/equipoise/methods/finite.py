"""Methods for finite games."""

from __future__ import annotations

from dataclasses import dataclass

from equipoise.arguments import positive_number, whole_number


@dataclass(frozen=True, kw_only=True)
class ProximalSweeps:
    """The default for correlated and coarse correlated equilibria.

    A higher `effort` carries on where a lower one ends, so it never gives a worse objective.
    """

    effort: int = 1

    def __post_init__(self) -> None:
        whole_number("effort", self.effort)


@dataclass(frozen=True, kw_only=True)
class DBCPI:
    """Density-based correlated policy iteration (Zhang et al., Algorithm 1).

    `solve` evaluates each round's policy exactly. `learn` evaluates it by `td_steps` steps of
    temporal differences, at a rate that falls from `first_rate` to `last_rate`. The rounds often
    cycle on games other than the paper's.
    """

    iterations: int = 250
    td_steps: int = 1000
    first_rate: float = 0.3
    last_rate: float = 0.001

    def __post_init__(self) -> None:
        whole_number("iterations", self.iterations)
        whole_number("td_steps", self.td_steps)
        positive_number("first_rate", self.first_rate)
        positive_number("last_rate", self.last_rate)
