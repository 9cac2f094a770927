"""The calls that take a game of any kind."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar, cast

from equipoise.core.arguments import positive_number, whole_number
from equipoise.core.certificate import Certificate
from equipoise.core.concepts import Concept, checked_concept
from equipoise.core.errors import InputError, NotCertified
from equipoise.core.game import Game, checked_game
from equipoise.core.kinds import back_end
from equipoise.core.methods import Method, Solver, checked_methods
from equipoise.core.paths import Paths
from equipoise.core.progress import Budget
from equipoise.core.search import Judge
from equipoise.core.solution import Solution

S = TypeVar("S", bound=Solution)

MAX_NUMBERS = 1_000_000_000  # eight gigabytes of paths


def solve(
    game: Game[S],
    concept: Concept,
    *,
    method: Method | Sequence[Method] | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    time_limit: float | None = None,
    start: object = None,
) -> S:
    """Find an equilibrium, and have the certifier check it.

    Args:
        game: A `FiniteGame` or a `ContinuousGame`.
        concept: `Correlated`, `CoarseCorrelated`, `Nash` or `Logit` for a finite game; `Nash`,
            `PotentialOptimum` or `OpenLoopNash` for a continuous one.
        method: A built-in method, any object with `candidates(game, concept, *, tolerance, seed)`,
            or a list of them to try in turn. By default `default_methods(game, concept)`.
        tolerance: The largest gap that passes: by default 1e-7 (finite) or 1e-4 (continuous). A gap
            is what a player gains by deviating, over what it has at stake.
        seed: One seed gives one answer.
        time_limit: A ceiling in seconds: by default 60, or more for a large game (finite), or 900
            (continuous). At the limit, or at Ctrl-C, the search ends with its best candidate, whose
            `stopped` says so.
        start: A policy in the form that `certify` takes, or a solution, perhaps of a nearby game.
            The search begins there, and stays on that branch of equilibria where it goes on.

    Returns:
        A certified `FiniteSolution` or `ContinuousSolution`. Print it for a summary.

    Raises:
        NotCertified: No candidate passed. Its `solution` holds the best.
        Impossible: It is proved that there is no equilibrium, or none within the concept's limits.
        InputError: The game, concept and options do not fit together.

    Examples:
        >>> dilemma = eq.FiniteGame.normal_form([[[3, 0], [5, 1]], [[3, 5], [0, 1]]])
        >>> solution = eq.solve(dilemma, eq.Nash())
        >>> print(solution.certified, solution.values[0].round(3))
        True [1. 1.]
    """
    return _solutions(game, concept, 1, method, tolerance, seed, time_limit, start)[0]


def solve_many(
    game: Game[S],
    concept: Concept,
    count: int,
    *,
    method: Method | Sequence[Method] | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    time_limit: float | None = None,
    start: object = None,
) -> tuple[S, ...]:
    """Find several distinct equilibria of a finite game. The keywords are those of `solve`.

    For `Nash()` in a one-shot game of two players, these are all its extreme equilibria. Otherwise
    they come from fresh starts, and there may be others.

    Args:
        game: A `FiniteGame`.
        concept: `Correlated`, `CoarseCorrelated`, `Nash` or `Logit`.
        count: The most solutions to return.

    Returns:
        Between 1 and `count` certified solutions.

    Raises:
        NotCertified: None was found.
        InputError: The game, concept and options do not fit together.

    Examples:
        >>> stag_hunt = eq.FiniteGame.normal_form([[[4, 0], [3, 3]], [[4, 3], [0, 3]]])
        >>> found = eq.solve_many(stag_hunt, eq.Nash(), 10)
        >>> sorted(float(own.strategies[0][0][0].round(3)) for own in found)  # chances of "stag"
        [0.0, 0.75, 1.0]
    """
    count = whole_number("count", count)
    return _solutions(game, concept, count, method, tolerance, seed, time_limit, start)


def best_candidate(game: Game[S], concept: Concept, **options: Any) -> S:
    """As `solve`, for callers that read the certificate themselves."""
    try:
        return solve(game, concept, **options)
    except NotCertified as failure:
        return cast(S, failure.solution)


def certify(
    game: Game[Any],
    policy: object,
    concept: Concept,
    *,
    tolerance: float | None = None,
    time_limit: float | None = None,
) -> Certificate:
    """Check whether any policy is an equilibrium, by each player's best deviation.

    Args:
        game: A `FiniteGame` or a `ContinuousGame`.
        policy: For a finite game, `policy[s]`, or `policy[t][s]` with a horizon, holds joint
            probabilities in the shape (A1, ..., AN). For a continuous game it is a solution's
            policy, or a `jax.numpy` function `policy(x)` from one state (S,) to all actions (A,).
            With a horizon or a period that is `policy(x, t)`, and with a horizon it may be a plan
            (T, A).
        concept: Which deviations count, such as `Nash()`.
        tolerance: The largest gap that passes: by default 1e-7 (finite) or 1e-4 (continuous).
        time_limit: A ceiling in seconds, by default that of `solve`. A check that is cut short
            passes nothing that it has not proved.

    Returns:
        The verdict. A policy that fails raises nothing: its `holds` is false.

    Raises:
        InputError: The policy has the wrong shape, or the concept does not fit the game.

    Examples:
        >>> dilemma = eq.FiniteGame.normal_form([[[3, 0], [5, 1]], [[3, 5], [0, 1]]])
        >>> both_cooperate = [[[1, 0], [0, 0]]]
        >>> verdict = eq.certify(dilemma, both_cooperate, eq.Nash())
        >>> verdict.holds, round(verdict.gain, 3)
        (False, 2.0)
    """
    tolerance, budget = _terms(game, concept, tolerance, time_limit)
    return concept.certify(game, back_end(game).checked_policy(game, policy), tolerance, budget)


def assess(
    game: Game[S],
    policy: object,
    concept: Concept,
    *,
    method: str,
    tolerance: float | None = None,
    time_limit: float | None = None,
) -> S:
    """The solution that a given policy amounts to, certified or not."""
    tolerance, budget = _terms(game, concept, tolerance, time_limit)
    judge = (kind := back_end(game)).new_judge(game, concept, tolerance, budget)
    judge.consider(method, kind.checked_policy(game, policy))
    return cast(S, judge.solution())


def simulate(game: Game[Any], policy: object, *, steps: int, runs: int, seed: int = 0) -> Paths:
    """Play a policy in independent runs from the game's start.

    Args:
        game: A `FiniteGame` or a `ContinuousGame`.
        policy: In any form that `certify` takes, such as `solution.policy`.
        steps: The length of each run.
        runs: How many runs.
        seed: One seed gives one set of runs.

    Returns:
        The `states` (runs, steps + 1, ...), `actions` (runs, steps, ...), `rewards` (runs, steps,
            N) and discounted `returns` (runs, N).

    Raises:
        InputError: The policy does not fit the game, or the runs would hold over a billion numbers.

    Examples:
        >>> game = eq.games.hunt()
        >>> at_random = np.full((8, 2, 2, 2), 1 / 8)
        >>> paths = eq.simulate(game, at_random, steps=20, runs=5)
        >>> paths.states.shape, paths.returns.shape
        ((5, 21), (5, 3))
    """
    kind = back_end(checked_game(game))
    steps, runs = whole_number("steps", steps), whole_number("runs", runs)
    seed = whole_number("seed", seed, least=0)
    if (numbers := steps * runs * game.numbers_a_step) > MAX_NUMBERS:
        raise InputError(
            f"{runs:,} runs of {steps:,} steps hold {numbers:,} numbers; the limit is "
            f"{MAX_NUMBERS:,}, so play them in parts, each with a seed of its own"
        )
    return kind.simulate_play(game, kind.checked_policy(game, policy), steps, runs, seed)


def _solutions(
    game: Game[S],
    concept: Concept,
    count: int,
    method: object,
    tolerance: float | None,
    seed: int,
    time_limit: float | None,
    start: object,
) -> tuple[S, ...]:
    methods = checked_methods(checked_game(game), checked_concept(concept), method)
    factor = max((own.time_factor for own in methods if isinstance(own, Solver)), default=1)
    tolerance, budget = _terms(game, concept, tolerance, time_limit, factor)
    seed = whole_number("seed", seed, least=0)
    with budget:
        judge = back_end(game).new_judge(game, concept, tolerance, budget)
        if start is not None:
            _begin(judge, methods, start)
        found = judge.solutions(methods, seed, count)
    if not found[0].certified:
        raise judge.refusal(found[0])
    return cast(tuple[S, ...], tuple(found))


def _begin(judge: Judge[Any, Any, Any], methods: Sequence[Method], start: object) -> None:
    game = judge.game
    if not any(isinstance(method, Solver) for method in methods):
        raise InputError("start= is for the built-in methods; give it to your own method yourself")
    if isinstance(start, Solution):
        if start.game_kind != game.kind:
            raise InputError(f"start is a {start.noun}, but the game is {game.kind}")
        start = cast(Any, start).policy
    try:
        judge.begin_at(back_end(game).checked_policy(game, start))
    except InputError as error:
        raise InputError(f"start does not fit the game: {error}") from error


def _terms(
    game: Game[Any],
    concept: Concept,
    tolerance: float | None,
    time_limit: float | None,
    time_factor: float = 1,
) -> tuple[float, Budget]:
    kind = back_end(checked_game(game))
    checked_concept(concept).check(game.kind)
    usual = kind.default_time_limit(game) * time_factor
    return (
        kind.DEFAULT_TOLERANCE if tolerance is None else positive_number("tolerance", tolerance),
        Budget.by_default(usual) if time_limit is None else Budget(time_limit),
    )
