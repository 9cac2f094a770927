"""What do the records of two farms say about how they should share their well?

Each hour a farm runs its pump or rests it. Pumping lowers the water, and a spring raises it. We
have no model and no simulator, only a log of what the farms did, earned and saw next. We seek a
fair rule that each would follow in its own interest, and a bound on what breaking it could gain.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import equipoise as eq

# This stands in for your own records. The learner never sees these rules.
HOURS, rng = 100_000, np.random.default_rng(0)
pumps, levels = rng.random((2, HOURS)) < 0.5, [4]
for drawn, inflow in zip(pumps.sum(axis=0), rng.integers(3, size=HOURS), strict=True):
    levels.append(min(max(levels[-1] - drawn, 0) + inflow, 4))
pressure = levels[:-1] / np.where(pumps.all(axis=0), 5, 1)
profits = pumps * (pressure - 1.3 + rng.normal(0, 0.2, pumps.shape))
log = pd.DataFrame({"state": levels[:-1], "to_state": levels[1:]})
log["a_east"], log["a_west"] = np.where(pumps, "pump", "rest")
log["u_east"], log["u_west"] = profits

# The name of a .csv or .xlsx file with these columns does as well as the frame.
result = eq.learn(log, discount=0.8, concept=eq.Correlated(eq.Egalitarian()))
print(f"{result}\n\n{result.certificate}")

# `result.model` is the game that the log implies, and any other policy can be tried in it.
shares = pd.crosstab(log.state, [log.a_east, log.a_west], normalize="index")
habit = shares.to_numpy().reshape(-1, 2, 2)  # labels are sorted: "pump", then "rest"

figure, (rule, water) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
earnings, places = {}, np.arange(5)
for name, policy, shift in [("past habit", habit, -0.2), ("learned rule", result.policy, 0.2)]:
    play = eq.simulate(result.model, policy, steps=200, runs=500)
    earnings[name] = play.rewards.mean()
    print(label := f"{name}: a farm earns {earnings[name]:.2f} an hour")
    hours = np.bincount(play.states.ravel()) / play.states.size
    water.bar(places + shift, hours, 0.4, label=label)
water.set(title="The well no longer runs dry", xlabel="water level", ylabel="share of hours")
water.legend()

bottom = np.zeros(5)
joint = result.policy.reshape(5, 4).T
for who, chances in zip(["both", "east", "west", "nobody"], joint, strict=True):
    colour = {"both": "C3", "east": "C2", "west": "C4", "nobody": "0.85"}[who]
    rule.bar(places, chances, bottom=bottom, color=colour, label=who)
    bottom += chances
rule.set(title="The rule: who is told to pump", xlabel="water level", ylabel="chance")
rule.legend(loc="lower left")
figure.savefig("learn_from_log.png")
