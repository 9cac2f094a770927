"""What an environment can do wrong."""

from __future__ import annotations

from typing import TYPE_CHECKING

from equipoise.core.errors import InputError

if TYPE_CHECKING:
    from equipoise.learning.result import Learned


class EnvironmentFailed(InputError):
    """The environment raised, or gave something that is not finite or has the wrong shape.

    `result` holds what was learned from the steps before, or None if there were too few.
    """

    result: Learned | None = None
