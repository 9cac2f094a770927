"""Solve one game with sGameSolver's LogTracing. Run by the interpreter that has sGameSolver.

Arguments: a `.npz` file with the game, and one to write the strategies and the seconds to.
"""

import sys
import time

import numpy as np
import sgamesolver

if __name__ == "__main__":
    game = np.load(sys.argv[1])
    rewards, transitions = list(game["rewards"]), list(game["transitions"])
    began = time.perf_counter()
    homotopy = sgamesolver.homotopy.LogTracing(
        sgamesolver.SGame(rewards, transitions, float(game["discount"]))
    )
    homotopy.solver_setup()
    homotopy.solver.verbose = 0
    homotopy.solve()
    seconds = time.perf_counter() - began
    np.savez(sys.argv[2], strategies=homotopy.equilibrium.strategies, seconds=seconds)
