"""The figure of a sweep."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from equipoise.report import style
from equipoise.report.style import BAD, colour, dress, literal
from equipoise.report.wording import figure as shown
from equipoise.sweeps.result import SUCCESSES, Sweep

_NOT_PLOTTED = "seed", "status", "reason", "gain", "bound"
_OURS = "gap", "objective", "welfare", "violations"
_MOST_PANELS = 6


def figure(sweep: Sweep) -> Figure:
    """Each figure against the parameter with the most values; a line per setting of the others."""
    columns = sweep.columns
    sizes = {name: len(set(map(repr, columns[name]))) for name in (*sweep.parameters, "seed")}
    varied = [name for name in sweep.parameters if sizes[name] > 1]
    across = max(varied, key=sizes.__getitem__, default="seed")
    others = [name for name in varied if name != across]
    # A certified gap is only noise, but a learner's is what more steps should lower.
    left_out = {*_NOT_PLOTTED, "gap"} if "certified" in columns["status"] else {*_NOT_PLOTTED}
    if not any(columns.get("violations", ())):
        left_out.add("violations")
    names = [
        name
        for name, column in columns.items()
        if name not in (*sweep.parameters, *left_out)
        and any(isinstance(value, Real) for value in column)
    ]
    objective, welfare = np.array([columns["objective"], columns["welfare"]], float)
    if "objective" in names and np.allclose(objective, welfare, rtol=1e-9, atol=0, equal_nan=True):
        names.remove("objective")
    names.sort(key=lambda name: name in _OURS or name.startswith("value_"))  # measures lead
    part = f" (the first {_MOST_PANELS} of {len(names)} figures)" * (len(names) > _MOST_PANELS)
    names = names[:_MOST_PANELS] or ["welfare"]
    wide = 2 if len(names) == 4 else min(len(names), 3)
    tall = -(-len(names) // wide)
    picture = style.new_figure(1.5 + 3.3 * wide, 0.5 + 3 * tall, f"Sweep over {across}{part}")
    lines = defaultdict(list)
    for row in sweep.rows:
        lines[", ".join(f"{name}={shown(row[name])}" for name in others)].append(row)
    numeric = all(isinstance(value, Real) for value in columns[across])
    for place, name in enumerate(names):
        axes = picture.add_subplot(tall, wide, place + 1)
        for number, (label, rows) in enumerate(lines.items()):
            places = [row[across] if numeric else literal(shown(row[across]), 14) for row in rows]
            named = label if number < len(style.COLOURS) else ""
            _draw_line(axes, places, rows, name, colour(number), named)
        if numeric and 0 < 200 * min(columns[across]) < max(columns[across]):
            axes.set_xscale("log")
        dress(axes, name, across)
        if not place:
            style.legend(axes)
    return picture


def _draw_line(
    axes: Any,
    places: list[Any],
    rows: Sequence[Mapping[str, Any]],
    name: str,
    tone: str,
    label: str,
) -> None:
    """The mean and range over the seeds that succeeded; a cross on the axis for any other case."""
    found: dict[Any, list[float]] = {place: [] for place in places}
    lost = []
    for place, row in zip(places, rows, strict=True):
        if row["status"] in SUCCESSES and isinstance(row[name], Real):
            found[place].append(row[name])
        else:
            lost.append(place)
    order = list(found) if isinstance(places[0], str) else sorted(found)
    values = [found[place] or [np.nan] for place in order]
    marker = "o" if len(order) <= 40 else ""
    axes.plot(
        order, list(map(np.mean, values)), marker=marker, ms=4, color=tone, label=literal(label)
    )
    axes.fill_between(
        order, list(map(min, values)), list(map(max, values)), color=tone, alpha=0.2, lw=0
    )
    if lost:
        first = "no certified result" not in axes.get_legend_handles_labels()[1]
        axes.plot(
            lost, [0.03] * len(lost), "x", color=BAD, transform=axes.get_xaxis_transform(),
            label="no certified result" * first,
        )  # fmt: skip
