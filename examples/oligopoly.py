"""When does a race for quality end with one dominant firm?

Two firms stand on a ladder of quality, as in Pakes and McGuire's model. Each earns a share of the
market that grows with its level, and invests for a chance to climb one rung. Now and then tastes
move on, and both slip down one. We follow the Markov perfect equilibrium as that gets more likely,
and look at the industry after 100 years.
"""

import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import equipoise as eq

TOP = 10
CLIMBS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])  # who climbs, in each of four outcomes


def industry(decay):
    def rewards(level, investment, slip):
        appeal = level**2
        return 5 * appeal / (10 + appeal.sum()) - investment

    def dynamics(level, investment, slip):
        success = 3 * investment / (1 + 3 * investment)
        chances = jnp.where(CLIMBS, success, 1 - success).prod(axis=1)
        return eq.Lottery(jnp.clip(level + CLIMBS - slip, 0, TOP), chances)

    return eq.ContinuousGame(
        rewards=rewards,
        dynamics=dynamics,
        noise=eq.Categorical([0, 1], [1 - decay, decay]),
        actions=[eq.Box(0, np.inf, names="investment")] * 2,
        states=eq.Box(0, TOP, integer=True, names=["level 1", "level 2"]),
        initial=[4, 4],
        discount=0.925,
    )


def structure(solution):
    """Further columns of the sweep's table."""
    play = eq.simulate(solution.game, solution.policy, steps=100, runs=1000)
    follower, leader = np.sort(play.states[:, -1]).mean(axis=0)
    return {"leader": leader, "follower": follower}


# Each case starts from the last, and so stays on one branch of equilibria.
decays = [0.3, 0.5, 0.7]
table = eq.sweep(industry, eq.Nash(), {"decay": decays}, follow="decay", measure=structure)
print(table)

figure, axes = plt.subplots(figsize=(7.5, 4), layout="constrained")
for firm in ("leader", "follower"):
    axes.plot(decays, table.columns[firm], "o-", label=firm)
axes.set_title("When quality decays fast, one firm gives up the race")
axes.set(xlabel="yearly chance that both slip", ylabel="mean level after 100 years")
axes.set(xticks=decays, ylim=(0, TOP))
axes.legend()
figure.savefig("oligopoly.png")
