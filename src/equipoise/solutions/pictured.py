"""What lets a result draw itself. Pictures load only when one is asked for."""

from __future__ import annotations

from typing import Any


class Pictured:
    def plot(self) -> Any:
        """A Matplotlib figure of this result; docs/pictures.md lists its panels."""
        from equipoise.report import plot

        return plot(self)

    def _repr_html_(self) -> str | None:
        from equipoise.report import notebook_html

        return notebook_html(self)
