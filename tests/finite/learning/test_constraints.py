import json

import gymnasium
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import equipoise as eq
from equipoise.cli import main

BUDGET = eq.Nash(constraints=[eq.Cost("cost") <= 0.4])


class Road(gymnasium.Env):
    """Driving fast pays 1, and costs 1 every other time. At the discount 1/2, BUDGET allows 40%."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, fast):
        return 0, float(fast), False, False, {"cost": fast * (self.np_random.random() < 0.5)}


def drivers():
    """Two share the road, and each one's `info` has its own cost."""
    game = eq.FiniteGame([[[[0, 0], [1, 1]], [[0, 1], [0, 1]]]], np.ones((1, 2, 2, 1)), 0.5)
    env = eq.as_pettingzoo(game)
    plain = env.step

    def step(actions):
        infos = {own: {"cost": actions[own], "all": sum(actions.values())} for own in actions}
        return *plain(actions)[:4], infos

    env.step = step
    return env


def random_process(states, steps, seed):
    """Moves, rewards, mean costs that rise with the rewards, and a log of random play."""
    rng = np.random.default_rng(seed)
    moves, rewards = rng.dirichlet(np.ones(states), (states, 3)), rng.random((states, 3))
    costs = (rewards + rng.random((states, 3))) / 2
    actions, path = rng.integers(3, size=steps), [0]
    for action, draw in zip(actions, rng.random(steps), strict=True):
        path.append(moves[path[-1], action].cumsum().searchsorted(draw))
    rows = path[:-1], actions
    columns = {"state": path[:-1], "a_me": actions, "u_me": rewards[rows], "to_state": path[1:]}
    log = pd.DataFrame(columns | {"cost": 1 * (rng.random(steps) < costs[rows])})
    return moves, rewards, costs, log


@pytest.mark.parametrize(("states", "steps"), [(4, 6000), (60, 9000)])
def test_a_log_gives_a_policy_within_the_true_budget(states, steps):
    moves, rewards, costs, log = random_process(states, steps, seed=states)
    budget = eq.Nash(constraints=[eq.Cost("cost") <= 5])
    result = eq.learn(log, discount=0.9, concept=budget, cost_range=(0, 1))
    policy, start = np.array(result.policy), np.eye(states)[0]
    chain = np.einsum("sa,sat->st", policy, moves)
    visits = np.linalg.solve(np.eye(states) - 0.9 * chain.T, start)[:, None] * policy
    flows = np.eye(states).repeat(3, axis=1) - 0.9 * moves.reshape(-1, states).T
    best = -linprog(-rewards.ravel(), [costs.ravel()], [5], flows, start).fun
    (spent,), value = result.certificate.constraints, (visits * rewards).sum()
    assert (visits * costs).sum() <= min(5, spent.bound)
    assert best - value <= min(0.25 * best, result.certificate.gain)


@pytest.mark.parametrize("horizon", [None, 2])
def test_an_environment_reports_its_cost(horizon):
    options = {"horizon": horizon, "concept": BUDGET, "cost_range": (0, 1)}
    result = eq.learn(Road(), steps=3000, discount=0.5, **options)
    fast = np.ravel(result.policy)[1::2] @ ([1, 0.5] if horizon else [2])
    (spent,), bound = result.certificate.constraints, result.certificate
    assert fast / 2 == pytest.approx(spent.estimate, abs=3.5 * spent.error)
    assert 0.37 < spent.estimate + 1.8 * spent.error <= 0.4 and fast / 2 <= spent.bound
    assert 0.8 - fast <= bound.gain < 0.6
    assert bound.gap >= min((spent.bound - 0.4) / 0.4, 1) - 1e-6


def test_exact_counts_need_no_margin_and_prove_the_constraint():
    fast = eq.Cost([[0, 1]], name="fast")
    for limit in fast <= 0.8, eq.Cost([[1, 0]]) >= 1.2:
        result = eq.learn(Road(), steps=8000, discount=0.5, concept=eq.Nash(constraints=[limit]))
        assert result.policy[0] == pytest.approx([0.6, 0.4])
        assert result.certificate.holds
        assert result.certificate.constraints[0] == pytest.approx(
            (limit.level, 0, limit.level), abs=0.02
        )


def quiet_road(rows):
    fast = np.arange(rows) % 2
    return pd.DataFrame({"state": 0, "a_car": fast, "u_car": 1 + fast, "to_state": 0, "cost": 0})


def test_a_cost_that_was_never_seen_is_not_proved_to_be_zero():
    def learned(level, **options):
        budget = eq.Nash(constraints=[eq.Cost("cost") <= level])
        return eq.learn(quiet_road(10_000), discount=0.9, concept=budget, **options)

    unknown = learned(1)
    assert not unknown.certificate.holds and "cost_range" in unknown.certificate.defect
    assert unknown.certificate.constraints[0].bound == np.inf and "NOT proved" in str(unknown)
    # 5,000 tries miss a crash of chance 2e-4 one time in three, and it may end in a costly wreck.
    tight = learned(1e-3, cost_range=(0, 1)).certificate
    assert not tight.holds and tight.constraints[0].bound > 2e-4 * 10 * 10
    assert learned(1, cost_range=(0, 1)).certificate.holds
    assert "but cost_range is" in learned(1, cost_range=(1, 2)).certificate.defect


def test_a_state_that_was_never_reached_is_not_proved_to_be_out_of_reach():
    moves = np.array([[[1, 0], [1 - 1e-4, 1e-4]], [[0, 1], [0, 1]]])
    game = eq.FiniteGame(np.array([[[0, 1]], [[0, 0]]]), moves, 0.9, initial=[1, 0])
    careful = eq.Nash(constraints=[eq.Safety([1]) <= 1e-4])
    found = eq.learn(eq.as_gymnasium(game), steps=1000, discount=0.9, concept=careful).certificate
    assert found.unseen == (1,) and found.constraints[0].bound > 9e-4 and not found.holds


def test_a_range_of_rewards_covers_a_state_that_the_log_lacks():
    """Going fast may lead, with the chance 1e-3, to a wreck that pays -1000 for ever."""
    result = eq.learn(quiet_road(2000), discount=0.99, reward_range=(-1000, 2))
    assert result.certificate.gain > 100 - (2 - 0.99 * 1e-3 * 1e5) / (1 - 0.99 * 0.999)


def test_an_untried_action_is_no_safe_place_to_wait():
    rows = [["shore", "swim", 1, "sea"], ["sea", "float", 0, "sea"]] * 20
    log = pd.DataFrame(rows, columns=["state", "a_me", "u_me", "to_state"])
    result = eq.learn(log, discount=0.9, concept=eq.Nash(constraints=[eq.Safety(["sea"]) <= 0.1]))
    assert not result.certificate.holds and result.certificate.gap == 1


def test_agents_share_a_cost_or_have_their_own():
    env = drivers()
    limits = [eq.Cost("all") <= 2.5, eq.Cost(f"cost_{env.possible_agents[0]}") <= 0.5]
    result = eq.learn(env, steps=300, discount=0.5, concept=eq.Nash(constraints=limits))
    assert result.values[0] == pytest.approx([0.5, 2], abs=1e-5)
    with pytest.raises(eq.EnvironmentFailed, match="differ; name one agent's"):
        eq.learn(drivers(), steps=300, discount=0.5, concept=BUDGET)


def test_an_observed_cost_may_be_the_objective():
    log = pd.DataFrame({"state": 0, "a_me": [0, 1], "u_me": 1, "to_state": 0, "wear": [3, 2]})
    result = eq.learn(log, discount=0.5, concept=eq.Correlated(eq.Cost("wear")))
    assert result.objective == pytest.approx(4)


def test_costs_survive_a_checkpoint_and_a_file(tmp_path):
    options = {"discount": 0.5, "concept": BUDGET, "checkpoint": tmp_path / "run.eqp"}
    first, again = (eq.learn(Road(), steps=500, **options) for _ in range(2))
    eq.save(again, tmp_path / "policy.eqp")
    loaded = eq.load(tmp_path / "policy.eqp")
    assert loaded.certificate.constraints == first.certificate.constraints
    assert "Cost(cost) <= 0.4: estimated at" in str(loaded)


def test_the_command_reads_a_column_of_costs(tmp_path, capsys):
    (log := tmp_path / "log.csv").write_text(
        "state,a_me,u_me,to_state,cost\ns,a,0,s,0\ns,b,1,s,1\n"
    )
    flags = "--cost-range", "0,1", "--json"
    with pytest.raises(SystemExit, match="0"):
        main(["learn", str(log), "--discount", "0.5", "--constraint", "cost:cost<=0.5", *flags])
    summary = json.loads(capsys.readouterr().out)
    assert summary["values"]["s"] == pytest.approx([0.5])
    assert summary["constraints"][0]["estimate"] == pytest.approx(0.5)
    assert summary["constraints"][0]["bound"] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"concept": eq.Nash(constraints=[eq.Cost("harm") <= 1])}, r"needs info\['harm'\]"),
        ({"concept": eq.Nash(constraints=[eq.Welfare() >= 1])}, "one Cost, Safety or Share"),
        ({"cost_range": (0, 1)}, "cost_range goes with"),
        ({"concept": eq.Correlated(eq.Cost("cost")), "method": eq.DBCPI()}, "observes no costs"),
    ],
)
def test_what_cannot_be_learned_is_refused(options, message):
    with pytest.raises(eq.InputError, match=message):
        eq.learn(Road(), steps=100, discount=0.5, **options)


def test_a_cost_needs_its_numbers():
    log = pd.DataFrame({"state": 0, "a_me": [0, 1], "u_me": 1, "to_state": 0, "cost": [0, None]})
    for frame, message in (log, "row 2: cost is blank"), (log.iloc[:, :4], "needs one column"):
        with pytest.raises(eq.InputError, match=message):
            eq.learn(frame, discount=0.5, concept=BUDGET)
    with pytest.raises(eq.InputError, match="give its numbers"):
        eq.solve(eq.games.hunt(), BUDGET)
