import os
import subprocess
import sys

CALLEE = "from equipoise.kernels import kernel\n@kernel\ndef inner():\n    return {}\n"
CALLER = (
    "from callee import inner, kernel\n@kernel\ndef outer():\n    return inner()\n"
    "print(outer(), sum(outer.stats.cache_hits.values()))"
)


def test_the_cache_is_used_and_survives_damage_and_a_changed_callee(tmp_path):
    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "caller.py"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    assert run() == "1 0"
    for path in (tmp_path / "cache").rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert run() == "1 0"
    assert run() == "1 1"
    (tmp_path / "callee.py").write_text(CALLEE.format(2))
    assert run() == "2 0"
