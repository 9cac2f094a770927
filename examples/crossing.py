"""Who gives way at a crossing with no lights?

Four cars approach a crossing at 10 m/s, each in its own lane. If all drove on, they would collide.
Each driver wants to keep that speed, the ambulance's most of all, and dislikes sharp changes.
Cars whose lanes cross must stay 5 m apart. We seek plans that no driver would change alone.
"""

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import equipoise as eq

CARS = ["ambulance", "northbound", "westbound", "southbound"]
HEADINGS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
LANES = 2.0 * HEADINGS @ [[0, -1], [1, 0]]  # each keeps 2 m to the right of the centre line
HURRY = np.array([10.0, 1, 1, 1])
CRUISE, APART, INTERVAL, STEPS = 10.0, 5.0, 0.2, 35  # in metres and seconds


def distances(along):
    """From each car to the next, whose lane it crosses; squared, which keeps them smooth."""
    places = LANES + along[:, None] * HEADINGS
    return ((places - jnp.roll(places, 1, axis=0)) ** 2).sum(axis=1)


def dynamics(state, acceleration, noise=None):
    along, speed = state[:4], state[4:] + INTERVAL * acceleration
    return jnp.concatenate([along + INTERVAL * speed, speed])


game = eq.ContinuousGame(
    rewards=lambda state, push, noise: -HURRY * (state[4:] - CRUISE) ** 2 - push**2,
    dynamics=dynamics,
    constraints=lambda state, push: APART**2 - distances(dynamics(state, push)[:4]),
    actions=[eq.Box(-5, 2, names="acceleration")] * 4,
    states=eq.Box([-np.inf] * 4 + [0] * 4, np.inf),  # places along the lanes, then speeds
    initial=[-31, -30, -29, -30] + [CRUISE] * 4,
    horizon=STEPS,
    discount=1,
    players=CARS,
)
solution = eq.solve(game, eq.OpenLoopNash())

states = eq.simulate(game, solution.plan, steps=STEPS, runs=1).states[0]
seconds, along, speeds = INTERVAL * np.arange(STEPS + 1), states[:, :4], states[:, 4:]
nearest = np.sqrt(min(distances(own).min() for own in along))
arrivals = {car: np.interp(0, along[:, k], seconds) for k, car in enumerate(CARS)}
for car in sorted(CARS, key=arrivals.get):
    print(f"{car}: at the centre after {arrivals[car]:.1f} s")
print(f"The least distance is {nearest:.2f} m.\n{solution.certificate}")

figure, (road, pace) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
road.axhspan(-4, 4, color="0.9")
road.axvspan(-4, 4, color="0.9")
for k, car in enumerate(CARS):
    trail = LANES[k] + along[:16, k, None] * HEADINGS[k]
    road.plot(*trail.T, ".-", color=f"C{k}")
    road.plot(*trail[-1], ">^<v"[k], color=f"C{k}", markersize=13)
    pace.plot(seconds, speeds[:, k], label=car)
road.set(title="After 3 s, when all would have met", xlabel="m", ylabel="m", aspect="equal")
road.set(xlim=(-16, 16), ylim=(-16, 16))
pace.set(title="Who gives way", xlabel="seconds", ylabel="speed (m/s)")
pace.legend()
figure.savefig("crossing.png")
