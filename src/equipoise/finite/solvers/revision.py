"""The kernels of satisficing: states revise their recommendations, and the policy is evaluated."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from equipoise.core.arrays import Floats, Integers
from equipoise.core.kernels import kernel
from equipoise.finite.solvers.layout import Layout

KEPT, MOVED, MIXES = 0, 1, 2


class Tables(NamedTuple):
    """What satisficing keeps. Where there are N + 1 columns, the last one is the cost's."""

    policy: Floats  # (rows,)
    costs: Floats  # (rows,)
    scores: Floats  # (rows,): the cost to go, less the players' Q-values times their `lean`
    discounts: Floats  # (N + 1,)
    totals: Floats  # (S, N + 1): the values, and the cost to go
    sources: Floats  # (S, N + 1): the pushes on the values, and where play starts
    flows: Floats  # (S, N + 1): the sources carried along play: shadow prices, and visits
    lean: Floats  # (S, N): what a rise of each player's value is worth here, in cost
    slack: Floats  # (S,): the regret that a state may have
    regrets: Floats  # (S,): the most that a player gains by disobeying once, when last seen
    blocked: np.ndarray  # (S,): whether a regret rules out a cheaper row
    status: Integers  # (S,)


class Rule(NamedTuple):
    """How states choose in one round."""

    eager: bool  # to move for a saving, and not only when the slack is broken
    adopt: float  # the share of the slack within which a new row's regret must be
    price: float  # the cost that a whole slack of regret counts as
    saving: float  # the least that is worth a move
    reach: float  # the largest regret that a push may hope to remove
    force: float  # of a push


@kernel
def revise(layout: Layout, states: Integers, tables: Tables, rule: Rule) -> None:
    """Let each of these states keep its recommendation, take a pure one, or ask to mix.

    A state whose cheaper row is blocked pushes the tempted player's values: up after that row,
    and down after the deviation from it.
    """
    policy, totals, scores, lean = tables.policy, tables.totals, tables.scores, tables.lean
    starts, successors, chances = layout.starts, layout.successors, layout.chances
    counts, strides, actions = layout.counts, layout.strides, layout.actions
    rewards, discounts, sources = layout.rewards, tables.discounts, tables.sources
    players, informed = counts.shape[1], layout.informed
    q = np.empty((players, layout.most_rows))
    replies, known = np.empty(q.shape, np.int64), np.full(q.shape, -1)
    gains = np.empty((layout.most_actions, layout.most_actions))

    # Numba inlines these, and unlike inner kernels they count no references to the arrays.
    def onward(row: int, column: int) -> float:
        after = 0.0
        for entry in range(starts[np.uint64(row)], starts[np.uint64(row + 1)]):
            after += chances[entry] * totals[successors[entry], np.uint64(column)]
        return discounts[column] * after

    def reply(state: int, first: int, row: int, player: int) -> int:
        """The player's best reply. Q-values are filled in on first use, and most never are."""
        stride = strides[state, player]
        origin = row - first - actions[row, player] * stride
        if known[player, origin] != state:
            top = origin
            for other in range(counts[state, player]):
                j = origin + other * stride
                q[player, j] = rewards[first + j, player] + onward(first + j, player)
                top = j if q[player, j] > q[player, top] else top
            known[player, origin], replies[player, origin] = state, top
        return replies[player, origin]

    def regret_of_policy(state: int, first: int, last: int, player: int) -> float:
        count, stride, total = counts[state, player], strides[state, player], 0.0
        for signal in range(count if informed else 1):
            for other in range(count):
                gains[signal, other] = 0.0
        for row in range(first, last):
            if policy[row] > 0:
                reply(state, first, row, player)
                own, j = actions[row, player], row - first
                for other in range(count):
                    gain = q[player, j + (other - own) * stride] - q[player, j]
                    gains[own * informed, other] += policy[row] * gain
        for signal in range(count if informed else 1):
            most = 0.0
            for other in range(count):
                most = max(most, gains[signal, other])
            total += most
        return total

    for state in states:
        first, last, regret = layout.offsets[state], layout.offsets[state + 1], 0.0
        for player in range(players):
            regret = max(regret, regret_of_policy(state, first, last, player))
        tables.regrets[state], slack = regret, tables.slack[state]
        broken, price, visits = regret > slack, rule.price / slack, tables.flows[state, players]
        if not (broken or rule.eager):
            continue
        present = 0.0
        for row in range(first, last):
            scores[row] = tables.costs[row] + onward(row, players)
            for player in range(players):
                if lean[state, player] != 0:
                    reply(state, first, row, player)
                    scores[row] -= lean[state, player] * q[player, row - first]
            present += policy[row] * scores[row]
        best, least = -1, np.inf if broken else present + price * regret - rule.saving
        wanted, tempted, bargain, push = -1, 0, 0.0, 0.0
        for row in range(first, last):
            if scores[row] >= least:
                continue
            regret, who, saving = 0.0, 0, present - scores[row]
            for player in range(players):
                if regret <= max(rule.adopt * slack, rule.reach):
                    gain = q[player, reply(state, first, row, player)] - q[player, row - first]
                    if gain > regret:
                        regret, who = gain, player
            if regret <= rule.adopt * slack:
                if scores[row] + price * regret < least:
                    best, least = row, scores[row] + price * regret
            elif regret < rule.reach and saving > bargain * regret:
                wanted, tempted, bargain = row, who, saving / regret
                push = rule.force * visits * saving / np.sqrt(regret)
        tables.blocked[state] = wanted >= 0
        if push > 0:
            deviated = first + reply(state, first, wanted, tempted)
            for row, amount in ((wanted, push), (deviated, -push)):
                for entry in range(starts[row], starts[row + 1]):
                    sources[successors[entry], tempted] += amount * chances[entry]
        if best >= 0:
            for row in range(first, last):
                policy[row] = row == best
        tables.status[state] = MOVED if best >= 0 else MIXES if broken else KEPT


@kernel
def evaluate(layout: Layout, tables: Tables, sweeps: int, accuracy: float, carries: int) -> float:
    """Gauss-Seidel sweeps of the totals, and `carries` of the flows, each to and fro in turn.

    Returns the last change of a value; the sweeps end once that is within `accuracy`.
    """
    policy, totals, flows, discounts = tables.policy, tables.totals, tables.flows, tables.discounts
    (states, columns), size = totals.shape, 0
    for row in range(len(policy)):
        if policy[row] > 0:
            size += int(np.int64(layout.starts[row + 1] - layout.starts[row]))
    # The chain of play, with each state's chance of staying taken out.
    starts, successors = np.zeros(states + 1, np.uint64), np.empty(size, np.uint32)
    chances, stage, stays = np.empty(size), np.zeros(totals.shape), np.empty(totals.shape)
    size = 0
    for state in range(states):
        staying = 0.0
        for row in range(layout.offsets[state], layout.offsets[state + 1]):
            if policy[row] > 0:
                stage[state, columns - 1] += policy[row] * tables.costs[row]
                for player in range(columns - 1):
                    stage[state, player] += policy[row] * layout.rewards[row, player]
                for entry in range(layout.starts[row], layout.starts[row + 1]):
                    successor, chance = layout.successors[entry], layout.chances[entry]
                    if successor == state:
                        staying += policy[row] * chance
                    else:
                        successors[size], chances[size] = successor, policy[row] * chance
                        size += 1
        starts[state + 1] = size
        for column in range(columns):
            stays[state, column] = 1 / (1 - discounts[column] * staying)
    change, one = 0.0, np.uint64(1)
    for sweep in range(sweeps):
        change = 0.0
        for index in range(states):
            here = np.uint64(index if sweep % 2 else states - 1 - index)
            for column in range(np.uint64(columns)):
                after = 0.0
                for entry in range(starts[here], starts[here + one]):
                    after += chances[entry] * totals[successors[entry], column]
                total = (stage[here, column] + discounts[column] * after) * stays[here, column]
                if column < columns - 1:
                    change = max(change, abs(total - totals[here, column]))
                totals[here, column] = total
        if change <= accuracy:
            break
    if not carries:
        return change
    unpassed = np.empty(flows.shape)
    for state in range(states):
        for column in range(columns):
            kept = flows[state, column] / stays[state, column]
            unpassed[state, column] = tables.sources[state, column] - kept
    for sweep in range(carries + 1):  # the first only finds what the old flows leave unpassed
        for index in range(states):
            here = np.uint64(index if sweep % 2 else states - 1 - index)
            for column in range(np.uint64(columns)):
                passed = flows[here, column]
                if sweep:
                    passed = unpassed[here, column] * stays[here, column]
                    flows[here, column] += passed
                    unpassed[here, column] = 0.0
                for entry in range(starts[here], starts[here + one]):
                    amount = discounts[column] * chances[entry] * passed
                    unpassed[successors[entry], column] += amount
    return change
