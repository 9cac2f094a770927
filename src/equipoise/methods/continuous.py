"""Methods for continuous games. By default `solve` tries the first three in turn, as they apply."""

from __future__ import annotations

from dataclasses import dataclass

from equipoise.arguments import positive_number, whole_number


@dataclass(frozen=True, kw_only=True)
class Riccati:
    """Exact affine policies for linear-quadratic games whose constraints never bind."""


@dataclass(frozen=True, kw_only=True)
class Grid:
    """Dynamic programming with spline values, for up to three states.

    `nodes` is the number along each axis. By default the grid is refined until it is certified.
    """

    nodes: int | None = None

    def __post_init__(self) -> None:
        if self.nodes is not None:
            whole_number("nodes", self.nodes, least=6)


@dataclass(frozen=True, kw_only=True)
class Gradient:
    """A network of two hidden layers of `width` units, trained through the simulator's gradients.

    Training takes `steps` steps. Until the policy is certified it goes on, in at most `rounds`
    rounds, each longer and at a lower rate than the last.
    """

    steps: int = 600
    rounds: int = 3
    width: int = 48
    rate: float = 0.01

    def __post_init__(self) -> None:
        for name in ("steps", "rounds", "width"):
            whole_number(name, getattr(self, name))
        positive_number("rate", self.rate)


@dataclass(frozen=True, kw_only=True)
class Penalty(Gradient):
    """As `Gradient`, but training pays the paper's penalty (23) in place of staying feasible.

    Each step costs `weight` times the sum of the constraints' breaches to the `power`. The
    trained policy still passes through the feasible map, so it never breaks a constraint.
    """

    weight: float = 10.0
    power: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        positive_number("weight", self.weight)
        whole_number("power", self.power)
