"""Methods for continuous games, one to a file. None loads JAX before it is used."""

from __future__ import annotations

from equipoise.continuous.methods.fitted import Fitted
from equipoise.continuous.methods.gradient import Gradient
from equipoise.continuous.methods.grid import Grid
from equipoise.continuous.methods.path_library import PathLibrary
from equipoise.continuous.methods.riccati import Riccati
from equipoise.continuous.methods.tabular import Tabular


def built_in_methods() -> tuple[Tabular, Riccati, Grid, Fitted, PathLibrary, Gradient]:
    return Tabular(), Riccati(), Grid(), Fitted(), PathLibrary(), Gradient()
