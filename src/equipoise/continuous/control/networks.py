"""Untrained networks, scaled to a game."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from equipoise.continuous.game.policies import Network
from equipoise.continuous.game.spaces import Box
from equipoise.core.arrays import Floats, Integers

_MOST_MARKS = 400  # values of a whole entry that each get an input


def new_network(
    region: Box, origin: Floats, unit: Floats, box: Box | None, width: int, seed: int
) -> Network:
    """A network of two hidden layers that starts by proposing `origin` in every state.

    Its output moves in `unit`s, and bends into `box` if one is given.
    """
    marked = np.flatnonzero(region.integer & (region.width > 1) & (region.width < _MOST_MARKS))
    marks = [(k, level) for k in marked for level in np.arange(region.low[k], region.high[k] + 1)]
    rng, sizes = np.random.default_rng(seed), (region.size + len(marks), width, width)
    hidden = [
        (
            rng.normal(
                0, (2 if k == 0 else 1) / np.sqrt(before if k else region.size), (before, after)
            ),
            rng.normal(0, 0.5, after),
        )
        for k, (before, after) in enumerate(pairwise(sizes))
    ]
    last = np.zeros((width, len(origin))), np.zeros(len(origin))
    box = box or Box(np.full(len(origin), -np.inf), np.inf)
    return Network(
        layers=(*hidden, last),
        bypass=np.zeros((sizes[0], len(origin))),
        centre=region.at(0.5),
        radius=region.span / 2,
        origin=origin,
        unit=unit,
        low=box.low,
        high=box.high,
        marks=np.array(marks).T if marks else None,
    )


def with_affine_fit(untrained: Network, x: Floats, u: Floats) -> Network:
    """The network whose affine part is the least-squares fit of the actions `u` at `x`."""
    seen = np.column_stack([np.ones(len(x)), untrained.features(x)])
    fit = np.linalg.lstsq(seen, (u - untrained.origin) / untrained.unit)[0]
    *hidden, (weights, _) = untrained.layers
    return untrained._replace(layers=(*hidden, (weights, fit[0])), bypass=fit[1:])


def reordered(network: Network, states: Integers, actions: Integers) -> Network:
    """The network of `x[states]`, with its output in the order `actions`; both are swaps."""
    inputs = np.append(states, np.arange(len(states), len(network.bypass)))
    (first, bias), *hidden, (last, level) = network.layers
    marks = network.marks
    return Network(
        layers=((first[inputs], bias), *hidden, (last[:, actions], level[actions])),
        bypass=network.bypass[inputs][:, actions],
        centre=network.centre[states],
        radius=network.radius[states],
        origin=network.origin[actions],
        unit=network.unit[actions],
        low=network.low[actions],
        high=network.high[actions],
        marks=None if marks is None else np.array([states[marks[0].astype(int)], marks[1]]),
    )
