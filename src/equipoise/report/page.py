"""A result as HTML: a whole page for a file, or a fragment for a notebook."""

from __future__ import annotations

import base64
from typing import TYPE_CHECKING

import jinja2

from equipoise.core.kinds import back_end
from equipoise.core.progress import report
from equipoise.report.animation import can_animate, gif
from equipoise.report.facts import numeric_columns
from equipoise.report.style import image_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from equipoise.core.result import Result

_PAGE_ROWS, _NOTEBOOK_ROWS = 100, 8
_STEPS = 20


def html(result: Result, figure: Figure, *, whole: bool) -> str:
    report("drawing the plot")
    images = [("Plot", "png", image_bytes(figure, "png"))]
    # Play in a finite game of one state goes nowhere.
    if whole and can_animate(result) and result.values.shape[:-1] != (1,):
        report("drawing the animation")
        images.append(("Animation of play", "gif", gif(result, _STEPS, seed=0)))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("equipoise.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(
        whole=whole,
        name=getattr(getattr(result, "game", None), "name", None),
        facts=back_end(result).facts(result, _PAGE_ROWS if whole else _NOTEBOOK_ROWS),
        images=[(title, kind, base64.b64encode(data).decode()) for title, kind, data in images],
        numeric_columns=numeric_columns,
    )
