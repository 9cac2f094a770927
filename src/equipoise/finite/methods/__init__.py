"""Methods for finite games, one to a file. Each loads its solver only when it is first run."""

from typing import Any

from equipoise.core.methods import Solver
from equipoise.finite.methods.backward_induction import BackwardInduction
from equipoise.finite.methods.dbcpi import DBCPI
from equipoise.finite.methods.logit_response import LogitResponse
from equipoise.finite.methods.multiplier_path import MultiplierPath
from equipoise.finite.methods.nash_sweeps import NashSweeps
from equipoise.finite.methods.proximal_sweeps import ProximalSweeps

__all__ = [
    "DBCPI",
    "BackwardInduction",
    "LogitResponse",
    "MultiplierPath",
    "NashSweeps",
    "ProximalSweeps",
    "built_in_methods",
]


def built_in_methods() -> tuple[Solver[Any], ...]:
    return BackwardInduction(), ProximalSweeps(), NashSweeps(), MultiplierPath(), LogitResponse()
