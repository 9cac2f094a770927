"""How should two sensors share relays that run on batteries, and would they keep to it?

The near sensor reaches both relays, and the far sensor only the second. A relay carries at most 0.4
a step. Each message drains its battery by a random amount, as the channel fades, and no battery may
ever be overdrawn. A sensor values the square root of its rate, and the charge that is left.

The game has a potential, so one control problem gives a routing for both. That routing reacts to
the batteries, and the last check asks whether a sensor could exploit those reactions.
"""

import jax.numpy as jnp
import numpy as np

import equipoise as eq

# The three paths are near via relay 1, near via relay 2, and far via relay 2.
SENDS = np.array([[1.0, 1, 0], [0, 0, 1]])  # (sensor, path)
CARRIES = np.array([[1.0, 0, 0], [0, 1, 1]])  # (relay, path)
CAPACITY, FULL = 0.4, np.array([1.0, 4.0])

game = eq.ContinuousGame(
    rewards=lambda charge, flow, drain: jnp.sqrt(SENDS @ flow) + 0.05 * charge.sum(),
    dynamics=lambda charge, flow, drain: charge - CARRIES @ (drain * flow),
    constraints=lambda charge, flow: CARRIES @ flow - CAPACITY,  # feasible where <= 0
    actions=[
        eq.Box(0, CAPACITY, names=["relay 1", "relay 2"]),
        eq.Box(0, CAPACITY, names="relay 2"),
    ],
    states=eq.Box(0, FULL, names=["battery 1", "battery 2"]),  # holds whatever the noise
    noise=eq.Uniform(0.5, np.full(3, 1.5)),
    initial=FULL,
    discount=0.9,
    players=["near", "far"],
)
solution = eq.solve(game, eq.PotentialOptimum())

play = eq.simulate(game, solution.policy, steps=40, runs=1000)
for step in (0, 4, 12):
    flows = play.actions[:, step].mean(axis=0)
    print(f"step {step}: rates {(SENDS @ flows).round(2)}, loads {(CARRIES @ flows).round(2)}")
print(f"The lowest charge in 1,000 runs is {play.states.min():.2g}.")

# A sensor that drains the shared battery makes the other hold back, so this check fails.
print(f"As a Nash equilibrium, the routing is {solution.closed_loop}\n")
print(solution)
solution.plot().savefig("network.png")
