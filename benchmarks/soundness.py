"""Try to get a false verdict on a finite game: `python -m benchmarks.soundness [GAMES] [FIRST]`.

Each seeded game mixes modelling idioms, and is solved under an objective or a limit. The result,
an equilibrium found without the product, and spoiled copies go to the certifier, also relabelled,
rescaled and shifted. `benchmarks/exact.py` has the truth. A policy must fail if a player gains
over 1e-7 of its range of returns, or over 1e-4 of an ordinary reward plus its stakes.
"""

import sys
from collections import Counter

import numpy as np
from scipy import sparse

import equipoise as eq
from benchmarks.exact import Truth, pure_equilibrium, truth
from benchmarks.families import Game, random_game
from benchmarks.idioms import idiom_game

TOLERANCE = 1e-7
PLAIN = 1e-4
CONCEPTS = eq.Correlated, eq.CoarseCorrelated, eq.Nash
FAULTS = (
    "certified wrongly", "changed by a disguise", "wrong values", "wrong gains", "false bound",
    "false optimal", "false limit", "false impossible",
)  # fmt: skip


def disguised(
    game: Game, units: np.ndarray, policy: np.ndarray, rng: np.random.Generator
) -> tuple[Game, np.ndarray]:
    """The same game and policy with states, players and actions reordered, in other units."""
    states, players = game.rewards.shape[:2]
    order, seats = rng.permutation(states), rng.permutation(players)
    moves = game.transitions.toarray().reshape(*policy.shape, states)
    tables = np.concatenate(
        [policy[..., None], np.moveaxis(game.rewards[:, seats], 1, -1), moves[..., order]], axis=-1
    )[order].transpose(0, *(1 + seats), -1)
    for axis in range(1, players + 1):
        tables = tables.take(rng.permutation(tables.shape[axis]), axis)
    rewards, moves = tables[..., 1 : 1 + players], tables[..., 1 + players :].reshape(-1, states)
    if moves.sum(axis=1).min() > 1 - 1e-9:
        rewards = rewards + rng.integers(-9, 10, players) * 2.0 ** np.round(np.log2(units[seats]))
    # Powers of two round nothing, so that ties stay ties.
    rewards = np.moveaxis(rewards * 2.0 ** rng.integers(-20, 21, players), -1, 1)
    other = Game(rewards, sparse.csr_array(moves), game.discount, game.initial[order])
    return other, tables[..., 0]


def spoiled(policy: np.ndarray, state: int, amount: float, rng: np.random.Generator) -> np.ndarray:
    """One player trembles to one action in one state; a product stays a product."""
    axis = rng.integers(policy.ndim - 1)
    shape = np.where(np.arange(policy.ndim - 1) == axis, -1, 1)
    pure = np.eye(policy.shape[1 + axis])[rng.integers(policy.shape[1 + axis])].reshape(shape)
    changed = policy.copy()
    changed[state] += amount * (policy[state].sum(axis=axis, keepdims=True) * pure - policy[state])
    return changed


class Trial:
    """One game, and the count of what happened to it."""

    def __init__(self, seed: int) -> None:
        self.rng, self.kind = np.random.default_rng([seed, 1]), CONCEPTS[seed % 3]
        self.arrays, self.units, self.idioms = idiom_game(seed)
        self.game, self.counts = eq.FiniteGame(*self.arrays), Counter(games=1)
        rewards = self.arrays.rewards.swapaxes(0, 1).reshape(len(self.units), -1)
        if self.arrays.transitions.sum(axis=1).min() < 1 - 1e-9:
            rewards = np.pad(rewards, ((0, 0), (0, 1)))
        self.returns = np.ptp(rewards, axis=1).clip(1e-300) / (1 - self.arrays.discount)
        # To a player who is paid nothing else, a big penalty is an ordinary reward in large units.
        steps = np.diff(np.sort(rewards), axis=1)
        least = steps.min(axis=1, where=steps > 0, initial=np.inf)
        self.units = np.maximum(self.units, np.where(least < np.inf, least, 0))

    def run(self, time_limit: float = 10) -> Counter:
        known = pure_equilibrium(self.arrays, self.rng)
        policy = self.solve(known and known[1], time_limit)
        if known:
            self.judge(policy := known[0], known[1])
        state = self.rng.integers(len(policy))
        self.judge(spoiled(policy, state, 1.0, self.rng))
        # A tremble, and then as much of it as is just too much.
        amount, seed = 10.0 ** -self.rng.integers(3, 13), self.rng.integers(2**32)
        if excess := self.judge(spoiled(policy, state, amount, np.random.default_rng(seed))):
            amount = min(1.0, 1.02 * amount / excess)
            self.judge(spoiled(policy, state, amount, np.random.default_rng(seed)))
        return +self.counts

    def judge(self, policy: np.ndarray, true: Truth | None = None) -> float:
        """Count the verdict. Gives the true gain over the most that may pass."""
        true, counts = true or truth(self.arrays, policy, self.kind is eq.Correlated), self.counts
        found, stakes = eq.certify(self.game, policy, self.kind()), true.stakes + self.units
        excess = (true.gains / np.minimum(TOLERANCE * self.returns, PLAIN * stakes)).max()
        counts["policies"] += 1
        counts["policies just too far off"] += 1 < excess < 1.1
        counts["certified wrongly"] += found.holds and excess > 1.0001
        if (true.gains <= 1e-13 * true.stakes + 1e-60).all():
            counts["true equilibria"] += 1
            counts["true equilibria passed"] += found.holds
        error = np.abs(found.gains - true.gains.clip(0))
        counts["wrong gains"] += (error > 1e-3 * np.abs(true.gains) + 1e-8 * stakes).any()
        if abs(found.gap / TOLERANCE - 1) > 0.01:
            other, same = disguised(self.arrays, self.units, policy, self.rng)
            again = eq.certify(eq.FiniteGame(*other), same, self.kind())
            counts["changed by a disguise"] += again.holds != found.holds
        return float(max(excess, 0))

    def solve(self, known: Truth | None, time_limit: float) -> np.ndarray:
        """Ask for something that the `known` equilibrium meets, and check what comes back."""
        counts, initial, marked = self.counts, self.arrays.initial, len(self.game.states) - 1
        objective = [None, eq.Welfare(), eq.Safety([marked])][self.rng.integers(3)]
        level = known.shares[marked] * 1.001 if known and self.rng.random() < 0.3 else None
        if self.kind is eq.Nash:
            concept, objective, level = eq.Nash(), None, None
        else:
            concept = self.kind(objective, [] if level is None else [eq.Safety([marked]) <= level])
        try:
            solution = eq.solve(self.game, concept, time_limit=time_limit)
        except eq.NotCertified as failure:
            solution = failure.solution
            counts["false impossible"] += isinstance(failure, eq.Impossible)
        policy = np.asarray(solution.policy)
        self.judge(policy, true := truth(self.arrays, policy, self.kind is eq.Correlated))
        counts["with an equilibrium found"] += solution.certificate.holds
        counts["solved"] += solution.certified
        counts["wrong values"] += (
            np.abs(solution.values - true.values) > 1e-9 * true.sizes + 1e-20 * self.units
        ).any()
        if level is not None and solution.certified:
            counts["false limit"] += true.shares[marked] > level * (1 + PLAIN) + 1e-100
        if known and solution.bound is not None:
            if objective.maximised:
                rival, sign = initial @ known.values.sum(axis=1), 1
                rounding = 1e-12 * initial @ (known.sizes + true.sizes).sum(axis=1)
                plain = PLAIN * (true.stakes + self.units)[initial > 0].min(axis=0).sum()
            else:
                rival, sign, rounding = known.shares[marked], -1, 1e-14
                plain = PLAIN * min(1e-3, true.shares[marked] + 1 - self.arrays.discount)
            counts["bounds"] += 1
            counts["bounds met"] += solution.optimal
            counts["false bound"] += sign * (rival - solution.bound) > rounding
            short = sign * (rival - solution.objective) > rounding + plain
            counts["false optimal"] += solution.optimal and short
        return policy


def main() -> None:
    games, first = (*map(int, sys.argv[1:]), *(10_000, 0)[len(sys.argv) - 1 :])
    for kind in CONCEPTS:  # so that no game's time goes on compiling
        eq.solve(eq.FiniteGame(*random_game(30, (3, 3), 0)), kind())
    eq.solve(eq.FiniteGame(*random_game(30, (3, 3), 0)), eq.Correlated(eq.Welfare()))
    total = Counter()
    for seed in range(first, first + games):
        total.update(counts := (trial := Trial(seed)).run())
        if faults := [*filter(counts.get, FAULTS), *["unsolved"] * (not counts["solved"])]:
            print(f"seed {seed} ({', '.join(trial.idioms)}): {', '.join(faults)}", flush=True)
    for name in (*sorted(set(total) - set(FAULTS)), *FAULTS):
        print(f"{name}: {total[name]:,}")
    sys.exit(any(map(total.get, FAULTS)))


if __name__ == "__main__":
    main()
