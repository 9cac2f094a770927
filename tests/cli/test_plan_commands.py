GAME = "fleet-charging --set homes=40"


def test_a_plan_is_solved_saved_and_checked_again(run):
    solved = run(*f"solve {GAME} --concept open-loop --out plan.eqp".split())
    assert "CERTIFIED Nash equilibrium (open-loop)" in solved.out
    assert "NOT" not in run(*f"certify {GAME} plan.eqp".split()).out
    narrower = run(*f"certify {GAME} --set feeder=2.9 plan.eqp".split())
    assert "breaks constraint 0 at step" in narrower.out
