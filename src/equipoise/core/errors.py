"""What can go wrong, as exceptions that users may catch."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from equipoise.core.solution import Solution


class InputError(ValueError):
    """The input is wrong. It is a `ValueError`, whose message names the place and the cause."""


class NotCertified(RuntimeError):
    """No candidate passed the certifier, which does not prove that there is no equilibrium.

    Attributes:
        solution: The best candidate, whose `certificate` says by how much it fails.
    """

    def __init__(self, message: str, solution: Solution) -> None:
        super().__init__(message)
        self.solution = solution

    def __reduce__(self) -> tuple[type[NotCertified], tuple[str, Solution]]:
        return type(self), (str(self), self.solution)


class Impossible(NotCertified):
    """A `NotCertified` with a proof that there is no equilibrium, or none within the limits."""


class MissingExtra(ImportError):
    """An optional dependency is absent; the message gives the install command."""


def optional(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of the package's extras."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"this needs {error.name}; in the Equipoise folder, run: pip install '.[{extra}]'"
        ) from error
