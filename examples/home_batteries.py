"""Do selfish home batteries flatten a street's demand, or make a new peak?

Fifty homes have solar panels and batteries, and the price rises with the street's demand. Each home
plans its day to pay least, and must end it with the charge that it began with. All share one
feeder. We compare their equilibrium with a timer, which charges at night and discharges at dusk.
"""

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import equipoise as eq

HOMES, CAPACITY, POWER, START, FEEDER = 50, 10.0, 3.0, 2.0, 150.0  # in kW and kWh
hours, rng = np.arange(24), np.random.default_rng(0)


def bump(hour, width):
    return np.exp(-(((hours - hour) / width) ** 2))


use = np.outer(0.6 + 0.8 * bump(7.5, 1.5) + 2 * bump(19, 2.5), rng.uniform(0.6, 1.4, HOMES))
sun = np.outer(bump(12.5, 3), rng.uniform(0, 3, HOMES))
need = use - sun  # (hour, home)


def rewards(charge, charging, noise, t):
    bought = jnp.asarray(need)[t] + charging
    price = 0.15 + 0.1 * bought.mean()
    return -price * bought - 0.02 * charging**2  # the bill, and wear


def constraints(charge, charging, t):
    """Feasible where <= 0. The second holds at the last step alone."""
    overload = (jnp.asarray(need)[t] + charging).sum() - FEEDER
    return [overload, jnp.where(t == 23, START - charge - charging, -1)]


game = eq.ContinuousGame(
    rewards=rewards,
    dynamics=lambda charge, charging, noise: charge + charging,
    constraints=constraints,
    actions=[eq.Box(-POWER, POWER, names="charging")] * HOMES,
    states=eq.Box(0, CAPACITY),
    initial=np.full(HOMES, START),
    horizon=24,
    discount=1,
)
solution = eq.solve(game, eq.OpenLoopNash())

timer = np.zeros((24, HOMES))
timer[1:5], timer[17:21] = 2, -2
plans = {"idle batteries": 0 * timer, "timer": timer, "equilibrium": solution.plan}

figure, axes = plt.subplots(figsize=(7.5, 4), layout="constrained")
peaks = {}
for name, plan in plans.items():
    demand = (need + plan).sum(axis=1)
    bill = -eq.simulate(game, plan, steps=24, runs=1).returns.mean()
    peaks[name] = demand.max()
    print(f"{name}: a peak of {peaks[name]:.0f} kW, and a mean cost of {bill:.2f}")
    print(f"  {eq.certify(game, plan, eq.OpenLoopNash())}")  # any plan can be checked
    axes.plot(demand, ".--" if name == "timer" else ".-", label=f"{name}: {peaks[name]:.0f} kW")
axes.set_title("A timer moves the peak; the equilibrium flattens it")
axes.set(xlabel="hour", ylabel="the street's demand (kW)", xticks=range(0, 25, 3))
axes.legend(title="peak")
figure.savefig("home_batteries.png")
