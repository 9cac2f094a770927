"""Network flow written as a user would write it, in NumPy and without Equipoise.

The peers' interpreter imports this file too.
"""

from dataclasses import dataclass

import gymnasium
import numpy as np


@dataclass(frozen=True)
class Network:
    """Each user has one path through each relay; an action is the flows by (user, relay)."""

    users: int = 2
    relays: int = 2
    battery: float = 5.0
    top_gain: float = 1.25
    capacity: float = 0.4
    weight: float = 0.9
    discount: float = 0.9

    def constraints(self, x, u):
        """Takes NumPy or JAX arrays."""
        inflow = u.reshape(self.users, self.relays).sum(axis=0)
        return u.__array_namespace__().concat([inflow - self.capacity, self.top_gain * inflow - x])

    def move(self, x, u, rng):
        """The potential and next states of a batch. A relay drops what it cannot carry."""
        flows = u.reshape(len(x), self.users, self.relays).clip(0)
        room = np.minimum(self.capacity, x / self.top_gain)
        flows = flows * np.minimum(1, room / flows.sum(axis=1).clip(1e-300))[:, None]
        potential = self.weight * np.sqrt(flows.sum(axis=2)).sum(axis=1)
        potential += (1 - self.weight) * x.sum(axis=1)
        spent = (flows * rng.uniform(0, self.top_gain, flows.shape)).sum(axis=1)
        return potential, (x - spent).clip(0)

    def value(self, policy, runs=4000):
        """A batch policy's discounted potential, on noise that is the same for every policy."""
        rng, x, total = np.random.default_rng(0), np.full((runs, self.relays), self.battery), 0.0
        for step in range(round(12 / (1 - self.discount))):
            potential, x = self.move(x, np.asarray(policy(x), float), rng)
            total += self.discount**step * potential.mean()
        return float(total)

    def send_the_most(self, x):
        return np.tile(np.minimum(self.capacity, x / self.top_gain) / self.users, self.users)


class NetworkEnv(gymnasium.Env):
    """Episodes of 5 / (1 - discount) steps. `violations` counts infeasible actions."""

    def __init__(self, network):
        self.network, self.steps, self.violations = network, 0, 0
        paths = network.users * network.relays
        self.observation_space = gymnasium.spaces.Box(0, network.battery, (network.relays,))
        self.action_space = gymnasium.spaces.Box(0, 1.25 * network.capacity, (paths,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._charge = np.full(self.network.relays, self.network.battery)
        self._left = round(5 / (1 - self.network.discount))
        return self._charge.astype(np.float32), {}

    def step(self, action):
        action = np.asarray(action, float)
        limits = self.network.constraints(self._charge, action)
        self.steps, self._left = self.steps + 1, self._left - 1
        self.violations += bool(max(limits.max(), -action.min()) > 0)
        potential, (self._charge,) = self.network.move(self._charge[None], action, self.np_random)
        seen = self._charge.astype(np.float32)
        return seen, float(potential[0]), False, self._left <= 0, {"constraints": limits}


def pendulum_return(policy, episodes=50):
    """A batch policy's mean return on Gymnasium's Pendulum, always from the same starts."""
    envs = gymnasium.make_vec("Pendulum-v1", episodes, vectorization_mode="sync")
    seen, total = envs.reset(seed=1000)[0], 0.0
    for _ in range(200):
        seen, rewards, *_ = envs.step(np.asarray(policy(seen)))
        total += rewards.mean()
    return float(total)
