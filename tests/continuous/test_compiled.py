import os
import subprocess
import sys

LEARN = (
    "import equipoise as eq;"
    "print(eq.learn(eq.as_pettingzoo(eq.games.duopoly()), steps=300, discount=0.96).concept.name)"
)


def test_no_result_depends_on_what_memory_held_before():
    """glibc fills fresh memory with this pattern, so a read of unwritten memory always shows."""
    environment = os.environ | {"MALLOC_PERTURB_": "1"}
    found = subprocess.check_output([sys.executable, "-c", LEARN], env=environment, text=True)
    assert found.strip() == "potential"
