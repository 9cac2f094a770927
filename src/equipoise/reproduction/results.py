"""What a reproduction gives: one table and one figure."""

from __future__ import annotations

from typing import Any, NamedTuple

from matplotlib.figure import Figure

from equipoise.core.storage import PathLike, atomic_write
from equipoise.report.style import save_figure
from equipoise.report.wording import figure as shown
from equipoise.tables import delimited
from equipoise.tables.columns import from_rows


class Results(NamedTuple):
    title: str
    rows: list[dict[str, Any]]
    figure: Figure

    def as_text(self) -> tuple[list[str], list[list[str]]]:
        """The table's header and cells."""
        return list(self.rows[0]), [[shown(cell, 5) for cell in row.values()] for row in self.rows]

    def write(self, table: PathLike, figure: PathLike) -> None:
        with atomic_write(table) as file:
            delimited.write(from_rows(self.rows), file)
        save_figure(self.figure, figure)
