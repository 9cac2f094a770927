"""A policy's gains, its export to a process without Equipoise, and its table."""

import copy
import json
import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import solve_discrete_are

import equipoise as eq
from equipoise.cli import main
from equipoise.continuous.game.clock import Clock
from equipoise.continuous.game.feasible import feasible_map
from equipoise.continuous.game.fitted_rules import Piecewise, Ridges
from equipoise.continuous.game.layout import Layout
from equipoise.continuous.game.modes import Modes
from equipoise.continuous.game.policies import Affine, Network, Plan, Policy, Switched, Table
from equipoise.continuous.game.symmetry import Lookup, Symmetry
from equipoise.continuous.saving import decode_policy, encode_policy
from equipoise.finite.game.policy import joint_policy

A, B = np.array([[1, 0.1], [-0.2, 1.05]]), np.array([[0.0, 0.3], [0.1, 0.2]])
Q, GOAL = np.diag([1e-4, 3.0]), np.array([200.0, 0])
STRANGER = """
import pathlib, sys, jax, numpy as np
jax.config.update("jax_disable_most_optimizations", True)
for file in pathlib.Path().glob("*.bin"):
    jax.config.update("jax_enable_x64", file.stem.endswith("64"))
    given = np.load(file.with_suffix(".npz")).values()
    np.save(file.stem, jax.export.deserialize(bytearray(file.read_bytes())).call(*given))
assert "equipoise" not in sys.modules
"""


@pytest.fixture(scope="module")
def regulator():
    """Two players share one cost, about a goal that is far from 0 and from the region's centre."""
    game = eq.ContinuousGame(
        rewards=lambda x, u, noise: -((x - GOAL) @ Q @ (x - GOAL) + u @ u) * jnp.ones(2),
        dynamics=lambda x, u, noise: GOAL + A @ (x - GOAL) + B @ u,
        actions=[eq.Box(-np.inf, np.inf, names="push")] * 2,
        states=eq.Box(-np.inf, np.inf, names=["place", "speed"]),
        region=eq.Box([0, -1], [1000, 3]),
        initial=[0, 0],
        discount=0.9,
        players=["front", "back"],
    )
    return eq.solve(game, eq.PotentialOptimum())


def feasible(margins=lambda x, u: u[:0], size=2):
    probes = np.random.default_rng(0).uniform(0.5, 1, (8, size + 2))
    box = eq.Box([0, 0], [9, 9])
    return feasible_map(margins, box, np.ones(2), probes[:, :size], probes[:, size:] / 4)


def continuous_policies():
    """One of each form, with the arguments to try it on."""
    draw, free = np.random.default_rng(0).random, feasible()
    x, whole, t = draw((5, 2)), np.array([[0, 1], [2, 0], [1, 1], [2, 2], [0, 0.0]]), np.arange(5)
    real, steps = Modes(np.zeros(2), np.zeros(2)), Modes(np.zeros(3), np.array([0, 0, 3.0]))
    alike = Symmetry(np.array([0, 0]), np.array([[0], [1]]), np.arange(2))
    layers, ones = ((draw((2, 3)), draw(3)), (draw((3, 2)), draw(2))), np.ones(2)
    rules = {
        "grid": Table((np.linspace(0, 1, 4),) * 2, draw((4, 4, 2))),
        "fitted": Ridges(draw((2, 2, 3)), draw((2, 3)), t[:3] % 2, draw((1, 2, 3, 1)), t[:2], real),
        "paths": Piecewise(draw((4, 2)), ones, draw((4, 2)), draw((4, 2, 2))),
        "network": Network(layers, draw((2, 2)), ones, ones, ones, ones, 0 * ones, 9 * ones),
    }
    for name, rule in rules.items():
        yield name, Policy(rule, free, 2), [x]
    lookup = Lookup(np.arange(9.0), draw((9, 2)), Modes(0 * ones, 3 * ones), alike)
    yield "tabular", Policy(lookup, free, 2, eq.Box(0, [2, 2], True)), [whole]
    by_step = Switched(draw((3, 2)), draw((3, 2, 2)), steps)
    yield "period", Policy(by_step, free, 3, None, Clock("period", 3)), [x, t]
    yield "plan", Plan(draw((5, 2)), 3), [x, t]
    # The margin has no value at most of what this rule proposes, so the first attempt fails.
    curved = feasible(lambda x, u: -jnp.log(1 + x[:1] - u.sum()) - 1)
    bold = Policy(Affine(0 * ones, np.full((2, 2), 0.9)), curved, 2)
    yield "loaded", decode_policy(*encode_policy(bold)), [x]


def finite_policies():
    rewards = [np.arange(12).reshape(2, 2, 3) % 5, np.arange(6).reshape(2, 3, 1)]
    moves = [np.full((*own.shape[1:], 2), 0.5) for own in rewards]
    game = eq.FiniteGame(rewards, moves, 1, horizon=2)
    uneven = joint_policy(game.published(np.random.default_rng(0).random(18)), game, 2)
    yield "uneven", uneven, [np.array([0, 1, 1]), np.array([0, 0, 1])]
    yield "even", eq.solve(eq.games.hunt(), eq.Correlated()).policy, [np.arange(8)]


def test_every_form_of_policy_runs_in_a_process_without_equipoise(tmp_path):
    expected = {}
    for name, policy, given in [*continuous_policies(), *finite_policies()]:
        # Users' default precision under vmap; for a few, also 64 bits with a batch of any size.
        cases = [(32, jax.vmap(policy))] + [(64, policy)] * (name in ("period", "uneven"))
        for bits, function in cases:
            with jax.enable_x64(bits == 64):
                arrays = [own.astype(f"{own.dtype.kind}{bits // 8}") for own in given]
                (batch,) = jax.export.symbolic_shape("b") if bits == 64 else given[0].shape[:1]
                shapes = [jax.ShapeDtypeStruct((batch, *a.shape[1:]), a.dtype) for a in arrays]
                exported = jax.export.export(jax.jit(function))(*shapes)
            (tmp_path / f"{name}{bits}.bin").write_bytes(exported.serialize())
            np.savez(tmp_path / f"{name}{bits}", *arrays)
            expected[f"{name}{bits}"] = policy(*arrays), 1e-6 if bits == 32 else 1e-12
    subprocess.run([sys.executable, "-c", STRANGER], cwd=tmp_path, check=True)
    for name, (actions, error) in expected.items():
        assert np.load(tmp_path / f"{name}.npy") == pytest.approx(actions, abs=error), name


def test_a_finite_policy_is_called_as_it_is_indexed():
    (_, uneven, _), (_, even, _) = finite_policies()
    assert np.array_equal(uneven(1, 0), np.pad(uneven[0][1], [(0, 0), (0, 2)]))
    assert np.array_equal(uneven(0, 1), np.pad(uneven[1][0], [(0, 1), (0, 0)]))
    for twin in even, pickle.loads(pickle.dumps(even)), copy.deepcopy(even):
        assert np.array_equal(twin(np.arange(8)), even)
    assert (type(even[0]), type(even + 1), type(even.max())) == (np.ndarray, np.ndarray, np.float64)
    assert np.isnan(jax.jit(even)(8)).all()
    assert [uneven, print, even].index(twin) == 2  # as JAX's caches compare what they compile
    assert (even == twin).shape == even.shape
    for call, cause in (lambda: even(8), "from 0 to 7"), (lambda: uneven(0), "give the step"):
        with pytest.raises(eq.InputError, match=cause):
            call()


def test_gains_are_those_of_the_riccati_equation(regulator, tmp_path):
    root = 0.9**0.5
    value = solve_discrete_are(root * A, root * B, Q, np.eye(2))
    k = np.linalg.solve(np.eye(2) + 0.9 * B.T @ value @ B, 0.9 * B.T @ value @ A)
    eq.save(regulator, tmp_path / "saved.eqp")
    for solution in regulator, eq.load(tmp_path / "saved.eqp"):
        assert solution.policy.gains == pytest.approx(-k, rel=1e-7)
        assert solution.policy.player_gains[1] == pytest.approx(-k[1:], rel=1e-7)
        assert solution.policy.offset == pytest.approx(k @ GOAL, rel=1e-7)
        printed = f"back push {k[1] @ GOAL:.6g} {-k[1, 0]:.6g} {-k[1, 1]:.6g}"
        assert printed in " ".join(str(solution).replace("|", "").split())
    assert json.dumps(regulator.summary()["linear_policy"]["gains"])


def test_gains_have_an_axis_for_the_step_and_for_each_whole_entry():
    draw, free = np.random.default_rng(0).random, feasible(size=4)
    modes = Modes(np.array([0, 1, 0, 0.0]), np.array([0, 2, 0, 4.0]))  # and a step past the end
    features = draw((4, 1, 3)), draw((1, 3)), np.zeros(3)
    ridges = Ridges(*features, draw((8, 1, 3, 2)), np.arange(2), modes)
    for rule in Switched(draw((8, 2)), draw((8, 2, 2)), modes), ridges:
        policy, x = Policy(rule, free, 4, None, Clock("horizon", 3)), np.array([0.1, 2, 0.3])
        assert policy.gains.shape == (3, 2, 2, 3)
        assert policy.offset[2, 1] + policy.gains[2, 1] @ x == pytest.approx(policy(x, 2))
    assert Policy(ridges._replace(bends=np.ones(3)), free, 4).gains is None


def test_a_saved_policy_is_written_as_a_table(regulator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    eq.save(regulator, "saved.eqp")
    assert eq.to_frame(eq.load("saved.eqp")).equals(eq.to_frame(regulator))
    (tmp_path / "states.csv").write_text("speed,x_place\n1,5\n-7,2e4\n")
    corners = [[place, speed] for place in (0, 1000) for speed in (-1, 1, 3)]
    for option, x in ("--states=states.csv", [[5, 1], [2e4, -7]]), ("--points=2,3", corners):
        with pytest.raises(SystemExit, match="0"):
            main(["table", "saved.eqp", "--out", "table.csv", option])
        table = pd.read_csv("table.csv")
        assert table[["x_place", "x_speed"]].to_numpy().tolist() == x
        assert table[["a_front_push", "a_back_push"]].to_numpy() == pytest.approx(
            regulator.policy(x)
        )


def test_a_table_has_each_step_and_whole_value_but_no_dead_end():
    region = eq.Box(0, [1, 1], [False, True])
    capped = feasible(lambda x, u: u.sum()[None] + 0.25 - x[0], size=3)
    policy = Policy(Affine(np.zeros(2), np.eye(2, 3)), capped, 3, None, Clock("period", 2))
    policy = policy.laid_out(Layout.unnamed({"one": 2}, 2, region))
    table = eq.to_frame(policy, points=3)
    assert table[["t", "x_1", "x_0"]].to_numpy().tolist() == [
        [t, whole, real] for t in (0, 1) for whole in (0, 1) for real in (0.5, 1)
    ]
    assert eq.to_frame(policy, states=table).equals(table)
    assert eq.to_frame(policy, states=[[1, 0]])["t"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"points": 10**6}, "the limits are 2,000,000 rows"),
        ({"points": [3]}, "one for each of the 2 real states"),
        ({"states": np.zeros((4, 3))}, r"the shape \(B, 2\)"),
        ({"states": {"place": [1]}}, "lack the column x_speed"),
        ({"states": [[0, 0]], "points": 3}, "not both"),
    ],
)
def test_tables_that_do_not_fit_are_refused(regulator, options, cause):
    with pytest.raises(eq.InputError, match=cause):
        eq.to_frame(regulator, **options)
