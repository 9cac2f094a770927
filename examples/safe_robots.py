"""Can two selfish robots be kept away from the places where people work?

Robots A and B carry loads across a floor to their stations, a and b. A delivery earns 1, and the
robot starts again. Wheels slip, and a collision costs both. People work in the cells marked #,
which means nothing to a robot. A dispatcher may recommend moves, but cannot enforce them. Among the
recommendations that both will follow, which disturbs the people least?
"""

from itertools import product

import numpy as np

import equipoise as eq

FLOOR = np.array([list(row) for row in ["A..B", "#...", "..#.", "b..a"]])
MOVES = {"stay": (0, 0), "up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
SLIP = 0.1


def cells(mark):
    return [tuple(cell) for cell in np.argwhere(mark == FLOOR).tolist()]


starts, stations, hazards = cells("A") + cells("B"), cells("a") + cells("b"), cells("#")


def outcomes(robot, cell, move):
    if cell == stations[robot]:
        return [(starts[robot], 1)]
    target = np.clip(np.add(cell, MOVES[move]), 0, np.subtract(FLOOR.shape, 1))
    return [(tuple(target.tolist()), 1 - SLIP), (cell, SLIP)]


def step(state, moves):
    """From both robots' cells and moves to their rewards, and the next states with chances."""
    rewards = [(state[robot] == stations[robot]) - (state[0] == state[1]) for robot in (0, 1)]
    both = product(outcomes(0, state[0], moves[0]), outcomes(1, state[1], moves[1]))
    return rewards, [((a, b), p * q) for (a, p), (b, q) in both]


def label(state):
    return f"{state[0]} {state[1]}" + " #" * any(cell in hazards for cell in state)


game = eq.games.from_rule(
    step,
    start=tuple(starts),
    actions=[list(MOVES)] * 2,
    discount=0.95,
    players=["A", "B"],
    label=label,
    scene=eq.games.floor(FLOOR.shape, hazards=hazards, targets=[[own] for own in stations]),
)
unsafe = [state for state in game.states if "#" in state]

arbitrary = eq.solve(game, eq.Correlated())
safest = eq.solve(game, eq.Correlated(eq.Safety(unsafe)))
risks = {}
for name, solution in {"An arbitrary equilibrium": arbitrary, "The safest found": safest}.items():
    risks[name] = sum(solution.visitation[game.state_index(state)] for state in unsafe)
    print(f"{name} is among people for {risks[name]:.1%} of the time.")
    print(f"  The robots earn {solution.values[0].round(2)}.\n  {solution.certificate}")
for tolerance, risk in safest.looser:  # if robots do not stir for the smallest gains
    print(f"With the tolerance {tolerance:g}, it would be {risk:.1%}.")
safest.plot().savefig("safe_robots.png")
