"""Continuous games: `python -m benchmarks.continuous [PART ...]`.

`speed`, `scale`, `scale-large`, `kernels`, `batteries` and `riccati` are timed; the last needs
QuantEcon.
`replanning`, `closed-forms`, `network`, `nash`, `certificates`, `wild`, `idioms`, `steps`,
`many-states` and `planted` measure quality.
"""

import sys
import time
import timeit
from collections import defaultdict
from itertools import product

import numpy as np
from scipy.interpolate import NdBSpline
from scipy.optimize import nnls

import equipoise as eq
from benchmarks.tables import heading, show
from equipoise.continuous.control.active_set import newton_steps
from equipoise.continuous.control.splines import SplineGrid
from equipoise.continuous.plan import ConicSolver, convex_plan
from equipoise.continuous.potential.relaxation import ConcaveGame, Relaxation
from equipoise.core.verbs import best_candidate
from tests.fixtures import continuous_families as families
from tests.fixtures import continuous_large as large
from tests.fixtures import continuous_oracle as oracle
from tests.fixtures import continuous_timed as timed
from tests.fixtures.continuous_idioms import draw

TRIALS, STEPS, HORIZON = 500, 100, 200


def speed(trials=4):
    """Solve and play, compilation included, beside replanning every step with CVXPY."""
    began = time.perf_counter()
    game = eq.games.network_flow()
    solution = eq.solve(game, eq.PotentialOptimum())
    eq.simulate(game, solution.policy, steps=STEPS, runs=TRIALS)
    ours = time.perf_counter() - began

    source, rng = ConcaveGame(game), np.random.default_rng(0)
    relaxation = Relaxation(source, source.points)
    solver = ConicSolver(relaxation.over(HORIZON, game.initial))
    solver.optimum()  # the program is compiled once, and that is not counted
    noise = game.distribution.antithetic(rng, STEPS * trials).reshape(STEPS, trials, -1)

    def value(act):
        x, total = np.tile(game.initial, (trials, 1)), 0.0
        for t in range(STEPS):
            u = act(x)
            total += game.discount**t * eq.potential(game).function(x, u)
            x = np.maximum(game.step(x, u, noise[t])[1], 0)
        return total

    spent = []

    def replanned(x):
        began = time.perf_counter()
        plans = [solver.optimum(relaxation.levels(HORIZON, state)).point for state in x]
        first = np.array([relaxation.path(plan)[1][0] for plan in plans])
        spent.append(time.perf_counter() - began)
        return game.feasible(x, first)[0]

    values = value(solution.policy), value(replanned)
    theirs = sum(spent) * TRIALS / trials
    heading(
        "Network flow, 500 trials of 100 steps", "Seconds", "Ratio", f"Value on {trials} trials"
    )
    show("Solve, certify and play", f"{ours:.1f}", "1", f"{values[0].mean():.4f}")
    show(
        "Replan with CVXPY (extrapolated)",
        f"{theirs:.0f}",
        f"{theirs / ours:.0f}",
        f"{values[1].mean():.4f}",
    )
    lead = (values[0] - values[1]).reshape(-1, 2).mean(axis=1)  # trials come in antithetic pairs
    error = lead.std(ddof=1) / np.sqrt(len(lead))
    print(f"\nOur lead on shared noise: {lead.mean():.4f} ± {error:.4f}")


def replanning():
    """As `speed`, with enough trials to compare the values."""
    speed(28)


def scale(fewest=8):
    """Four random paths a user and as many relays as users, at top gain 2."""
    heading("Users", "Paths", "Seconds", "Ratio", "Potential", "Certified")
    first = None
    for users in (fewest, 10 * fewest):
        began = time.perf_counter()
        game = eq.games.network_flow(users=users, relays=users, paths=4, top_gain=2)
        solution = best_candidate(game, eq.PotentialOptimum())
        seconds = time.perf_counter() - began
        first = first or seconds
        figures = f"{seconds:.0f}", f"{seconds / first:.1f}", f"{solution.objective:.2f}"
        show(users, 4 * users, *figures, solution.certified)


def scale_large():
    scale(20)


def kernels(side=45, actions=4, limits=12):
    """Our Numba kernels beside SciPy, on the work of one Newton step at all nodes."""
    game, rng, count = eq.games.network_flow(), np.random.default_rng(0), side**2
    grid, places = SplineGrid(game, game.region, side), rng.uniform(0, side - 1, (16 * count, 2))
    spline = grid.spline(rng.random(count))
    peer = NdBSpline((np.arange(-3.0, side + 3),) * 2, spline.reshape(side + 2, -1).T, 3)
    assert np.allclose(grid.at(spline, places), peer(places))
    gradient, root = rng.normal(size=(count, actions)), rng.normal(size=(count, actions, actions))
    rows, room = rng.normal(size=(count, limits, actions)), rng.random((count, limits))
    hessian = -root @ root.mT - np.eye(actions)

    def least_distance():
        """Lawson and Hanson's reduction of each program to non-negative least squares."""
        whiten, target = np.linalg.inv(np.linalg.cholesky(-hessian)), np.eye(actions + 1)[-1]
        normals = rows @ whiten.mT
        excess = normals @ whiten @ gradient[..., None] - room[..., None]
        return [nnls(matrix.T, target) for matrix in np.concatenate([-normals, excess], axis=2)]

    work = {
        "Spline values": (lambda: grid.at(spline, places), lambda: peer(places)),
        "Their gradients and Hessians": (
            lambda: grid.slopes_at(spline, places),
            lambda: [peer(places, nu=nu) for nu in ((1, 0), (0, 1), (2, 0), (1, 1), (0, 2))],
        ),
        "Quadratic programs": (
            lambda: newton_steps(gradient, hessian, rows, room, 0 * gradient, 0 * room),
            least_distance,
        ),
    }
    heading("Work", "Ours", "SciPy", "Ratio")
    for name, pair in work.items():
        ours, theirs = (min(timeit.repeat(f, timer=time.process_time, number=1)) for f in pair)
        show(name, f"{1e3 * ours:.1f} ms", f"{1e3 * theirs:.1f} ms", f"{theirs / ours:.0f}")


def closed_forms():
    heading("Family", "Games", "Worst error: optimum", "Nash policy", "Gain")
    makers = {
        "fish war": families.fish_war,
        "fish war, 2 stocks": lambda seed: families.fish_war(seed, stocks=2),
        "regulator": families.regulator,
        "regulator, disguised": lambda seed: families.regulator(seed, disguised=True),
    }
    for name, make in makers.items():
        errors = [_errors(make(seed)) for seed in range(5)]
        show(name, len(errors), *(f"{error:.1e}" for error in np.max(errors, axis=0)))


def _errors(known):
    from equipoise.continuous.compiled import precise

    game = known.game
    x = game.region.at(np.random.default_rng(0).random((200, game.states.size)))
    errors = []
    for concept, truth in ((eq.PotentialOptimum(), known.optimum), (eq.Nash(), known.policy(0))):
        with precise():
            exact = np.array([truth(state) for state in x])
        # A regulator's action passes through 0, where a relative error has no meaning.
        size = np.maximum(np.abs(exact), 0.05 * np.abs(exact).max())
        errors.append((np.abs(eq.solve(game, concept).policy(x) - exact) / size).max())
    found = eq.certify(game, known.policy(0.1), eq.Nash()).gains
    return [*errors, abs(found.max() / known.gains(0.1).max() - 1)]


def network():
    heading("Users", "Top gain", "Potential", "Grid optimum", "Convex plan", "Worst breach")
    for users, top_gain in ((2, 0.625), (2, 1.25), (2, 2.5), (20, 1.25), (20, 2)):
        game = eq.games.network_flow(
            users=users, relays=users, paths=min(users, 4), top_gain=top_gain
        )
        solution = eq.solve(game, eq.PotentialOptimum())
        show(
            users,
            top_gain,
            f"{solution.objective:.4f} ± {solution.objective_error:.4f}",
            f"{oracle.optimum(top_gain):.4f}" if users == 2 else "",
            f"{convex_plan(game).value:.4f}",
            f"{solution.certificate.violation:.0e}",
        )


def nash():
    heading("Top gain", "Value", "Independent gain / value", "Gap", "Certified")
    for top_gain in (0.6, 1.25, 1.5, 1.8, 1.95, 2.2, 2.3, 2.5):
        solution = best_candidate(eq.games.network_flow(top_gain=top_gain), eq.Nash())
        checks = [oracle.value_and_gain(solution.policy, user, top_gain) for user in (0, 1)]
        share = max(gain / value for value, gain in checks)
        figures = f"{solution.values.mean():.3f}", f"{share:.1e}", f"{solution.certificate.gap:.1e}"
        show(top_gain, *figures, solution.certified)


def certificates():
    """In each of 100 games: the equilibrium, and one planted at 1.1 times the tolerance."""
    results = defaultdict(list)
    for seed in range(100):
        known = families.member(seed)
        exact = eq.certify(known.game, known.policy(0), eq.Nash())
        error = families.planted(known, 1.1 * exact.tolerance, exact.spreads, (-1) ** (seed // 20))
        wrong = eq.certify(known.game, known.policy(error), eq.Nash())
        truth = known.gains(error) * (1 - known.game.discount) / wrong.spreads
        false = wrong.holds and truth.max() > wrong.tolerance
        results[wrong.search].append((exact.holds, false, wrong.gap / truth.max()))
    heading("Search", "Games", "Equilibria passed", "False certificates", "Gap found / true gap")
    for search, rows in results.items():
        passed, false, found = np.array(rows).T
        show(
            search,
            len(rows),
            int(passed.sum()),
            int(false.sum()),
            f"{found.min():.3f} to {found.max():.3f}",
        )


def wild():
    """Policies far from any equilibrium, on which a search can fail and so find no gain."""
    results = defaultdict(list)
    unstable = [families.unstable(seed, 1 + seed % 4) for seed in range(8)]
    idle = [eq.games.network_flow(relays=relays) for relays in (2, 4)]
    for game in [families.member(seed).game for seed in range(40)] + unstable + idle:
        for policy in families.wild_policies(game)[: 2 if game in idle else None]:
            for concept in [eq.Nash(), eq.PotentialOptimum()][: 1 + eq.potential(game).exists]:
                certificate = eq.certify(game, policy, concept)
                results[certificate.search].append(certificate.holds)
    heading("Search", "Policies", "False certificates")
    for search, verdicts in results.items():
        show(search, len(verdicts), sum(verdicts))


def idioms(count=300):
    """In each game, the equilibrium and a plausible mistake, whose true gain is known."""
    results = defaultdict(list)
    for seed in range(count):
        drawn = draw(seed)
        right, wrong = (eq.certify(drawn.game, p, eq.Nash()) for p in (drawn.right, drawn.wrong))
        allowed = wrong.tolerance * wrong.spreads[0] / (1 - drawn.game.discount)
        false = wrong.holds and drawn.gain > allowed
        results[wrong.search].append((right.holds, drawn.gain > allowed, false))
        if false or not right.holds:
            verdict = "FALSE" if false else f"refused ({right.defect or right.gap})"
            print(f"{seed}, {drawn.name}: {verdict}", file=sys.stderr)
    heading(
        "Search", "Games", "Equilibria passed", "Mistakes past the tolerance", "Of those, passed"
    )
    for search, rows in results.items():
        show(search, len(rows), *np.sum(rows, axis=0))


def riccati():
    """Judd's duopoly, warm and with its certificate, beside QuantEcon's `nnash`."""
    try:
        from quantecon import nnash
    except ImportError:
        print("riccati needs QuantEcon on the path", file=sys.stderr)
        return
    game, matrices = timed.inventory_duopoly(0.9999)
    calls = lambda: eq.solve(game, eq.Nash()), lambda: nnash(*matrices, beta=0.9999)
    found, peer = (call() for call in calls)
    apart = np.abs(found.policy([1, 3]) + np.vstack(peer[:2]) @ [1, 3, 1]).max()
    ours, theirs = (min(timeit.repeat(call, number=20, repeat=10)) * 50 for call in calls)
    heading("Ours (ms)", "nnash (ms)", "Ratio", "Certificate", "Actions differ by")
    show(
        f"{ours:.2f}",
        f"{theirs:.2f}",
        f"{theirs / ours:.1f}",
        found.certificate.kind,
        f"{apart:.0e}",
    )


def steps():
    """Nash equilibria of games with steps and regimes, against closed forms where there are any."""
    games = {
        "Fish war, 4 seasons": lambda: timed.fish_war([0.3, 0.8, 0.6, 0.5], 0.92),
        "Fish war, 5 steps": lambda: timed.fish_war([0.3, 0.8, 0.6, 0.5, 0.7], 1, horizon=True),
        "Fish war that may end, discount 1": lambda: timed.fish_war([0.3, 0.8], 1, survival=0.9),
        "Regulator, 500 steps": lambda: timed.regulator(500),
        "Regulator, disguised, 10 steps": lambda: timed.regulator(10, bent=True),
        "Two dams, wet and dry": timed.cascade,
        "`reservoir()`": eq.games.reservoir,
        "`home_batteries()`": eq.games.home_batteries,
    }
    heading("Game", "Method", "Certified", "Gap", "Policy's error", "Processor seconds")
    for name, build in games.items():
        began, error = time.process_time(), ""
        game = getattr(known := build(), "game", known)
        found = best_candidate(game, eq.Nash())
        seconds = time.process_time() - began
        if known is not game:
            points = product(
                game.region.at(np.array([[0.05], [0.3], [0.7], [1]])), range(game.clock.steps)
            )
            ratios = [found.policy(x, t) / np.asarray(known.nash(x, t)) for x, t in points]
            error = f"{np.abs(np.array(ratios) - 1).max():.0e}"
        show(
            name,
            found.method,
            found.certified,
            f"{found.certificate.gap:.0e}",
            error,
            f"{seconds:.0f}",
        )


def planted():
    """A regulator's equilibrium, with one player's first action wrong at the middle step."""
    heading("Search", "Equilibrium passed", "Deviation passed", "Its gap", "Gain found / true gain")
    for options in {}, {"bent": True}, {"bent": True, "size": 4}:
        known, factor = timed.regulator(5, **options), 3
        right = eq.certify(known.game, known.nash, eq.Nash())
        found = eq.certify(known.game, timed.planted(known.nash, 2, factor), eq.Nash())
        # The states are alike and apart, so the plain game's proof gives the true gain.
        plain = timed.regulator(5)
        true = eq.certify(plain.game, timed.planted(plain.nash, 2, factor), eq.Nash())
        show(
            found.search,
            right.holds,
            found.holds,
            f"{found.gap:.1e}",
            f"{found.gain / true.gain:.3f}",
        )


def many_states():
    """Nash equilibria beyond the grid, against a closed form or a quadratic program if any."""
    wars = {stocks: families.fish_war(3, stocks) for stocks in (4, 8)}
    regulator, drift, push = large.saturated_regulator()
    games = {f"Fish war, {stocks} stocks": known.game for stocks, known in wars.items()}
    games |= {"Five dams": large.dams(), "Saturated regulator": regulator}
    heading("Game", "Method", "Certified", "Gap", "Error", "Processor seconds")
    for name, game in games.items():
        began, error = time.process_time(), ""
        found = best_candidate(game, eq.Nash())
        seconds = time.process_time() - began
        if game is regulator:
            error = f"{abs(found.values[0] / large.least_cost(game, drift, push) + 1):.0e}"
        elif known := wars.get(game.states.size):
            x = game.region.at(np.random.default_rng(0).random((200, game.states.size)))
            error = f"{np.abs(found.policy(x) / list(map(known.policy(0), x)) - 1).max():.0e}"
        gap = f"{found.certificate.gap:.0e}"
        show(name, found.method, found.certified, gap, error, f"{seconds:.0f}")


def batteries():
    """Nash equilibria of like homes, with the certificate and compilation."""
    heading("Homes", "Method", "Certified", "Processor seconds", "Ratio")
    first = None
    for homes in 2, 20:
        began = time.process_time()
        found = best_candidate(large.batteries(homes), eq.Nash())
        seconds = time.process_time() - began
        first = first or seconds
        show(homes, found.method, found.certified, f"{seconds:.0f}", f"{seconds / first:.1f}")


PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (
        speed,
        replanning,
        scale,
        scale_large,
        kernels,
        closed_forms,
        network,
        nash,
        certificates,
        wild,
        idioms,
        riccati,
        steps,
        planted,
        many_states,
        batteries,
    )
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
