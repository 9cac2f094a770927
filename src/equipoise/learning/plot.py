"""The figure of a learning run."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from equipoise.learning.presenting import policy_of_log
from equipoise.learning.result import Learned
from equipoise.report import style
from equipoise.report.style import INK, colour, dress


def figure(learned: Learned) -> Figure:
    history = learned.history
    if fit := policy_of_log(learned):
        picture = fit.plot()
        title = f"LEARNED a {learned.concept.title}, shown in the game fitted to the log"
        title += f"; true gap at most {history[-1].gap:.3g}"
        picture.suptitle(title, x=0.01, ha="left", color=INK, weight="bold", size=12)
        return picture
    panels = {"Value from the start (an estimate)": [own.value for own in history]}
    if any(own.gap is not None for own in history):
        panels["Gap (a confidence bound)"] = [own.gap or np.nan for own in history]
    if learned.violations:
        panels["Steps that broke a constraint"] = [own.violations for own in history]
    title = f"Learning a {learned.concept.title}: {learned.method}"
    picture = style.new_figure(2 + 3.8 * len(panels), 3.6, title)
    for place, (name, values) in enumerate(panels.items()):
        axes = picture.add_subplot(1, len(panels), place + 1)
        marker = "o" if len(history) <= 40 else ""
        axes.plot([own.steps for own in history], values, marker=marker, ms=4, color=colour(place))
        if name.startswith("Gap") and not np.isnan(values).all():
            axes.set_yscale("log")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        dress(axes, name, "steps")
    return picture
