"""Satisficing: policy iteration on the goal, among recommendations that are nearly obeyed.

A state keeps its recommendation while the gain of disobeying once stays within the state's slack.
It takes another when that breaks or, while it is eager, when a cheaper one is well within the
slack. The margin between the two thresholds stops near ties from cycling. Models such as grid
worlds are full of near ties, so a tolerance far too small to matter to the players buys much.

The slack falls from one at which the planner's policy nearly stands to all that the tolerance
allows for a single step. Only where the certifier then finds that gains add up is it cut further.
Nearly all states end up pure. Where many must mix, as in random games, it does not settle.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from equipoise.core import progress
from equipoise.core.arrays import Floats, Integers
from equipoise.finite import evaluation
from equipoise.finite.solvers.revision import MIXES, Rule, Tables, evaluate, revise
from equipoise.finite.solvers.search import Proposals, Search

# Given states, the (S, N) values and each row's score, it writes an equilibrium of each of those
# states into the policy, its last argument.
Mixer = Callable[[Integers, Floats, Floats, Floats], None]


class SatisficingSettings(NamedTuple):
    hottest: float = 1e-2  # the first slack, in unit rewards
    eager_pairs: int = 3  # of rounds, at each tenth of the slack, and twice that at the last
    calm: float = 0.005  # the share of moving states at which those rounds end early
    movers: float = 0.8  # the share of states that revise in a round; all at once would cycle
    sweeps: int = 20  # of the values in a round
    carries: int = 4  # and of the flows, in every other round
    spend: float = 0.75  # the share of the whole gap that one step may take
    longest: float = 100  # steps over which the tolerance is taken to spread, at most
    adopt: float = 0.6  # these three are explained in `Rule`
    saving: float = 1e-6
    reach: float = 1e-2
    fading: float = 0.97  # of the pushes, in a round
    rare: float = 1e-3  # visits; a state that has fewer leans as if it had these
    faint: float = 1e-3  # a lean that is not worth the Q-values it needs
    busy: float = 1e-2  # visits from which a state tries correlation
    inside: float = 1e-4  # how far within a limit to aim
    patience: int = 5  # checks without fewer broken states, after which it does not settle
    checks: int = 40
    cuts: int = 8  # of the slack, after the certifier's verdict


SATISFICING = SatisficingSettings()


class Style(NamedTuple):
    """What varies between runs. Each style leads to other conventions among the players."""

    favour: Floats | float = 0.0  # (N,): what each player's value is worth, in cost
    force: float = 0.0  # of the pushes that make a blocked row worth obeying
    correlates: bool = False  # whether busy states ask the mixer for something cheaper
    heat: float = SATISFICING.hottest
    price: float = 0.1  # the cost that a whole slack of regret counts as


class Satisficer:
    """One run from `policy`. It lowers the search's goal, or the (rows,) `costs` if given."""

    def __init__(
        self,
        search: Search,
        policy: Floats,
        mix: Mixer,
        rng: np.random.Generator,
        style: Style | None = None,
        costs: Floats | None = None,
    ) -> None:
        self._search, self._mix, self._rng, self._style = search, mix, rng, style or Style()
        game, goal = search.game, search.goal
        self._steered, self._slopes = costs is None, np.zeros(len(goal.group))
        self._movers, self.settled = SATISFICING.movers, False
        discount = float((goal.discounts if len(goal.discounts) else game.discounts).max())
        values = evaluation.values(game, policy, game.unit_rewards)
        states, visits = (
            len(values),
            evaluation.visitation(game, policy, discount) / game.rate(discount),
        )
        self.tables = tables = Tables(
            policy=policy.copy(),
            costs=np.zeros(len(policy)) if costs is None else costs.copy(),
            scores=np.zeros(len(policy)),
            discounts=np.append(game.discounts, discount),
            totals=np.column_stack([values, np.zeros(states)]),
            sources=np.column_stack([0 * values, game.initial]),
            flows=np.column_stack([0 * values, visits]),
            lean=np.zeros(values.shape) + self._style.favour,
            slack=np.zeros(states),
            regrets=np.zeros(states),
            blocked=np.zeros(states, bool),
            status=np.zeros(states, np.int64),
        )
        self._steer()
        tables.totals[:, -1] = evaluation.cost_to_go(game, policy, tables.costs, discount)[0]

    def proposals(self, tolerance: float) -> Proposals:
        """Cool and settle, and cut the slack for as long as only the gap is in the way."""
        search, tables, floor = self._search, self.tables, 0.9 * tolerance
        steps = min(1 / search.game.rates.min(), SATISFICING.longest)
        self.cool(max(SATISFICING.spend * steps * tolerance, floor))
        for _ in range(SATISFICING.cuts):
            self.settle(tolerance)
            earlier = search.judge.latest
            yield "satisficing", tables.policy.copy()
            verdict = search.judge.latest
            if verdict is None or verdict is earlier or verdict.gap <= verdict.tolerance:
                return
            if not self.settled or tolerance > search.tolerance:  # or it was not meant to pass
                return
            over = (verdict.gains / verdict.scales).max(axis=1) > 0.8 * verdict.tolerance
            tables.slack[over] = (0.5 * np.minimum(tables.slack, tables.regrets)[over]).clip(floor)

    def cool(self, slack: float) -> None:
        """Eager rounds, at each tenth of the style's heat and then at this slack."""
        style, tables, settings = self._style, self.tables, SATISFICING
        count = int(np.log10(max(style.heat / slack, 1)) + 0.5)
        reach = settings.reach * bool(style.force or style.correlates)
        rule = Rule(True, settings.adopt, style.price, settings.saving, reach, style.force)
        for level in [*style.heat * 0.1 ** np.arange(count), slack, slack]:
            tables.slack[:] = level
            for _ in range(settings.eager_pairs):
                for carries in 0, settings.carries:
                    tables.sources[:, :-1] *= settings.fading
                    moved = self._round(rule, self._movers, 0.01 * level, carries)
                self._steer()
                if style.force:
                    lean = tables.flows[:, :-1] / (tables.flows[:, -1:].clip(0) + settings.rare)
                    tables.lean[:] = lean * (np.abs(lean) > settings.faint) + style.favour
                calm = moved <= settings.calm * len(tables.slack) and not self._steered
                if calm or self._search.budget.spent:
                    break

    def settle(self, tolerance: float) -> bool:
        """Move only the states whose slack is broken, and say whether that came to an end."""
        settings, fewest, stalled = SATISFICING, np.inf, 0
        rule = Rule(False, settings.adopt, self._style.price, 0.0, 0.0, 0.0)
        self.settled = False
        for _ in range(settings.checks):
            for share in settings.movers, settings.movers, 1.0:
                broken = self._round(rule, share, 0.02 * tolerance, 0, exact=share == 1)
            progress.report(f"satisficing: {broken:,} states revise")
            fewest, stalled = (broken, 0) if broken < 0.9 * fewest else (fewest, stalled + 1)
            self.settled = not broken
            if self.settled or stalled > settings.patience or self._search.budget.spent:
                break
        return self.settled

    def _round(
        self, rule: Rule, share: float, accuracy: float, carries: int, exact: bool = False
    ) -> int:
        """Revise this share of the states, evaluate, and return how many have moved."""
        tables, game, layout = self.tables, self._search.game, self._search.layout
        if exact and evaluate(layout, tables, 5 * SATISFICING.sweeps, accuracy, 0) > accuracy:
            tables.totals[:, :-1] = evaluation.values(game, tables.policy, game.unit_rewards)
        tables.status[:], tables.blocked[:] = 0, False
        revise(layout, np.flatnonzero(self._rng.random(len(tables.slack)) < share), tables, rule)
        mixing = tables.status == MIXES
        if self._style.correlates and rule.eager:
            mixing |= tables.blocked & (tables.flows[:, -1] > SATISFICING.busy)
        if mixing.any():
            values = np.ascontiguousarray(tables.totals[:, :-1])
            self._mix(np.flatnonzero(mixing), values, tables.scores, tables.policy)
        evaluate(layout, tables, SATISFICING.sweeps, accuracy, carries)
        return int(np.count_nonzero(tables.status))

    def _steer(self) -> None:
        """Turn the costs towards the slope of the most broken limit, or else of the loss.

        Fewer states move after each reversal, so that play can come to rest on a kink or a limit.
        """
        goal, tables = self._search.goal, self.tables
        if not self._steered or not len(goal.group):
            return
        self._steered = len(goal.intercepts) > len(goal.function) or self._search.has_limits
        shares = self._search.game.rate(tables.discounts[-1]) * tables.flows[:, -1]
        measures = (shares[self._search.game.row_states] * tables.policy) @ goal.costs
        excesses = goal.functions(measures) + SATISFICING.inside
        excesses[0] = 0 if self._search.judge.has_objective else -np.inf
        slopes = goal.gradients(measures)[excesses.argmax()]
        slopes /= np.abs(slopes).sum() or 1.0
        turned = slopes @ self._slopes < 0
        self._movers = min(self._movers * (0.5 if turned else 1.2), SATISFICING.movers)
        self._slopes = slopes if not self._slopes.any() else 0.6 * self._slopes + 0.4 * slopes
        tables.costs[:] = goal.costs @ self._slopes
