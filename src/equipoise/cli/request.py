"""From the concept's options, as typed, to a concept for one game."""

from __future__ import annotations

import dataclasses
import functools
import operator
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from equipoise.cli.parsing import states_of, value_of
from equipoise.core import concepts, objectives
from equipoise.core.errors import InputError

if TYPE_CHECKING:
    from equipoise.finite.game.game import FiniteGame

CONCEPTS: dict[str, Any] = concepts.known()
_PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")


@dataclasses.dataclass(frozen=True)
class ConceptRequest:
    """The concept options as typed, which take their meaning from a game's labels."""

    concept: str | None = None
    avoid: Sequence[str] | None = None
    visit: Sequence[str] | None = None
    balance: Sequence[str] | None = None
    maximize: str | None = None
    limits: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.concept is not None and self.concept not in CONCEPTS:
            raise InputError(f"unknown concept {self.concept!r}; choose {', '.join(CONCEPTS)}")
        if self.maximize and (self.avoid or self.visit or self.balance):
            raise InputError(
                "--maximize is one objective, and --avoid, --visit or --balance another; keep one, "
                "and make the other a requirement, as in --limit 'S,S<=0.05'"
            )

    @property
    def placeholders(self) -> set[str]:
        """The names in braces, which a sweep fills in."""
        return {name for text in self._texts for name in _PLACEHOLDER.findall(text)}

    def filled(self, values: Mapping[str, Any]) -> ConceptRequest:
        def fill(texts: Sequence[str] | None) -> list[str]:
            return [
                _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), text)
                for text in texts or ()
            ]

        lists: Any = {
            name: fill(getattr(self, name)) for name in ("avoid", "visit", "balance", "limits")
        }
        return dataclasses.replace(self, **lists)

    def for_game(self, game: Any) -> concepts.Concept:
        fitting = [name for name, own in CONCEPTS.items() if game.kind in own.kinds]
        if (name := self.concept or fitting[0]) not in fitting:
            needed = " or ".join(CONCEPTS[name].kinds)
            raise InputError(
                f"--concept {name} needs a {needed} game; choose {' or '.join(fitting)}"
            )
        if not (self._texts or self.maximize is not None):
            return CONCEPTS[name]()
        if not issubclass(CONCEPTS[name], concepts.Mediated):
            raise InputError(
                f"objectives and limits choose among the correlated or coarse equilibria of a "
                f"finite game; they do not go with the concept {name}"
            )
        terms: list[objectives.Objective] = []
        if self.avoid:
            terms.append(objectives.Safety(states_of(",".join(self.avoid), game)))
        terms += [_frequency(text, game) for text in self.visit or ()]
        terms += [_fairness(text, game) for text in self.balance or ()]
        if self.maximize is not None:
            if (worth := _worth(self.maximize, game)) is None:
                raise InputError(
                    f"--maximize takes welfare, least or value:PLAYER, not {self.maximize!r}"
                )
            terms.append(worth)
        objective = functools.reduce(operator.add, terms) if terms else None
        return CONCEPTS[name](objective, [_limit(text, game) for text in self.limits or ()])

    @property
    def _texts(self) -> list[str]:
        lists = self.avoid, self.visit, self.balance, self.limits
        return [text for texts in lists for text in texts or ()]


def _level(text: str, whole: str) -> float:
    if not isinstance(level := value_of(text), int | float):
        raise InputError(f"in {whole!r}, {text.strip()!r} is not a number")
    return level


def _frequency(text: str, game: FiniteGame) -> objectives.Frequency:
    states, equals, share = text.rpartition("=")
    if not equals:
        raise InputError(f"--visit takes states and their share, as in S,S=0.25, not {text!r}")
    return objectives.Frequency(states_of(states, game), _level(share, text))


def _fairness(text: str, game: FiniteGame) -> objectives.Fairness:
    fault = InputError(f"--balance takes two sets of states, as in S,S:S,S, not {text!r}")
    for colon in re.finditer(":", text):  # labels may hold colons too
        try:
            sets = (states_of(part, game) for part in (text[: colon.start()], text[colon.end() :]))
            return objectives.Fairness(*sets)
        except InputError as error:
            fault = error
    raise fault


def _worth(text: str, game: FiniteGame) -> objectives.Objective | None:
    if text.startswith("value:"):
        return objectives.Value(game.players[game.player_index(text.removeprefix("value:"))])
    return {"welfare": objectives.Welfare(), "least": objectives.Egalitarian()}.get(text)


def _limit(text: str, game: FiniteGame) -> objectives.Limit:
    if not (found := re.fullmatch(r"\s*(.+?)\s*([<>]=)([^<>]+)", text)):
        raise InputError(f"--limit takes a requirement such as 'S,S<=0.05', not {text!r}")
    subject, relation, level = found.groups()
    worth = None if subject in game.states else _worth(subject, game)
    limited = worth or objectives.Share(states_of(subject, game))
    return objectives.Limit(limited, relation, _level(level, text))
