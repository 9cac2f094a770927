"""Nash equilibria of finite games: `python -m benchmarks.nash [PART ...] [--peer PYTHON]`.

`dense` and `zero-sum` are timed against peers. `large`, `sparse` and `awkward` count the games
that are certified. Every gap is the independent oracle's, and every time is of a warm call that
builds, solves and certifies the game.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import highspy
import numpy as np

import equipoise as eq
from benchmarks.tables import heading, show
from equipoise.core.progress import Budget
from equipoise.finite.solvers.layout import joint_policy, lay_out
from equipoise.finite.solvers.nash.selection import Selection
from tests.fixtures import oracle
from tests.fixtures.families import Game, random_game, warehouse
from tests.fixtures.nash_families import awkward_game

TOLERANCE = 1e-7


class Run(NamedTuple):
    claimed: bool
    gap: float
    seconds: float


def run(game: Game, time_limit: float | None = None) -> Run:
    began = time.perf_counter()
    try:
        solution = eq.solve(eq.FiniteGame(*game), eq.Nash(), time_limit=time_limit)
    except eq.NotCertified as failure:
        return Run(False, failure.solution.certificate.gap, time.perf_counter() - began)
    seconds = time.perf_counter() - began
    return Run(True, oracle.gap(game, np.asarray(solution.policy)), seconds)


def log_tracing(game: Game, python: str) -> tuple[float, float]:
    """sGameSolver's gap and seconds."""
    states, _, *actions = game.rewards.shape
    transitions = game.transitions.toarray().reshape(states, *actions, states)
    with tempfile.TemporaryDirectory() as folder:
        asked, answered = Path(folder, "game.npz"), Path(folder, "answer.npz")
        np.savez(asked, rewards=game.rewards, transitions=transitions, discount=game.discount)
        script = Path(__file__).with_name("nash_peer.py")
        subprocess.run([python, script, asked, answered], check=True, stdout=subprocess.DEVNULL)
        with np.load(answered) as answer:
            strategies, seconds = answer["strategies"], float(answer["seconds"])
    first, second = (strategies / strategies.sum(axis=2, keepdims=True)).swapaxes(0, 1)
    return oracle.gap(game, first[:, :, None] * second[:, None, :]), seconds


def shapley_rounds(arrays: Game) -> dict[str, int]:
    """The rounds of Shapley iteration under two stopping rules, counted by our own pivoting."""
    game = eq.FiniteGame(*arrays)
    layout = lay_out(game)
    selection, values = Selection(layout, np.random.default_rng(0), Budget()), layout.zero_values()
    rounds, certified_at, change = 0, 0, np.inf
    while change > TOLERANCE:
        selection.update(values, rivals=0)
        values, change = values + selection.earned, np.abs(selection.earned).max()
        rounds += 1
        if not certified_at:
            policy = game.by_state(joint_policy(layout, selection.strategies))
            certified_at = rounds if eq.certify(game, policy, eq.Nash()).holds else 0
    return {"values move under 1e-7": rounds, "its policy would be certified": certified_at}


def seconds_per_program(matrices: np.ndarray) -> float:
    """HiGHS's time for a matrix game, through its direct interface with one solver reused."""
    _, rows, columns = matrices.shape
    highs, program = highspy.Highs(), highspy.HighsLp()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("presolve", "off")
    # With positive payoffs, the least total weight that earns 1 in each column is 1 / value.
    program.num_col_, program.num_row_ = rows, columns
    program.col_cost_, program.col_lower_ = np.ones(rows), np.zeros(rows)
    program.row_lower_ = np.ones(columns)
    program.col_upper_, program.row_upper_ = np.full(rows, np.inf), np.full(columns, np.inf)
    program.a_matrix_.start_ = np.arange(rows + 1) * columns
    program.a_matrix_.index_ = np.tile(np.arange(columns), rows)
    began = time.perf_counter()
    for matrix in matrices - matrices.min() + 1:
        program.a_matrix_.value_ = matrix.ravel()
        highs.passModel(program)
        highs.run()
        if not highs.getSolution().dual_valid:
            raise RuntimeError("HiGHS did not solve a matrix game")
    return (time.perf_counter() - began) / len(matrices)


def dense(options: argparse.Namespace) -> None:
    heading("Dense (4, 4)", "Gap", "Seconds", "LogTracing's gap", "Its seconds", "Ratio")
    for states in 50, 100:
        game = random_game(states, (4, 4), options.seed, successors=None)
        ours, peer = run(game), ["not run"] * 3
        if options.peer:
            gap, seconds = log_tracing(game, options.peer)
            peer = [f"{gap:.0e}", f"{seconds:.1f}", f"{seconds / ours.seconds:,.0f}x"]
        show(f"{states} states", f"{ours.gap:.0e}", f"{ours.seconds:.4f}", *peer)


def zero_sum(options: argparse.Namespace) -> None:
    game = random_game(10_000, (4, 4), options.seed, zero_sum=True)
    ours = run(game)
    one_round = len(game.rewards) * seconds_per_program(game.rewards[:2000, 0])
    heading("Zero-sum (4, 4), 10,000 states", "Gap", "Seconds", "Rounds", "Its seconds", "Ratio")
    for rule, rounds in shapley_rounds(game).items():
        seconds = rounds * one_round
        peer = rounds, f"{seconds:.1f}", f"{seconds / ours.seconds:,.0f}x"
        show(f"Shapley with HiGHS, until {rule}", f"{ours.gap:.0e}", f"{ours.seconds:.3f}", *peer)


def tally(families: dict[str, Iterable[Game]], time_limit: float | None) -> None:
    heading("Games", "Certified", "Falsely", "Median gap", "Median seconds", "Most seconds")
    for name, games in families.items():
        runs = [run(game, time_limit) for game in games]
        claimed, gaps, seconds = map(np.array, zip(*runs, strict=True))
        show(
            name,
            f"{(claimed & (gaps <= TOLERANCE)).sum()} of {len(runs)}",
            (claimed & (gaps > TOLERANCE)).sum(),
            f"{np.median(gaps):.0e}",
            f"{np.median(seconds):.3f}",
            f"{seconds.max():.2f}",
        )


def _seeded(first: int, count: int, *shape, **traits) -> Iterable[Game]:
    return (random_game(*shape, seed, **traits) for seed in range(first, first + count))


def large(options: argparse.Namespace) -> None:
    families = {
        f"Dense (4, 4), {states:,} states": _seeded(
            options.seed, count, states, (4, 4), successors=None
        )
        for states, count in [(50, 100), (100, 100), (1000, 2)]
    }
    families |= {f"warehouse({side})": [warehouse(side, options.seed)[0]] for side in (4, 6)}
    tally(families, options.time_limit)


def sparse(options: argparse.Namespace) -> None:
    sizes = [(40, (4, 4), 100), (200, (4, 4), 20), (200, (2, 2, 2), 20), (500, (4, 4), 5)]
    families = {
        f"Sparse {actions}, {states} states": _seeded(options.seed, count, states, actions)
        for states, actions, count in sizes
    }
    tally(families, options.time_limit)


def awkward(options: argparse.Namespace) -> None:
    games = map(awkward_game, range(options.seed, options.seed + 500))
    tally({"Awkward, up to 40 states": games}, options.time_limit)


PARTS = {"dense": dense, "zero-sum": zero_sum, "large": large, "sparse": sparse, "awkward": awkward}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--peer", help="a Python interpreter that has sGameSolver")
    parser.add_argument("--seed", type=int, default=1000, help="the first game's seed")
    parser.add_argument("--time-limit", type=float, help="seconds a game; default: solve's own")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for opposed in False, True:  # compile, and load what large games need
        run(random_game(300, (2, 2), 0, successors=10, zero_sum=opposed))
    for part in options.parts or ["dense", "zero-sum", "large"]:
        PARTS[part](options)


if __name__ == "__main__":
    main()
