"""Methods for finite games, one to a file. Each loads its solver only when it is first run."""

from equipoise.finite.methods.dbcpi import DBCPI
from equipoise.finite.methods.logit_response import LogitResponse
from equipoise.finite.methods.multiplier_path import MultiplierPath
from equipoise.finite.methods.nash_sweeps import NashSweeps
from equipoise.finite.methods.proximal_sweeps import ProximalSweeps

__all__ = [
    "DBCPI",
    "LogitResponse",
    "MultiplierPath",
    "NashSweeps",
    "ProximalSweeps",
    "built_in_methods",
]


def built_in_methods() -> tuple[ProximalSweeps, NashSweeps, MultiplierPath, LogitResponse]:
    return ProximalSweeps(), NashSweeps(), MultiplierPath(), LogitResponse()
