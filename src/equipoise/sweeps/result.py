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
    """What `sweep` returns: a table with a row for each combination of parameters and seed.

    Print it, `plot()` it, or pass it to `to_frame` or `save`.

    Attributes:
        parameters: The names of the columns that hold the swept parameters.
        rows: Mappings with the same keys: the parameters, `seed`, `status`, figures such as `gap`,
            `objective`, `welfare` and `value_<player>`, and the `reason` why a case is not
            certified. A figure that a case lacks is None.
        stopped: Why some cases were not run; otherwise None.
    """

    noun = "sweep"
    parameters: tuple[str, ...]
    rows: tuple[Mapping[str, Any], ...] = field(repr=False)
    stopped: Stop | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", tuple(MappingProxyType(dict(row)) for row in self.rows))

    @property
    def succeeded(self) -> bool:
        """Whether every case is certified, or else learned."""
        return all(row["status"] in SUCCESSES for row in self.rows)

    @property
    def columns(self) -> dict[str, list[Any]]:
        """The same table as a dict from each column's name to its values."""
        return {name: [row[name] for row in self.rows] for name in self.rows[0]}
