"""Plans: `python -m benchmarks.plans [charging] [nashopt] [crossing] [caution]`.

`nashopt` needs NashOpt and `crossing` needs CasADi, so run those where they are installed.
"""

import sys
import time
from itertools import combinations

import numpy as np

import equipoise as eq
from benchmarks.tables import heading, show

PLANS = eq.OpenLoopNash()


def timed(work, repeats=1):
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - began)
    return result, min(seconds)


def tariff(homes):
    """The prices, the feeder's room and the needs of `fleet_charging`."""
    rng, load = np.random.default_rng(0), 1.1 + 0.7 * np.cos((np.arange(24) - 7) * np.pi / 12)
    return (
        0.05 + 0.12 * load + 0.03 * rng.random(24),
        homes * (3 - load),
        rng.uniform(15, 30, homes),
    )


def charging():
    """Beside the potential, derived by hand, in CVXPY with Clarabel. Both are set up once."""
    heading("Homes", "First call", "Warm", "CVXPY, warm", "Times its speed", "Excess cost", "Kind")
    for homes in 5, 30, 300, 3000:
        _charging(homes)


def _charging(homes):
    import cvxpy as cp

    (prices, room, needs), slope = tariff(homes), 0.03 / homes
    plan, start = cp.Variable((24, homes)), cp.Parameter(homes, value=np.zeros(homes))
    load = cp.sum(plan, axis=1)
    cost = prices @ load + slope / 2 * cp.sum_squares(load)
    cost += (slope / 2 + 0.005) * cp.sum_squares(plan)
    limits = [plan >= 0, plan <= 7, load <= room, start + cp.sum(plan, axis=0) >= needs]
    problem = cp.Problem(cp.Minimize(cost), limits)
    best, theirs = timed(lambda: problem.solve(cp.CLARABEL), 4)
    found, first = timed(lambda: eq.solve(eq.games.fleet_charging(homes=homes), PLANS))
    found, ours = timed(lambda: eq.solve(found.game.starting_at(start.value), PLANS), 3)
    plan.value = found.plan
    figures = (f"{own:.2g}" for own in (first, ours, theirs, theirs / ours, cost.value / best - 1))
    show(homes, *figures, found.certificate.kind)


def nashopt(homes=5):
    """Beside NashOpt's variational equilibrium of the same game."""
    import jax.numpy as jnp
    from nashopt import GNEP

    prices, room, needs = tariff(homes)

    def cost(z, home):
        draws = z.reshape(homes, 24)
        return (prices + 0.03 * draws.mean(axis=0) + 0.005 * draws[home]) @ draws[home]

    def limits(z):
        draws = z.reshape(homes, 24)
        return jnp.append(draws.sum(axis=0) - room, needs - draws.sum(axis=1))

    costs, ends = [lambda z, i=i: cost(z, i) for i in range(homes)], np.zeros(24 * homes)
    peer = GNEP([24] * homes, costs, limits, 24 + homes, ends, ends + 7, variational=True)
    answer, theirs = timed(lambda: peer.solve(ends + 1, verbose=0), 2)
    game = eq.games.fleet_charging(homes=homes)
    found, ours = timed(lambda: eq.solve(game, PLANS), 3)
    apart = np.abs(answer.x.reshape(homes, 24).T - found.plan).max()
    heading("Homes", "Warm", "NashOpt, warm", "Times its speed", "Largest difference")
    show(homes, f"{ours:.2g}", f"{theirs:.2g}", f"{theirs / ours:.0f}", f"{apart:.1g}")


def ipopt_planner(game):
    """From a guess (T, cars, 2) to the total cost of a locally best plan: CasADi, set up once."""
    import casadi

    start, problem, top = game.initial.reshape(-1, 4), casadi.Opti(), np.array([1.5, 2])
    actions = [problem.variable(2, game.horizon) for _ in start]
    states = [problem.variable(4, game.horizon + 1) for _ in start]

    def step(x, u, math):
        heading, speed = x[2] + 0.2 * u[0], x[3] + 0.2 * u[1]
        way = 0.2 * speed
        return x[0] + way * math.cos(heading), x[1] + way * math.sin(heading), heading, speed

    cost = 0
    for first, x, u in zip(start, states, actions, strict=True):
        problem.subject_to(x[:, 0] == first)
        for t in range(game.horizon):
            cost += casadi.sumsqr(x[:2, t] + first[:2]) + x[3, t] ** 2 + casadi.sumsqr(u[:, t])
            problem.subject_to(x[:, t + 1] == casadi.vertcat(*step(x[:, t], u[:, t], casadi)))
            problem.subject_to(problem.bounded(-top, u[:, t], top))
    for one, other in combinations(states, 2):
        problem.subject_to(casadi.sum1((one[:2, 1:] - other[:2, 1:]) ** 2) >= 1)
    problem.minimize(cost)
    problem.solver("ipopt", {"expand": True, "print_time": False}, {"print_level": 0, "sb": "yes"})

    def best(guess):
        path = [start]
        for u in guess:
            path.append(np.transpose(step(path[-1].T, u.T, np)))
        for car in range(len(start)):
            problem.set_initial(actions[car], guess[:, car].T)
            problem.set_initial(states[car], np.array(path)[:, car].T)
        try:
            return problem.solve().value(cost)
        except RuntimeError:
            return np.inf

    return best


def crossing():
    """Beside the best of five starts of IPOPT: with no action, and with four steady turns."""
    heading(
        "Cars", "Seed", "Warm", "Five of IPOPT", "Times their speed", "Cost over theirs", "Breach"
    )
    for cars, seed in (2, 0), (2, 1), (3, 0), (4, 0), (4, 1), (6, 0), (8, 0), (8, 1):
        _crossing(cars, seed)


def _crossing(cars, seed):
    game, rng = eq.games.crossing(cars=cars, seed=seed), np.random.default_rng(seed)
    turns = [0, 0.2, -0.2, *rng.uniform(-0.3, 0.3, (2, cars))]
    guesses = [np.zeros((40, cars, 2)) + np.reshape(own, (-1, 1)) * [1, 0] for own in turns]
    planner = ipopt_planner(game)
    planner(guesses[1])
    best, theirs = timed(lambda: min(map(planner, guesses)))
    found, ours = timed(lambda: eq.solve(game, PLANS), 2)
    figures = (f"{own:.2g}" for own in (ours, theirs, theirs / ours))
    ratio, breach = -found.values.sum() / best, found.certificate.violation
    show(cars, seed, *figures, f"{ratio:.4f}", f"{breach:.0g}")


def caution():
    """The crossing in which only the first car pays for nearness, so that it has no potential."""
    heading("Cars", "First call", "Gap", "Certified")
    for cars in 2, 4, 8:
        game = eq.games.crossing(cars=cars, caution=10)
        found, seconds = timed(lambda game=game: eq.solve(game, PLANS))
        show(cars, f"{seconds:.2g}", f"{found.certificate.gap:.0e}", found.certified)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["charging", "caution"]:
        {own.__name__: own for own in (charging, nashopt, crossing, caution)}[part]()
