"""The protocols behind which kinds of game and of result stand, and the one place that picks one.

A back end is a package. Its `__init__.pyi` lists the protocol's members, and each loads on first
use, so that a finite game never pays for JAX.
"""

from __future__ import annotations

import importlib
import pkgutil
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from equipoise.core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from equipoise.adapters.environments import GameEnv
    from equipoise.core.arrays import Arrays
    from equipoise.core.certificate import Certificate
    from equipoise.core.concepts import Concept
    from equipoise.core.methods import Solver
    from equipoise.core.paths import Paths
    from equipoise.core.progress import Budget
    from equipoise.core.records import Record
    from equipoise.core.search import Judge
    from equipoise.learning.blackbox import BlackBox
    from equipoise.learning.learner import Learner, Task
    from equipoise.learning.result import Learned
    from equipoise.report.animation import Show
    from equipoise.report.facts import Facts, Table
    from equipoise.tables.sheet import Columns, Sheet

G = TypeVar("G", contravariant=True)  # a game
P = TypeVar("P")  # a policy, in the form that its kind works with
R = TypeVar("R")  # a result
_Base = TypeVar("_Base")

KINDS = "finite", "continuous"
# By what a thing is called in saved files.
BACK_ENDS = {"learned": "learning", "sweep": "sweeps"} | {
    f"{kind} {thing}": kind for kind in KINDS for thing in ("game", "solution")
}


class Presenter(Protocol[R]):
    """How a result is described, drawn, tabulated and saved."""

    def facts(self, result: R, rows: int, /) -> Facts:
        """A long table is cut to about so many `rows`, and its title says so."""

    def figure(self, result: R, /) -> Figure: ...
    def columns(self, result: R, /) -> Columns: ...
    def encode(self, result: R, /) -> tuple[Record, Arrays]: ...
    def decode(self, record: Record, arrays: Arrays, /) -> R: ...


class Kind(Presenter[R], Protocol[G, P, R]):
    """All that the verbs need of one kind of game."""

    DEFAULT_TOLERANCE: float

    def default_time_limit(self, game: G, /) -> float: ...
    def built_in_methods(self) -> tuple[Solver[Any], ...]:
        """Those that are tried by default, in order, where they accept the problem."""

    def checked_policy(self, game: G, policy: object, /) -> P: ...
    def certify_policy(
        self, game: G, policy: P, concept: Concept, tolerance: float, budget: Budget, /
    ) -> Certificate: ...
    def new_judge(
        self, game: G, concept: Concept, tolerance: float, budget: Budget, /
    ) -> Judge[Any, P, Any]: ...
    def simulate_play(self, game: G, policy: P, steps: int, runs: int, seed: int, /) -> Paths: ...
    def new_environment(self, game: G, length: int | None, shared_reward: bool, /) -> GameEnv: ...
    def new_learner(self, box: BlackBox, task: Task, /) -> Learner: ...
    def encode_learned(self, learned: Learned, /) -> tuple[Record, Arrays]: ...
    def decode_learned(self, record: Record, arrays: Arrays, /) -> tuple[object, object]:
        """The policy and the fitted game of a `Learned`."""

    def show(self, axes: Axes, solution: R, steps: int, seed: int, /) -> Show: ...
    def fingerprint(self, game: G, /) -> object:
        """Data that differs for any two games, to be digested."""

    def policy_columns(self, policy: Any, states: Any, points: Any, /) -> Columns:
        """The table of a result's `policy`. A solution's `columns` take the same two options."""

    def policy_tables(self, policy: Any, rows: int, /) -> list[Table]:
        """What is worth printing of a policy alone."""

    def check_policy_savable(self, game: G, /) -> None: ...
    def policy_in_sheet(self, game: G, sheet: Sheet, /) -> tuple[P, str | None]:
        """Also the name of the concept that the sheet gives."""

    def policy_in_result(self, game: G, saved: Any, /) -> tuple[P, Concept | str]:
        """Also its concept, or only that concept's name if its states are labelled otherwise."""


def package(name: str) -> Any:
    return importlib.import_module(f"equipoise.{name}")


def noun_of(thing: object) -> str:
    """What a game or result is called in messages and saved files."""
    if (noun := getattr(type(thing), "noun", None)) not in BACK_ENDS:
        raise InputError(
            f"expected a game, a solution or another result, not {type(thing).__name__}"
        )
    return str(noun)


def back_end(thing: object) -> Kind[Any, Any, Any]:
    """For a result that is no solution, it has only the members of `Presenter`."""
    found: Kind[Any, Any, Any] = package(BACK_ENDS[noun_of(thing)])
    return found


def classes_in(folder: ModuleType, base: type[_Base]) -> list[type[_Base]]:
    """The subclasses that a package's files define, so that a new file needs no list changed."""
    files = pkgutil.iter_modules(folder.__path__, f"{folder.__name__}.")
    return [
        member
        for module in (folder, *(importlib.import_module(file.name) for file in files))
        for name, member in vars(module).items()
        if isinstance(member, type) and issubclass(member, base)
        if member.__module__ == module.__name__ and not name.startswith("_")
    ]


if TYPE_CHECKING:
    from equipoise import continuous, finite, learning, sweeps

    _KINDS: tuple[Kind[Any, Any, Any], ...] = finite, continuous
    _PRESENTERS: tuple[Presenter[Any], ...] = learning, sweeps
