"""Results for people: text, plots, animations and the HTML page. Each loads on first use."""

from __future__ import annotations

import importlib.util
from typing import TYPE_CHECKING

from equipoise.core.arguments import whole_number
from equipoise.core.errors import InputError, MissingExtra, optional
from equipoise.core.kinds import back_end, noun_of
from equipoise.core.storage import PathLike, as_path, atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from equipoise.core.result import Result
    from equipoise.core.solution import Solution

_SUFFIXES = {"plot": (".png", ".svg", ".pdf"), "animate": (".gif",), "report": (".html", ".htm")}


def plot(result: Result) -> Figure:
    """A Matplotlib figure of a solution, a learned result or a sweep."""
    if noun_of(result).endswith("game"):
        raise InputError("a game alone has no picture; solve it, and pass the solution")
    optional("matplotlib", "plot")
    return back_end(result).figure(result)


def write_plot(result: Result, path: PathLike) -> None:
    check_picture("plot", path)
    from equipoise.report.style import save_figure

    save_figure(plot(result), path)


def animate(solution: Solution, path: PathLike, *, steps: int = 24, seed: int = 0) -> None:
    """Write one run of play as a GIF. It needs the extra `plot`.

    Args:
        solution: From `solve`. A continuous one that was loaded has no game to play in.
        path: A name that ends in `.gif`.
        steps: How many steps to show.
        seed: It draws the run.

    Raises:
        InputError: The suffix is wrong, or the result cannot be played.

    Examples:
        >>> eq.animate(eq.solve(eq.games.hunt(), eq.Correlated()), "hunt.gif", steps=1)
    """
    check_picture("animate", path)
    from equipoise.report.animation import gif

    picture = gif(solution, whole_number("steps", steps), whole_number("seed", seed, least=0))
    with atomic_write(path) as file:
        file.write(picture)


def write_report(result: Result, path: PathLike) -> None:
    """Write one HTML page with the verdict, tables, plot and animation. It needs the extra `plot`.

    The page has no script and loads nothing, so it works offline and can be mailed.

    Args:
        result: A solution, a `Learned` or a `Sweep`.
        path: A name that ends in `.html`.

    Raises:
        InputError: The suffix is wrong, or the file cannot be written.

    Examples:
        >>> dilemma = eq.FiniteGame.normal_form([[[3, 0], [5, 1]], [[3, 5], [0, 1]]])
        >>> eq.write_report(eq.solve(dilemma, eq.Nash()), "dilemma.html")
    """
    check_picture("report", path)
    from equipoise.report.page import html

    page = html(result, plot(result), whole=True)
    with atomic_write(path) as file:
        file.write(page.encode(errors="xmlcharrefreplace"))


def notebook_html(result: Result) -> str | None:
    """The verdict, tables and plot for a notebook; None, for plain text, without the extra."""
    try:
        _check_extra()
    except MissingExtra:
        return None
    from equipoise.report.page import html

    return html(result, plot(result), whole=False)


def check_picture(role: str, path: PathLike) -> None:
    """Refuse a wrong suffix or a missing extra, at no cost of imports."""
    if as_path(path).suffix.lower() not in _SUFFIXES[role]:
        raise InputError(
            f"cannot write {path}: its name must end in {' or '.join(_SUFFIXES[role])}"
        )
    _check_extra()


def _check_extra() -> None:
    for module in "matplotlib", "PIL", "jinja2":
        if importlib.util.find_spec(module) is None:
            optional(module, "plot")
