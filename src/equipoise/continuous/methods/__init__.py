"""Methods for continuous games, one to a file. None loads JAX before it is used."""

from __future__ import annotations

from equipoise.continuous.methods.gradient import Gradient
from equipoise.continuous.methods.grid import Grid
from equipoise.continuous.methods.riccati import Riccati


def built_in_methods() -> tuple[Riccati, Grid, Gradient]:
    return Riccati(), Grid(), Gradient()
