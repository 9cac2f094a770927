"""Play as a GIF: a stage on the left, and on the right curves that grow step by step."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from equipoise.core.errors import InputError
from equipoise.core.kinds import back_end
from equipoise.core.solution import Solution
from equipoise.report import style

if TYPE_CHECKING:
    from equipoise.core.result import Result

MAX_STEPS = 500
_MILLISECONDS_A_STEP = 720


class Show(NamedTuple):
    """One run of play, ready to draw.

    `pose(step, part)` sets the moving artists for `part` of the way through a step, and returns
    them. `curves` is (steps + 1, K), with a name for each. A step's first frame lasts the share
    `pause` of its time.
    """

    pose: Callable[[int, float], Sequence[Any]]
    frames_a_step: int
    curves: np.ndarray
    curve_names: Sequence[str]
    curve_title: str
    pause: float


def can_animate(result: Result) -> TypeGuard[Solution]:
    """Play needs the game, and a policy that is a distribution."""
    return (
        isinstance(result, Solution)
        and result.game is not None
        and bool(np.isfinite(result.certificate.gain))
    )


def gif(solution: Result, steps: int, seed: int) -> bytes:
    if not can_animate(solution):
        raise InputError("an animation needs a solution that holds its game and a playable policy")
    if steps > MAX_STEPS:
        raise InputError(f"an animation has at most {MAX_STEPS} steps, not {steps:,}")
    name = getattr(solution.game, "name", None) or "play"
    title = name[:58] + " (not certified)" * (not solution.certified)
    figure = style.new_figure(8, 3.9, title)
    figure.set_dpi(90)
    stage, chart = figure.subplots(1, 2, width_ratios=[1.7, 1])
    stage.set_axis_off()
    show = back_end(solution).show(stage, solution, steps, seed)
    lines = chart.plot(show.curves[:, : len(style.COLOURS)], linewidth=1.8)
    for number, line in enumerate(lines):
        line.set(**style.line_style(number, show.curve_names[number]))
    style.dress(chart, show.curve_title, "step")
    style.legend(chart)
    with style.any_script():
        frames = _frames(FigureCanvasAgg(figure), show, lines, steps)
    return _encoded(frames, show.frames_a_step, show.pause)


def _frames(canvas: Any, show: Show, lines: list[Any], steps: int) -> list[Image.Image]:
    """Draw what stands still once, and only the moving artists for each frame."""
    for artist in (*show.pose(0, 0.0), *lines):
        artist.set_animated(True)
    canvas.draw()
    backdrop = canvas.copy_from_bbox(canvas.figure.bbox)
    frames = []
    for step in range(steps):
        for number, line in enumerate(lines):
            line.set_data(range(step + 2), show.curves[: step + 2, number])
        for part in np.arange(show.frames_a_step) / show.frames_a_step:
            canvas.restore_region(backdrop)
            for artist in (*show.pose(step, part), *lines):
                canvas.figure.draw_artist(artist)
            frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    return frames


def _encoded(frames: list[Image.Image], frames_a_step: int, pause: float) -> bytes:
    """One palette for all frames keeps colours steady, and lets the file store only changes."""
    sample = frames[:: max(1, len(frames) // 5)] + frames[-1:]
    strip = Image.fromarray(np.concatenate([np.asarray(frame)[::2, ::2] for frame in sample]))
    palette = strip.quantize(96, Image.Quantize.FASTOCTREE)
    # Pillow matches colours coarsely, so the entry that it picks for the background is a near miss.
    paper = Image.new("RGB", (1, 1), "white").quantize(palette=palette, dither=Image.Dither.NONE)
    colours = np.reshape(palette.getpalette() or [], (-1, 3))
    colours[np.asarray(paper)[0, 0]] = 255
    palette.putpalette(colours.ravel().tolist())
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    moving = (1 - pause) * _MILLISECONDS_A_STEP / max(frames_a_step - 1, 1)
    durations = [pause * _MILLISECONDS_A_STEP, *[moving] * (frames_a_step - 1)]
    buffer = io.BytesIO()
    first.save(
        buffer, "GIF", save_all=True, append_images=rest, loop=0, optimize=False,
        duration=durations * (len(frames) // frames_a_step),
    )  # fmt: skip
    return buffer.getvalue()
