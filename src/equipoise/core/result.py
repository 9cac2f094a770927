"""What every result shares."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from equipoise.core.kinds import package

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result:
    """A solution, a learned policy or a sweep. Its `noun` picks the back end that presents it."""

    noun: ClassVar[str]

    def plot(self) -> Figure:
        """Draw this result. It needs the extra `plot`.

        Returns:
            A Matplotlib figure that pyplot does not hold; keep it with `.savefig(path)`.
        """
        return package("report").plot(self)

    def __str__(self) -> str:
        """The verdict and the tables, as the command line prints them."""
        return package("report.text").of_result(self)

    def _repr_html_(self) -> str | None:
        return package("report").notebook_html(self)
