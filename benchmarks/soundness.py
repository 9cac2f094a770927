"""Count false verdicts on finite games: `python -m benchmarks.soundness [GAMES] [FIRST]`."""

import sys
from collections import Counter

import equipoise as eq
from tests.fixtures.families import random_game
from tests.fixtures.soundness import CONCEPTS, FAULTS, Trial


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
