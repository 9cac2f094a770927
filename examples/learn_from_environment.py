"""Can two radios learn to share a channel, given only a simulator?

Packets arrive at random and wait in each radio's buffer. If one radio sends, its packet gets
through; if both send, neither does. A radio earns 1 for a delivery, and pays for sending and for a
packet that finds its buffer full. The learner sees only `reset` and `step`. It seeks a schedule
that neither radio would disobey, and bounds what disobeying could gain in the real simulator.
"""

import gymnasium
import matplotlib.pyplot as plt
import numpy as np
from pettingzoo import ParallelEnv

import equipoise as eq

BUFFER, ARRIVALS = 2, 0.4


class Channel(ParallelEnv):
    possible_agents = ("left", "right")

    def observation_space(self, agent):
        return gymnasium.spaces.MultiDiscrete([BUFFER + 1] * 2)  # both queues

    def action_space(self, agent):
        return gymnasium.spaces.Discrete(2)  # wait, send

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "rng"):
            self.rng = np.random.default_rng(seed)
        self.agents, self.queues = list(self.possible_agents), np.zeros(2, int)
        return self.to_all(self.queues), self.to_all({})

    def step(self, actions):
        sends = np.array([actions[agent] for agent in self.agents])
        delivered = sends * (sends.sum() == 1) * (self.queues > 0)
        queues = self.queues - delivered + (self.rng.random(2) < ARRIVALS)
        rewards = delivered - 0.3 * sends - 0.5 * (queues > BUFFER)
        self.queues = np.minimum(queues, BUFFER)
        rewards, never = dict(zip(self.agents, rewards, strict=True)), self.to_all(False)
        return self.to_all(self.queues), rewards, never, never, self.to_all({})

    def to_all(self, value):
        return dict.fromkeys(self.agents, value)


result = eq.learn(Channel(), steps=60_000, discount=0.9, concept=eq.Correlated(eq.Welfare()))
print(result)

figure, (schedule, curve) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
choices = np.zeros((BUFFER + 1, BUFFER + 1), int)
for left, right in np.ndindex(choices.shape):
    joint = result.policy[result.model.state_index((left, right))]  # (left's action, right's)
    choices[left, right] = joint.argmax()
    senders = ["nobody", "right", "left", "both"][joint.argmax()]
    schedule.text(right, left, f"{senders}\n{joint.max():.0%}", ha="center", va="center")
schedule.imshow(choices, origin="lower", cmap="Pastel2_r", vmin=0, vmax=7)
schedule.set(title="Who is told to send", xlabel="right's queue", ylabel="left's queue")
schedule.set(xticks=range(BUFFER + 1), yticks=range(BUFFER + 1))
steps, _, gaps, _ = zip(*result.history, strict=True)
curve.loglog(steps, gaps, "o-")
curve.set(title="What disobeying could gain, at most", xlabel="steps played")
curve.set(ylabel="share of what is at stake (95% confidence)")
figure.savefig("learn_from_environment.png")
