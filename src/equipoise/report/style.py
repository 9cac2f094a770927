"""The look that all pictures share. It is set on each figure, never in Matplotlib's settings."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib.figure import Figure

from equipoise.core.storage import PathLike, as_path, atomic_write

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c7a00", "#555555"
INK, MUTED, FAINT, GOOD, BAD = "#222b33", "#6b7683", "#dde2e7", "#1a7f4b", "#c0392b"


class Picture(Figure):
    """A figure that a notebook shows by itself, though pyplot does not hold it."""

    def _repr_png_(self) -> bytes:
        return image_bytes(self, "png")


def new_figure(width: float, height: float, title: str = "", colour: str = INK) -> Figure:
    figure = Picture(figsize=(width, height), dpi=110, layout="constrained", facecolor="white")
    if title:
        figure.suptitle(
            literal(title, int(9 * width)), x=0.01, ha="left", color=colour, weight="bold", size=12
        )
    return figure


def dress(axes: Any, title: str, xlabel: str = "", ylabel: str = "", grid: str = "y") -> None:
    """Give a panel its title, light rules and no box."""
    axes.set_title(literal(title), loc="left", size=10, weight="bold", color=INK)
    axes.set_xlabel(literal(xlabel), size=9, color=MUTED)
    axes.set_ylabel(literal(ylabel), size=9, color=MUTED)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(FAINT)
    axes.tick_params(which="both", labelsize=8.5, length=0, labelcolor=INK)
    axes.set_axisbelow(True)
    if grid:
        axes.grid(axis=grid, color=FAINT, linewidth=0.6)


def legend(axes: Any, **placing: Any) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize=8, framealpha=0.85, edgecolor="none", **placing)


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def line_style(number: int, name: str) -> dict[str, Any]:
    """Dashes as well as colours, since symmetric players' lines lie on each other."""
    dashes = ("-", "--", "-.", ":")[number % 4]
    return {"color": colour(number), "linestyle": dashes, "label": literal(name, 18)}


def literal(text: str, longest: int = 70) -> str:
    """A user's text on one short line, in which Matplotlib sees no mathematics or hidden label."""
    text = "".join(character if character.isprintable() else " " for character in text)
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    return " " * text.startswith("_") + text.replace("$", r"\$")


@contextmanager
def any_script() -> Iterator[None]:
    """Draw a letter that the font lacks as a box, without a warning for each."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def image_bytes(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with any_script():
        figure.savefig(buffer, format=kind, metadata={"Software": None} if kind == "png" else None)
    return buffer.getvalue()


def save_figure(figure: Figure, path: PathLike) -> None:
    picture = image_bytes(figure, as_path(path).suffix.lower().lstrip("."))
    with atomic_write(path) as file:
        file.write(picture)
