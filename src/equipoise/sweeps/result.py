"""What `sweep` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from equipoise.core.progress import Stop
from equipoise.core.result import Result

SUCCESSES = "certified", "learned"


@dataclass(frozen=True, kw_only=True)
class Sweep(Result):
    """One table, with a row per combination of parameters and seed.

    Attributes
    ----------
    parameters
        The columns that hold the swept parameters.
    rows
        Mappings with the same keys: the parameters, `seed`, `status`, the figures, and the
        `reason` why a case is not certified. A figure that a case lacks is None.
    stopped
        Why some cases were not run, if so.
    """

    noun = "sweep"
    parameters: tuple[str, ...]
    rows: tuple[Mapping[str, Any], ...] = field(repr=False)
    stopped: Stop | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", tuple(MappingProxyType(dict(row)) for row in self.rows))

    @property
    def succeeded(self) -> bool:
        """Every case is certified, or else learned."""
        return all(row["status"] in SUCCESSES for row in self.rows)

    @property
    def columns(self) -> dict[str, list[Any]]:
        return {name: [row[name] for row in self.rows] for name in self.rows[0]}
