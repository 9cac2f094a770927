"""Numbers and names in words, shared by the terminal, the plots and the page."""

from __future__ import annotations

from typing import Any

import numpy as np


def figure(value: Any, digits: int = 6) -> str:
    """A number to so many significant digits; nothing for None, and other things as they are."""
    if isinstance(value, float | np.floating):
        return f"{value + 0.0:.{digits}g}"
    return "" if value is None else str(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def player_name(label: str) -> str:
    """A label that reads as a player in a sentence or a legend."""
    return f"player {label}" if label.isdigit() else label
