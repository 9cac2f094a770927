"""Methods: objects that propose policies, and leave the verdict to the certifier."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar, runtime_checkable

from equipoise.core.errors import InputError
from equipoise.core.game import Game
from equipoise.core.kinds import back_end
from equipoise.core.progress import Budget

if TYPE_CHECKING:
    from equipoise.core.concepts import Concept
    from equipoise.core.search import Judge

J = TypeVar("J", bound="Judge[Any, Any, Any]")
Candidates = Iterator[tuple[str, Any]]  # the name of what found each policy, and the policy


@runtime_checkable
class Method(Protocol):
    """What `solve` takes as a method."""

    def candidates(
        self, game: Any, concept: Concept, /, *, tolerance: float, seed: int
    ) -> Iterable[object]:
        """Policies in the form that `certify` takes."""


class Solver(ABC, Generic[J]):
    """A built-in method. Between its candidates it may read the judge's verdicts."""

    kind: ClassVar[str]  # of the games that it solves

    def objection(self, game: Any, concept: Concept) -> str | None:
        """Why it cannot take this problem, if it cannot."""
        return None

    @property
    def time_factor(self) -> float:
        """How many times the default time limit it may take."""
        return 1

    @abstractmethod
    def propose(self, judge: J, seed: int) -> Candidates:
        """Candidates for `judge.game`. The caller stops asking when the search is over."""

    def candidates(
        self, game: Game, concept: Concept, *, tolerance: float | None = None, seed: int = 0
    ) -> Iterator[object]:
        """Each policy that is better than all before it, in the form that `certify` takes."""
        kind, methods = back_end(game), checked_methods(game, concept, self)
        budget = Budget(kind.default_time_limit(game) * self.time_factor)
        judge = kind.new_judge(game, concept, tolerance or kind.DEFAULT_TOLERANCE, budget)
        return map(judge.published, judge.improvements(methods, seed))


def default_methods(game: Game, concept: Concept) -> list[Method]:
    """List the methods that `solve` tries, in order, where it is given none.

    Args:
        game: A `FiniteGame` or a `ContinuousGame`.
        concept: The concept to solve for.

    Returns:
        A new list, which you may change and pass as `method=`.

    Raises:
        InputError: The concept does not fit the game.

    Examples:
        >>> eq.default_methods(eq.games.hunt(), eq.Correlated())
        [ProximalSweeps(effort=1)]
    """
    concept.check(game.kind)
    return concept.default_methods(game)


def checked_methods(game: Game, concept: Concept, given: object) -> list[Method]:
    defaults = default_methods(game, concept)
    if given is None:
        return defaults
    methods: list[Any] = list(given) if isinstance(given, list | tuple) and given else [given]
    for method in methods:
        foreign = isinstance(method, Solver) and method.kind != game.kind
        if foreign or isinstance(method, type) or not isinstance(method, Method):
            raise InputError(
                f"the method for a {game.noun} must be one such as {_names(defaults)}, or an "
                f"object with candidates(game, concept, *, tolerance, seed), not {method!r}"
            )
        if isinstance(method, Solver) and (objection := method.objection(game, concept)):
            raise InputError(objection)
    return methods


def _names(methods: Sequence[Method]) -> str:
    return " or ".join(f"{type(method).__name__}()" for method in methods)
