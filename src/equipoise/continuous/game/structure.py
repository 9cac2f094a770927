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

_FEW_VALUES = 48  # of categorical noise


class Structure:
    """The analysis of one game; each part is worked out when it is first asked for."""

    def __init__(self, game: ContinuousGame) -> None:
        self._game, self._noise = game, game.distribution
        self._functions = game.stage_rewards, game.outcomes

    def form(self, function: Function, of_noise: bool = False) -> int:
        """The proven form of a function of (x, u, flat noise): in (x, u), or in the noise.

        The whole entries of x are held fixed.
        """
        game, varying = self._game, (2,) if of_noise else (0, 1)
        point = game.initial, game.action_box.least, self._noise.mean
        given = function, point, varying, game.states.integer
        return game.derived(("form", function, varying), lambda: form_of(*given))

    @cached_property
    def rough(self) -> bool:
        """Whether rewards or dynamics may have a kink or step in (x, u), or constraints a step."""
        limits = self.form(lambda x, u, _: self._game.constraint_values(x, u))
        if max(map(self.form, self._functions)) > SMOOTH or limits == STEPPED:
            return True
        return self.cuts_move_with_modes

    @cached_property
    def cuts_move_with_modes(self) -> bool:
        """Whether the noise may branch at points that depend on the step or on whole entries."""
        if not self._game.states.integer.any() or self.noise_form <= SMOOTH:
            return False
        return any(cuts.moving or cuts.countless for cuts in self.noise_cuts)

    @cached_property
    def chances_move(self) -> bool:
        """Whether a lottery's chances depend on the actions or on real entries of the state."""
        game = self._game
        return game.stated.draws_lots and self.form(lambda *at: game.outcomes(*at).chances) > 0

    @cached_property
    def listed(self) -> Rule | None:
        """All values of categorical noise, unless they are many and fewer nodes will serve."""
        every, game = self._noise.listed, self._game
        if every is None or len(every.weights) <= _FEW_VALUES:
            return every
        forms = [self.form(own, of_noise) for own in self._functions for of_noise in (False, True)]
        whole = game.states.integer[: len(game.state_names)].any()
        return every if whole or max(forms) > SMOOTH else None

    @property
    def stepped(self) -> bool:
        """Whether rewards or dynamics may have a step in (x, u)."""
        return STEPPED in map(self.form, self._functions)

    @cached_property
    def noise_form(self) -> int:
        """The form of rewards and dynamics in the noise. Listed values meet no branch points."""
        form = max(self.form(own, of_noise=True) for own in self._functions) * self._noise.felt
        return form if self._noise.listed is None else min(form, SMOOTH)

    @cached_property
    def noise_steps(self) -> bool:
        """Whether a draw can tip a step: now, inside its sampler, or through the next state."""
        inside = self._noise.sampled and self.noise_branches
        return self.noise_form == STEPPED or ((inside or self.stepped) and self.noise_form > 0)

    @cached_property
    def noise_branches(self) -> bool:
        """Whether the noise meets any branch point, of a step or of a kink."""
        if not self._noise.readable:
            return self.noise_form > SMOOTH
        return any(len(cuts.fixed) or cuts.moving or cuts.countless for cuts in self.noise_cuts)

    @cached_property
    def branches(self) -> Branches:
        return Branches(self._game)

    @cached_property
    def noise_cuts(self) -> list[Cuts]:
        """How each standard coordinate of the noise branches; empty if all is proved smooth."""
        if self._noise.listed is not None:
            return []
        suspect = self.noise_form > SMOOTH or self.rough or self._noise.sampled
        return cuts_of(self._game) if self.noise_form and self._noise.readable and suspect else []

    def quadrature(self, size: int) -> Quadrature:
        """Rules of about `size` nodes that are cut wherever the noise branches."""
        return self._game.derived(("quadrature", size), lambda: Quadrature(self._game, size))

    def rule(self, size: int, seed: int = 0) -> Rule:
        """One rule for all points. It is cut rightly unless branch points move with (x, u)."""
        if not self.noise_branches:
            return self.listed or self._noise.rule(size, seed)
        x, u, _ = self.branches.parts(self.branches.probes[0])
        kernel = compiled(self.quadrature(size))
        return self._game.derived(("rule", size), lambda: Rule(*map(np.array, kernel(x, u))))
