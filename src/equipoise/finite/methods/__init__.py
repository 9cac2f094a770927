"""Methods for finite games, one to a file. Each loads its solver only when it is first run."""

from equipoise.finite.methods.dbcpi import DBCPI
from equipoise.finite.methods.nash_sweeps import NashSweeps
from equipoise.finite.methods.proximal_sweeps import ProximalSweeps

__all__ = ["DBCPI", "NashSweeps", "ProximalSweeps", "built_in_methods"]


def built_in_methods() -> tuple[ProximalSweeps, NashSweeps]:
    return ProximalSweeps(), NashSweeps()
