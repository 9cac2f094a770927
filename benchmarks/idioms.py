"""Seeded small games written the way people write them: idioms alone and combined.

Ordinary rewards are about 1 in size, times each player's unit.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from benchmarks.families import Game

SHAPES = [(2, 2), (2, 2), (3, 3), (2, 3), (2, 2, 2), (3,)]


@dataclass
class Draft:
    rng: np.random.Generator
    rewards: np.ndarray  # (players, states, *actions)
    moves: np.ndarray  # (states, *actions, states)
    discount: float

    @property
    def states(self) -> int:
        return len(self.moves)

    def huge(self) -> float:
        return 10.0 ** self.rng.choice([3, 4, 6, 9, 12])

    def some_rows(self, share: float) -> np.ndarray:
        return self.rng.random(self.moves.shape[:-1]) < share

    def last_action(self, player: int) -> np.ndarray:
        """The rows in which a player takes its last action."""
        actions = np.indices(self.moves.shape[:-1])[1 + player]
        return actions == actions.max()

    def add_state(self, rewards: float | np.ndarray, following: int | None = None) -> int:
        """A state that pays these rewards, and is absorbing unless another is `following`."""
        axes = self.moves.ndim - 2
        self.rewards = np.pad(self.rewards, [(0, 0), (0, 1), *[(0, 0)] * axes])
        self.moves = np.pad(self.moves, [(0, 1), *[(0, 0)] * axes, (0, 1)])
        self.rewards[:, -1] = rewards
        self.moves[-1, ..., -1 if following is None else following] = 1
        return self.states - 1

    def divert(self, rows: np.ndarray, state: int, chance: float) -> None:
        rows = rows.copy()
        rows[state] = False
        self.moves[rows] *= 1 - chance
        self.moves[rows, state] += chance


def ties(game: Draft) -> None:
    game.rewards = np.floor(3 * game.rewards)


def opposed(game: Draft) -> None:
    game.rewards[1:] = -game.rewards[0]


def fixed_cost(game: Draft) -> None:
    """Doing anything but the first action costs a lump sum."""
    for player, actions in enumerate(np.indices(game.moves.shape[:-1])[1:]):
        game.rewards[player] -= game.rng.choice([0.3, 2.0]) * (actions > 0)


def threshold(game: Draft) -> None:
    """Nothing is paid unless the efforts together pass a level."""
    efforts = np.indices(game.moves.shape[:-1])[1:].sum(axis=0)
    game.rewards *= efforts >= game.rng.integers(1, efforts.max() + 1)


def regimes(game: Draft) -> None:
    """Two halves of the states, one richer, with a rare switch between them."""
    rich, switch = np.arange(game.states) % 2 == 1, 10.0 ** -game.rng.integers(2, 7)
    for state in range(game.states if game.states > 1 else 0):
        weights = (game.moves[state] + 0.05) * (rich == rich[state])
        game.moves[state] = (1 - switch) * weights / weights.sum(axis=-1, keepdims=True)
        game.moves[state, ..., 1 - state % 2] += switch
    game.rewards[:, rich] *= 3


def clock(game: Draft) -> None:
    """Play only moves on, and nothing is paid after the last step."""
    game.add_state(0.0)
    for state in range(game.states - 1):
        onward = game.moves[state, ..., : state + 1].sum(axis=-1)
        game.moves[state, ..., : state + 1] = 0
        game.moves[state, ..., state + 1] += onward
    game.discount = game.rng.choice([game.discount, 1 - 1e-9])


def forbidden_action(game: Draft) -> None:
    for player in range(len(game.rewards)):
        rows = game.last_action(player)
        rows[game.rng.random(game.states) < 0.3] = False
        game.rewards[player, rows] = game.rewards[player, rows] * game.rng.integers(2) - game.huge()


def collision(game: Draft) -> None:
    """All are punished if all take their last actions."""
    rows = np.all([game.last_action(player) for player in range(len(game.rewards))], axis=0)
    game.rewards[:, rows] = -game.huge()


def crash_states(game: Draft) -> None:
    """A reckless action may lead to ruin, for good or until a restart."""
    penalty, following = game.huge(), game.rng.choice([None, 0])
    sound = game.states
    for _ in range(game.rng.choice([1, 1, 3])):
        crash = game.add_state(-penalty, following)
        rows = game.last_action(game.rng.integers(len(game.rewards))) & game.some_rows(0.7)
        rows[sound:] = False
        game.divert(rows, crash, game.rng.choice([1, 0.1, 1e-3]))


def bonus(game: Draft) -> None:
    """A jackpot that is paid once, after which ordinary play may go on."""
    prize = game.add_state(game.huge(), game.rng.integers(game.states))
    rows = game.some_rows(0.3)
    rows[1:] &= game.rng.random() < 0.5
    game.divert(rows, prize, game.rng.choice([1, 0.1]))


def rare_event(game: Draft) -> None:
    """A large gain or loss at a chance that makes it worth about an ordinary reward."""
    chance = 10.0 ** -game.rng.integers(3, 10)
    event = game.add_state(game.rng.choice([-1, 1]) / chance, 0)
    game.divert(game.some_rows(0.4), event, chance)


def patient(game: Draft) -> None:
    game.discount = game.rng.choice([0.999, 0.9999, 1 - 1e-6])


def short(game: Draft) -> None:
    """A discount that stands in for 1, where play or all reward soon ends."""
    game.discount, leaving = 1 - 10.0 ** -game.rng.choice([6, 9, 9, 12]), game.rng.uniform(0.1, 0.6)
    if game.rng.random() < 0.5:
        game.moves *= 1 - leaving
    else:
        done = game.add_state(0.0)
        game.divert(game.some_rows(1.0), done, leaving)


# In the order in which they are applied.
IDIOMS: list[Callable[[Draft], None]] = [
    ties, opposed, fixed_cost, threshold, regimes, clock, forbidden_action, collision,
    crash_states, bonus, rare_event, patient, short,
]  # fmt: skip


def idiom_game(seed: int) -> tuple[Game, np.ndarray, list[str]]:
    """A game with one to three idioms, each player's unit, and the idioms' names."""
    rng = np.random.default_rng(seed)
    actions, states = SHAPES[rng.integers(len(SHAPES))], int(rng.integers(1, 5))
    moves = rng.dirichlet(np.ones(states), (states, *actions))
    if rng.random() < 0.4:
        moves = np.eye(states)[moves.argmax(axis=-1)]
    rewards = rng.random((len(actions), states, *actions))
    draft = Draft(rng, rewards, moves, rng.choice([0.5, 0.9, 0.95, 0.99]))
    chosen = [IDIOMS[k] for k in sorted(rng.choice(len(IDIOMS), rng.integers(1, 4), False))]
    for idiom in chosen:
        idiom(draft)
    units = 10.0 ** (rng.integers(-6, 7, len(actions)) * (rng.random() < 0.3))
    rewards = np.moveaxis((draft.rewards.T * units).T, 0, 1)
    initial = np.eye(draft.states)[0] if rng.random() < 0.6 else np.ones(draft.states)
    transitions = sparse.csr_array(draft.moves.reshape(-1, draft.states))
    game = Game(rewards, transitions, float(draft.discount), initial / initial.sum())
    return game, units, [idiom.__name__ for idiom in chosen]
