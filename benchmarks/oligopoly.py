"""Dynamic oligopolies beside Pakes and McGuire's iteration: `python -m benchmarks.oligopoly`.

Name `ladders`, `large` or `learning` to run only those. A ladder is solved in a fresh process, so
its time holds building the game, all compilation and the certificate.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
from scipy.special import wrightomega

import equipoise as eq
from benchmarks.tables import heading, show


class Ladder:
    """The yardstick. Arrays are the first firm's, by its own level and then its rivals'."""

    def __init__(self, firms: int, levels: int, power: float, decay: float) -> None:
        self.firms, self.power, self.decay, self.discount = firms, power, decay, 0.925
        level = np.array(list(product(range(1, levels + 1), repeat=firms)), float)
        saturated = 12 + np.log(2 - np.exp(16 - 3 * np.maximum(level, 6)))
        surplus, markup = np.where(level <= 5, 3 * level - 4, saturated) - 5, np.ones_like(level)
        for _ in range(50):
            appeal = np.exp(surplus - markup)
            markup = 1 + wrightomega(surplus - 1 - np.log1p(appeal.sum(1, keepdims=True) - appeal))
        self.profit = 5 * (markup[:, 0] - 1).reshape((levels,) * firms)
        self.moved = [
            [np.clip(np.arange(levels) + up - down, 0, levels - 1) for up in (0, 1)]
            for down in (0, 1)
        ]

    def step(self, value: np.ndarray, rivals: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        onward = [0.0, 0.0]
        for down, *ups in product((0, 1), repeat=self.firms):
            chance = self.decay if down else 1 - self.decay
            for up, u in zip(ups, rivals, strict=True):
                chance = chance * (self.power * u if up else 1) / (1 + self.power * u)
            for own in 0, 1:
                onward[own] += chance * value[np.ix_(*(self.moved[down][up] for up in (own, *ups)))]
        reach = np.sqrt(self.discount * self.power * np.maximum(onward[1] - onward[0], 0))
        odds = np.maximum(reach - 1, 0)
        later = self.discount * (onward[0] + odds * onward[1]) / (1 + odds)
        return odds / self.power, self.profit - odds / self.power + later

    def solve(self) -> tuple[np.ndarray, np.ndarray]:
        invested, value = np.zeros_like(self.profit), self.profit / (1 - self.discount)
        for _ in range(5000):
            reply, earned = self.step(
                value, [invested.swapaxes(0, j) for j in range(1, self.firms)]
            )
            if abs(earned - value).max() < 1e-8:
                break
            invested, value = invested + 0.7 * (reply - invested), value + 0.7 * (earned - value)
        return invested, value


def learning_gain(prices: np.ndarray, forgetting: float) -> float:
    """The most that the first firm gains from any state, by value iteration with exact replies."""
    know_how = np.arange(1, 31)
    cost = 10 * np.minimum(know_how, 15)[:, None] ** np.log2(0.85)
    stay, up, down = (np.eye(30)[np.clip(know_how - 1 + k, 0, 29)] for k in (0, 1, -1))
    keeps = (1 - forgetting) ** know_how[:, None]
    wins, loses = keeps * up + (1 - keeps) * stay, keeps * stay + (1 - keeps) * down

    def step(value: np.ndarray, price: np.ndarray | None) -> np.ndarray:
        won, lost = wins @ value @ loses.T / 1.05, loses @ value @ wins.T / 1.05
        net, rival = cost - won + lost, prices[..., 1]
        price = net + 1 + wrightomega(rival - net - 1) if price is None else price
        return lost + (price - net) / (1 + np.exp(price - rival))

    held = best = np.zeros((30, 30))
    for _ in range(700):
        held, best = step(held, prices[..., 0]), step(best, None)
    return float((best - held).max())


def first_call(options: dict[str, float]) -> tuple[float, float, float]:
    """Seconds, the first firm's value, and the peak in MB."""
    build, began = eq.games.quality_ladder, time.perf_counter()
    solution = eq.solve(build(**options), eq.Nash())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return time.perf_counter() - began, solution.values[0], peak


def ladders(*cases: tuple[int, int, float, float]) -> None:
    heading("Firms, levels, power, decay", "Seconds", "Yardstick's", "Error of value", "Peak MB")
    for case in cases:
        options = dict(zip(("firms", "levels", "power", "decay"), case, strict=True))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            seconds, value, peak = fresh.submit(first_call, options).result()
        beside = "", ""
        if case[0] <= 4:
            yardstick, began = Ladder(*case), time.perf_counter()
            error = abs(value / yardstick.solve()[1][(3,) * case[0]] - 1)
            beside = f"{time.perf_counter() - began:.2f}", f"{error:.0e}"
        show(", ".join(map(str, case)), f"{seconds:.1f}", *beside, f"{peak:.0f}")


def learning() -> None:
    heading("Forgetting", "First price", "Following down", "True gain", "Seconds")
    states, followed = 1 + np.moveaxis(np.indices((30, 30)), 0, -1), None
    for forgetting in 0.1, 0.08, 0.06, 0.04, 0.03, 0.0275, 0.02, 0:
        began = time.perf_counter()
        game = eq.games.learning_by_doing(forgetting=forgetting)
        fresh, seconds = eq.solve(game, eq.Nash()), time.perf_counter() - began
        followed = eq.solve(game, eq.Nash(), start=followed) if followed else fresh
        prices = [own.policy(states) for own in (fresh, followed)]
        gain = max(learning_gain(own, forgetting) for own in prices)
        firsts = (f"{own[0, 0, 0]:.2f}" for own in prices)
        show(f"{forgetting:g}", *firsts, f"{gain:.0e}", f"{seconds:.1f}")


JOBS = {
    "ladders": lambda: ladders((2, 18, 3, 0.7), (3, 18, 3, 0.7), (4, 18, 3, 0.7), (4, 18, 2, 0.5)),
    "large": lambda: ladders((6, 12, 3, 0.7)),
    "learning": learning,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or JOBS:
        JOBS[name]()
