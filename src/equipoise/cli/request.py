"""From the concept's options, as typed, to a concept for one game."""

from __future__ import annotations

import dataclasses
import functools
import operator
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from equipoise.cli.options import CONCEPTS_BY_KIND
from equipoise.cli.parsing import states_of, value_of
from equipoise.core import concepts, objectives
from equipoise.core.errors import InputError

if TYPE_CHECKING:
    from equipoise.finite.game.game import FiniteGame

CONCEPTS: dict[str, Any] = concepts.known()
_LISTS = "avoid", "visit", "balance", "limits", "constraints"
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
    minimize: str | None = None
    constraints: Sequence[str] | None = None
    scale: str | None = None

    def __post_init__(self) -> None:
        if self.concept is not None and self.concept not in CONCEPTS:
            raise InputError(f"unknown concept {self.concept!r}; choose {', '.join(CONCEPTS)}")
        if self.maximize is not None and self.minimize is not None:
            raise InputError("give one of --maximize and --minimize, and make the other a --limit")
        if (self.maximize or self.minimize) and (self.avoid or self.visit or self.balance):
            raise InputError(
                f"--{'maximize' if self.maximize else 'minimize'} is one objective, and --avoid, "
                "--visit or --balance another; keep one, "
                "and make the other a requirement, as in --limit 'S,S<=0.05'"
            )

    @property
    def placeholders(self) -> set[str]:
        """The names in braces, which a sweep fills in."""
        texts = *self._texts, self.scale or ""
        return {name for text in texts for name in _PLACEHOLDER.findall(text)}

    @property
    def inputs(self) -> list[str]:
        """The files of costs that it names."""
        subjects = (re.split("[<>]=", text or "")[0].strip() for text in self._subjects)
        return [text.removeprefix("cost:") for text in subjects if text.startswith("cost:")]

    def filled(self, values: Mapping[str, Any]) -> ConceptRequest:
        def fill(texts: Sequence[str] | None) -> list[str]:
            return [
                _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), text)
                for text in texts or ()
            ]

        lists: Any = {name: fill(getattr(self, name)) for name in _LISTS}
        return dataclasses.replace(self, **lists, scale=self.scale and fill([self.scale])[0])

    def for_game(self, game: Any) -> concepts.Concept:
        fitting = CONCEPTS_BY_KIND[game.kind]
        implied = "logit" if self.scale is not None else "nash" if self.constraints else fitting[0]
        if (name := self.concept or implied) not in fitting:
            needed = " or ".join(CONCEPTS[name].kinds)
            raise InputError(
                f"--concept {name} needs a {needed} game; choose {' or '.join(fitting)}"
            )
        if self.scale is not None and name != "logit":
            raise InputError(f"--scale goes with the concept logit, not with {name}")
        if self.constraints and name != "nash":
            raise InputError(f"--constraint goes with the concept nash, not with {name}")
        if not self._texts and self.maximize is None and self.minimize is None:
            scale = [] if self.scale is None else [_level(self.scale, f"--scale {self.scale}")]
            return CONCEPTS[name](*scale)
        if game.kind != "finite" or not issubclass(CONCEPTS[name], concepts.Chosen):
            raise InputError(
                f"objectives and limits choose among the correlated, coarse or Nash equilibria of "
                f"a finite game; they do not go with the concept {name} in a {game.noun}"
            )
        terms: list[objectives.Objective] = []
        if self.avoid:
            terms.append(objectives.Safety(states_of(",".join(self.avoid), game)))
        terms += [_frequency(text, game) for text in self.visit or ()]
        terms += [_fairness(text, game) for text in self.balance or ()]
        for flag, text in ("--maximize", self.maximize), ("--minimize", self.minimize):
            if text is None:
                continue
            if (worth := _worth(text, game)) is None:
                raise InputError(
                    f"{flag} takes welfare, least, value:PLAYER or cost:FILE, not {text!r}"
                )
            terms.append(worth if worth.maximised == (flag == "--maximize") else -worth)
        objective = functools.reduce(operator.add, terms) if terms else None
        limits = [_limit("--limit", text, game) for text in self.limits or ()]
        if self.constraints:
            binding = [_limit("--constraint", text, game) for text in self.constraints]
            return concepts.Nash(objective, limits, binding)
        return CONCEPTS[name](objective, limits)

    @property
    def _texts(self) -> list[str]:
        return [text for name in _LISTS for text in getattr(self, name) or ()]

    @property
    def _subjects(self) -> list[str | None]:
        return [self.maximize, self.minimize, *self._texts]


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
    if text.startswith("cost:"):
        from equipoise.files import load_cost

        name = text.removeprefix("cost:")
        return load_cost(name, game) if Path(name).suffix else objectives.Cost(name)
    if text.startswith("value:"):
        return objectives.Value(game.players[game.player_index(text.removeprefix("value:"))])
    return {"welfare": objectives.Welfare(), "least": objectives.Egalitarian()}.get(text)


def _limit(flag: str, text: str, game: FiniteGame) -> objectives.Limit:
    if not (found := re.fullmatch(r"\s*(.+?)\s*([<>]=)([^<>]+)", text)):
        raise InputError(f"{flag} takes a requirement such as 'S,S<=0.05', not {text!r}")
    subject, relation, level = found.groups()
    worth = None if subject in game.states else _worth(subject, game)
    limited = worth or objectives.Share(states_of(subject, game))
    return objectives.Limit(limited, relation, _level(level, text))
