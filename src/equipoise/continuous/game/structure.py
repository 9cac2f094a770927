"""What a game's traced functions show: their form, their branches, and rules for expectations."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from equipoise.continuous.compiled import compiled
from equipoise.continuous.game.branches import Branches
from equipoise.continuous.game.form import SMOOTH, STEPPED, form_of
from equipoise.continuous.game.noise import Rule
from equipoise.continuous.game.quadrature import Cuts, Quadrature, cuts_of

if TYPE_CHECKING:
    from equipoise.continuous.game.game import ContinuousGame, Function


class Structure:
    """The analysis of one game; each part is worked out when it is first asked for."""

    def __init__(self, game: ContinuousGame) -> None:
        self._game = game

    def form(self, function: Function, of_noise: bool = False) -> int:
        """The proven form of a function of (x, u, flat noise): in (x, u), or in the noise."""
        point = self._game.initial, self._game.action_box.least, self._game.distribution.mean
        found: int = self._game.derived(
            ("form", function, of_noise),
            lambda: form_of(function, point, [2] if of_noise else [0, 1]),
        )
        return found

    @cached_property
    def rough(self) -> bool:
        """Whether rewards or dynamics may have a kink or step in (x, u), or constraints a step."""
        limits = self.form(lambda x, u, _: self._game.constraint_values(x, u))
        return (
            max(self.form(self._game.stage_rewards), self.form(self._game.transition)) > SMOOTH
            or limits == STEPPED
        )

    @property
    def stepped(self) -> bool:
        """Whether rewards or dynamics may have a step in (x, u)."""
        return STEPPED in (self.form(self._game.stage_rewards), self.form(self._game.transition))

    @cached_property
    def noise_form(self) -> int:
        """The form of rewards and dynamics in the noise."""
        forms = (
            self.form(function, of_noise=True)
            for function in (self._game.stage_rewards, self._game.transition)
        )
        return max(forms) * self._game.distribution.random

    @cached_property
    def noise_steps(self) -> bool:
        """Whether a draw can tip a step: now, inside its sampler, or through the next state."""
        inside = self._game.distribution.sampled and self.noise_branches
        return self.noise_form == STEPPED or ((inside or self.stepped) and self.noise_form > 0)

    @cached_property
    def noise_branches(self) -> bool:
        """Whether the noise meets any branch point, of a step or of a kink."""
        if not self._game.distribution.readable:
            return self.noise_form > SMOOTH
        return any(len(cuts.fixed) or cuts.moving or cuts.countless for cuts in self.noise_cuts)

    @cached_property
    def branches(self) -> Branches:
        return Branches(self._game)

    @cached_property
    def noise_cuts(self) -> list[Cuts]:
        """How each standard coordinate of the noise branches; empty if all is proved smooth."""
        suspect = self.noise_form > SMOOTH or self.rough or self._game.distribution.sampled
        return (
            cuts_of(self._game)
            if self.noise_form and self._game.distribution.readable and suspect
            else []
        )

    def quadrature(self, size: int) -> Quadrature:
        """Rules of about `size` nodes that are cut wherever the noise branches."""
        found: Quadrature = self._game.derived(
            ("quadrature", size), lambda: Quadrature(self._game, size)
        )
        return found

    def rule(self, size: int, seed: int = 0) -> Rule:
        """One rule for all points. It is cut rightly unless branch points move with (x, u)."""
        if not self.noise_branches:
            return self._game.distribution.rule(size, seed)
        x, u = np.split(
            self.branches.probes[0], np.cumsum([self._game.states.size, self._game.owners.size])
        )[:2]
        rule: Rule = self._game.derived(
            ("rule", size), lambda: Rule(*map(np.array, compiled(self.quadrature(size))(x, u)))
        )
        return rule
