"""How patient must two firms be for their cartel to hold?

They sell one good at the price 24 - total output. A cartel makes 6 each and earns 72 each, but a
firm that cheats with 9 earns 81. Cheating starts a price war, in which both make the Cournot output
of 8 and earn 64. Each year the war ends with the chance `truce`. The textbook says that the cartel
holds from the discount 9 / (17 - 9 truce) on, which is 9/17 if war lasts for ever.
"""

import matplotlib.pyplot as plt
import numpy as np

import equipoise as eq

QUOTA, OUTPUTS = 6, [6, 8, 9, 12]


def market(discount, truce):
    def step(state, outputs):
        profits = [(24 - sum(outputs)) * own for own in outputs]
        if state == "war":
            return profits, {"peace": truce, "war": 1 - truce}
        return profits, "war" if max(outputs) > QUOTA else "peace"

    return eq.games.from_rule(step, start="peace", actions=[OUTPUTS] * 2, discount=discount)


# Competing every year is always an equilibrium; the objective asks for the most profitable one.
# The firms may even have a go-between, though the check below shows that they need none.
best = eq.Correlated(eq.Welfare())
discounts = np.arange(0.50, 0.75, 0.02)
figure, axes = plt.subplots(figsize=(7.5, 4), layout="constrained")
thresholds, verdicts = {}, []
for truce in (0, 0.2, 0.4):
    solutions = [eq.solve(market(discount, truce), best) for discount in discounts]
    profits = np.array([own.objective for own in solutions]) * (1 - discounts) / 2
    first = np.isclose(profits, 72).argmax()
    thresholds[truce], textbook = discounts[first], 9 / (17 - 9 * truce)
    print(f"truce {truce}: the cartel holds from {discounts[first]:.2f} (textbook {textbook:.3f})")
    cartel = solutions[first]
    verdicts.append(eq.certify(cartel.game, cartel.policy, eq.Nash()))
    print(f"  As a Nash equilibrium, it is {verdicts[-1]}")
    (line,) = axes.plot(discounts, profits, ".-", label=f"{truce:.0%} a year")
    axes.axvline(textbook, color=line.get_color(), linestyle=":")

axes.set_title("The cartel holds above the textbook's discount (dotted)")
axes.set(xlabel="discount factor", ylabel="a firm's profit in the best equilibrium")
axes.legend(title="chance of a truce")
figure.savefig("cartel.png")
