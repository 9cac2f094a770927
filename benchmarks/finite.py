"""All the tables of finite games: `python -m benchmarks.finite [--peer PYTHON] [--seed N]`."""

import argparse
import subprocess
import sys


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="a Python interpreter that has sGameSolver")
    parser.add_argument("--seed", default="1000", help="the first game's seed")
    options = parser.parse_args()
    peer = ["--peer", options.peer] if options.peer else []
    nash = ["benchmarks.nash", "dense", "zero-sum", "large", "awkward", *peer]
    for command in ["benchmarks.correlated"], ["benchmarks.structured"], nash:
        subprocess.run([sys.executable, "-m", *command, "--seed", options.seed], check=True)
    subprocess.run([sys.executable, "-m", "benchmarks.horizon"], check=True)


if __name__ == "__main__":
    main()
