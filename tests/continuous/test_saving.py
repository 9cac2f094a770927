from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import special

import equipoise as eq
from equipoise.cli import main
from equipoise.continuous.compiled import rowwise
from equipoise.continuous.game.graphs import Recording, decode_graph, encode_graph
from equipoise.continuous.game.operations import OPERATIONS, Operation
from equipoise.continuous.game.policies import Affine, Padded, Policy
from equipoise.continuous.game.recording import Unrecordable, record
from equipoise.continuous.saving import decode_policy, encode_policy
from equipoise.core.storage import Archive, read_archive, write_archive

MATRIX, KNOTS = np.arange(6.0).reshape(2, 3), np.array([-1, 0, 1.5])


def whole(x):
    return (3 * x).astype(int)


def square(u):
    return jnp.outer(u, u) + np.diag([1, 2, 3])


def root(a):
    return lax.while_loop(lambda y: abs(y * y - a) > 1e-12, lambda y: (y + a / y) / 2, a)


@jax.custom_jvp
def rounded_with_a_slope(u):
    return jnp.round(u)


rounded_with_a_slope.defjvps(lambda change, *_: change)

IDIOMS = {
    "arithmetic": lambda x, u: [
        MATRIX @ u / 3 - x[::-1] + u[np.array([2, 0])],
        jnp.array([u @ u - x[0] ** 3, jnp.linalg.norm(u), jnp.max(u) * jnp.prod(x)]),
        jnp.where((u > 0) & ~(u > x[0]), jnp.log(u), jnp.clip(u, -0.5, x[1])),
        jnp.cumsum(jax.nn.relu(u)) + jax.nn.softplus(u) + jnp.tanh(u) + jnp.log2(abs(u)),
        special.gammaln(u) + special.ndtr(u) + special.logsumexp(u) + jnp.polyval(KNOTS, u),
        jnp.convolve(u, x), jnp.fft.irfft(jnp.fft.rfft(u) * 1j), jnp.pad(jnp.tile(u, 2), 1),
        lax.reduce_window(u, 0.0, lax.add, (2,), (1,), "VALID"),
    ],
    "rounding": lambda x, u: [
        (u > 0).sum() // 2, whole(u) // 2, whole(u) % 2, u // 0.1, u % 0.3, whole(u) & 5,
        lax.round(u), jnp.round(u), u.astype(np.float32), u.astype(bool), whole(u).astype(np.uint8),
        rounded_with_a_slope(u),
    ],
    "sorting and indices": lambda x, u: [
        jnp.interp(u, KNOTS, KNOTS**2), jnp.sort(u), jnp.median(u), lax.top_k(u, 2)[0],
        u[jnp.argmax(x)], u[jnp.argsort(x)], jnp.take(u, whole(x)), jnp.roll(u, whole(x[0])),
        jnp.asarray(KNOTS)[whole(x[0])], u.at[whole(x[0])].set(x[1]), u.at[whole(x)].add(x),
        u.at[whole(x)].max(x), jnp.digitize(u, KNOTS), lax.cummax(u),
    ],
    "loops and branches": lambda x, u: [
        lax.cond(x[0] > 0, lambda: jnp.outer(x, u) @ u, lambda: 1 / x),
        lax.switch(whole(x[0]), [jnp.sin, jnp.cos, jnp.exp], u),
        *lax.scan(lambda total, row: (total * x[0] + row, total), x[1], u, reverse=True),
        lax.fori_loop(0, whole(x[0]), lambda k, total: total / 2 + k, u),
        root(1 + u @ u), jax.checkpoint(jnp.sin)(u),
    ],
    "matrices and fixed draws": lambda x, u: [
        jnp.linalg.solve(square(u), u), jnp.linalg.cholesky(square(u)), jnp.linalg.det(square(u)),
        jnp.linalg.eigvalsh(square(u)), jnp.linalg.norm(square(u), 2), jnp.diag(square(u)),
        jax.random.normal(jax.random.split(jax.random.key(0))[1], (4, 3)) @ u,
    ],
}  # fmt: skip


def points(count, seed):
    """Half of them are multiples of 0.5, where ties and rounding rules show."""
    z = np.random.default_rng(seed).normal(size=(count, 5))
    z[::2] = np.round(2 * z[::2]) / 2
    return z[:, :2], z[:, 2:]


@pytest.mark.parametrize("idiom", IDIOMS)
def test_a_saved_function_has_the_same_values_and_slopes(idiom, tmp_path):
    def function(x, u):
        return jnp.concatenate([jnp.ravel(part).astype(float) for part in IDIOMS[idiom](x, u)])

    arrays, path = {}, tmp_path / "function.json"
    graphs = [encode_graph(graph, arrays) for graph in record(function, *points(8, seed=0))]
    write_archive(path, Archive("function", {"graphs": graphs}, arrays))
    _, saved, arrays = read_archive(path)
    loaded = Recording(*(decode_graph(graph, arrays) for graph in saved["graphs"]))
    x, u = points(200, seed=1)
    (values, slopes), (loaded_values, loaded_slopes) = rowwise(
        lambda x, u: [(own(x, u), jax.jacfwd(own, 1)(x, u)) for own in (function, loaded)]
    )(x, u)
    assert loaded_values == pytest.approx(values, rel=1e-12, nan_ok=True)
    assert loaded_slopes[1::2] == pytest.approx(slopes[1::2], rel=1e-9, nan_ok=True)


def test_a_record_that_differs_from_its_function_is_refused(monkeypatch):
    monkeypatch.setitem(OPERATIONS, "floor", Operation(jnp.ceil))
    with pytest.raises(Unrecordable, match="differs from them at x = "):
        record(lambda x, u: u - jnp.floor(x[0]), *points(8, seed=0))


@pytest.mark.parametrize(
    ("cap", "expected"),
    [
        (lambda x: 0.2 + 0.4 * ((x > 0.3).sum() // 2), [0.2, 0.6]),
        (lambda x: jnp.interp(x[0], np.arange(3) / 2, np.array([0.6, 0.3, 0.2])), [0.22, 0.3]),
    ],
)
def test_a_loaded_policy_keeps_its_cap(regulator, cap, expected):
    game = regulator(constraints=lambda x, u: u - cap(x), initial=[0.9, 0.1])
    greedy = Policy(Padded(Affine(np.zeros(2), np.ones((2, 3)))), game.feasible, 2)
    loaded = decode_policy(*encode_policy(greedy))
    assert loaded([[0.9, 0.1], [0.5, 0.5]])[:, 0] == pytest.approx(expected)


def test_the_command_line_refuses_a_callback_before_it_solves(tmp_path, monkeypatch, capsys):
    (tmp_path / "own.py").write_text(
        "import jax, numpy as np, equipoise as eq\n"
        "call = lambda x: jax.pure_callback(np.cos, x, x, vmap_method='expand_dims')\n"
        "cap = jax.custom_jvp(call)\n"
        "cap.defjvps(lambda change, _, x: -jax.numpy.sin(x) * change)\n"
        "game = eq.ContinuousGame(rewards=lambda x, u, w: u, dynamics=lambda x, u, w: x / 2,\n"
        "    constraints=lambda x, u: u - cap(x), actions=[eq.Box(0, 2)], states=eq.Box(0, 1),\n"
        "    initial=[1], discount=0.5)\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("equipoise.core.verbs.solve", lambda *_, **__: pytest.fail("it was solved"))
    with pytest.raises(SystemExit) as ended:
        main(["solve", "own.py:game", "--out", "own.eqp"])
    assert ended.value.code == 2
    assert "pure_callback" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".eqp", ".json"])
def test_a_loaded_solution_plays_as_the_original(regulator, network_optimum, tmp_path, suffix):
    curved = regulator(constraints=lambda x, u: u @ u - 1)
    for solution in (network_optimum, eq.solve(curved, eq.Nash())):
        bound = solution.bound  # saved only once it is computed
        eq.save(solution, path := tmp_path / f"solution{suffix}")
        loaded = eq.load(path)
        x = np.random.default_rng(0).uniform(0, 5, (99, solution.game.states.size))
        assert loaded.game is None
        assert loaded.policy(x) == pytest.approx(solution.policy(x), abs=1e-7)
        assert (loaded.objective, loaded.bound) == (solution.objective, bound)
        assert loaded.certificate.gap == solution.certificate.gap
    assert eq.certify(curved, loaded.policy, eq.Nash()).holds


def test_a_file_of_the_first_format_opens_and_can_be_saved_again():
    policy = eq.load(Path(__file__).with_name("fish_war_version_1.eqp")).policy
    for same in policy, decode_policy(*encode_policy(policy)):
        assert same([0.5]) == pytest.approx([0.5 * 0.3548387] * 2, rel=1e-3)


def test_a_file_of_the_second_format_still_opens():
    # Its cap is interpolated from 0.6, 0.3 and 0.2 at the larger state's levels 0, 0.5 and 1.
    policy = eq.load(Path(__file__).with_name("interpolated_cap_version_2.eqp")).policy
    assert policy([[0.9, 0.1], [0.1, 0.25]])[:, 0] == pytest.approx([0.22, 0.45])


def test_a_file_can_name_only_known_operations_and_fitting_parts(network_optimum):
    saved, arrays = encode_policy(network_optimum.policy)
    with pytest.raises(eq.InputError, match="unknown operation 'eval'"):
        decode_policy(saved | {"margins": [{"steps": [["eval", [], {}, []]]}]}, arrays)
    with pytest.raises(eq.InputError, match="do not fit"):
        decode_policy(saved | {"span": saved["scale"]}, arrays)


def test_a_loaded_policy_still_makes_a_forced_purchase():
    game = eq.games.energy_storage()
    idle = Policy(Affine(np.zeros(2), np.zeros((2, 2))), game.feasible, 2)
    assert decode_policy(*encode_policy(idle))([0.5, 3]) == pytest.approx([1, 0])
