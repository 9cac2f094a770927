"""The ridge functions of a rule, and the weighted regression that sets their weights.

Players who are alike share their weights. Each sees its own entries of the state as they are, and
those of other like players through their mean.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from equipoise.continuous.control.likeness import Swap, swaps_of
from equipoise.continuous.control.payoffs import Payoffs
from equipoise.continuous.game.fitted_rules import Ridges
from equipoise.continuous.game.modes import Modes
from equipoise.core.arrays import Floats, Integers

_STIFFNESS = 1e-7  # keeps weights that the samples do not determine where they are


@dataclass(frozen=True, eq=False)
class Basis:
    """Group g of the `rule` has the weights of the group `kinds[g]`.

    Its first ridge function is constant, and the next `size` are the entries that it sees.
    """

    rule: Ridges
    kinds: Integers
    size: int

    @classmethod
    def affine(cls, payoffs: Payoffs) -> Basis:
        game, swaps = payoffs.game, swaps_of(payoffs)
        kinds, owners = np.array([swap.first for swap in swaps]), payoffs.controls.argmax(axis=0)
        if len(set(kinds)) == len(kinds):  # all then see the same, and so make one group
            kinds, owners, swaps = kinds[:1], 0 * owners, swaps[:1]
        real = ~game.states.integer
        views = [_view(swaps, swap.first, real)[swap.states] for swap in swaps]
        size, radius = max(view.shape[1] for view in views), game.region.span[:, None] / 2
        padded = [np.pad(view / radius, [(0, 0), (1, size - view.shape[1])]) for view in views]
        directions = np.stack(padded, axis=1)
        shifts = np.eye(size + 1)[0] - np.tensordot(game.region.at(0.5), directions, 1)
        slots, modes = np.arange(len(owners)) - owners.searchsorted(owners), Modes.of(game.playing)
        weights = np.zeros((int(modes.total), len(kinds), size + 1, slots.max() + 1))
        places = owners * weights.shape[3] + slots
        return cls(
            Ridges(directions, shifts, np.zeros(size + 1), weights, places, modes), kinds, size
        )

    def widened(self, x: Floats, knots: int, oblique: int, rng: np.random.Generator) -> Basis:
        """With more sigmoids among the states `x`: `knots` along each entry, and `oblique` ones."""
        rule, size = self.rule, self.size
        mixed = rng.normal(size=(size, oblique * (size > 1)))
        # Most of what is not additive couples only a few entries.
        mixed *= rng.random(mixed.shape).argsort(axis=0) < rng.choice([2, 2, 3, size], len(mixed.T))
        ways = np.hstack([np.repeat(np.eye(size), knots, axis=1), mixed])
        shares = np.append(
            np.tile((np.arange(knots) + 0.5) / knots, size), rng.random(len(mixed.T))
        )
        steepness = np.where(np.arange(len(shares)) < knots * size, knots / 1.5, 2.5)
        directions = rule.directions[..., 1 : size + 1] @ ways
        shifts = np.zeros(directions.shape[1:])
        for kind in set(self.kinds):
            alike = self.kinds == kind
            along = np.tensordot(x, directions[:, alike], 1).reshape(-1, len(shares))
            low, high = np.quantile(along, [0.005, 0.995], axis=0)
            # Half of the way to a quantile: near where play is, but leaving no wide gap.
            usual = np.sort(along, axis=0)[(shares * len(along)).astype(int), range(len(shares))]
            rate = steepness / np.where(high > low, high - low, np.inf)
            directions[:, alike] *= rate
            shifts[alike] = -rate * (usual + low + shares * (high - low)) / 2
        wider = rule._replace(
            directions=np.concatenate([rule.directions, directions], axis=2),
            shifts=np.hstack([rule.shifts, shifts]),
            bends=np.append(rule.bends, np.ones(len(shares))),
            weights=np.pad(rule.weights, [(0, 0), (0, 0), (0, len(shares)), (0, 0)]),
        )
        return replace(self, rule=wider)

    def moved(self, change: Floats) -> Basis:
        return replace(self, rule=self.rule._replace(weights=self.rule.weights + change))

    def fitted(self, x: Floats, wanted: Floats, emphasis: Floats, smoothing: float = 0) -> Floats:
        """The change of weights that changes the proposals by nearly `wanted` (B, A).

        Errors count by `emphasis` (B, A), and the sigmoids' squared weights by `smoothing`.
        """
        rule, change = self.rule, np.zeros(self.rule.weights.shape)
        modes, (groups, slots) = rule.modes.number(x), np.divmod(rule.places, change.shape[3])
        for mode in np.unique(modes).astype(int):
            rows = np.flatnonzero(modes == mode)
            features = rule.features(x[rows])
            for kind, slot in set(zip(self.kinds[groups], slots, strict=True)):
                own = np.flatnonzero((self.kinds[groups] == kind) & (slots == slot))
                roots = np.sqrt(emphasis[rows][:, own]).ravel()
                design = features[:, groups[own]].reshape(len(roots), -1) * roots[:, None]
                total = roots @ roots + 1e-300
                penalty = smoothing * rule.bends
                pull = design.T @ (roots * wanted[rows][:, own].ravel()) / total
                pull -= penalty * rule.weights[mode, kind, :, slot]
                gram = design.T @ design / total
                gram += np.diag(penalty + _STIFFNESS * (1 + gram.diagonal()))
                change[mode, self.kinds == kind, :, slot] = np.linalg.solve(gram, pull)
        return change


def _view(swaps: list[Swap], player: int, real: np.ndarray) -> Floats:
    """(S, V): means over the real entries that change places while this player keeps its own."""
    orders = [swap.states for swap in swaps if swap.first != player]
    peers = [swap.states for k, swap in enumerate(swaps) if swap.first == player != k]
    orders += [peers[0][other[peers[0]]] for other in peers[1:]]
    entries = np.arange(len(real))
    ends = np.tile(entries, len(orders) + 1), np.concatenate([entries, *orders])
    orbits = connected_components(sparse.coo_array((np.ones(len(ends[0])), ends)))[1]
    members = orbits[:, None] == np.unique(orbits[real])
    return np.asarray(members / members.sum(axis=0))
