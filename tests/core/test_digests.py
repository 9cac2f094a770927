import importlib
import subprocess
import sys

import pytest

from equipoise.core.digests import digest

MEASURE = """
import functools, dataclasses, numpy as np, helper, equipoise as eq
from helper import cached
WEIGHTS = np.array([0.0] * 2000 + [{array}] + [0.0] * 2000)
@dataclasses.dataclass
class Scale:
    by: float
    def __call__(self, x):
        return self.by * x * self.twice
    @property
    def twice(self):
        return {method}
scale = functools.partial(Scale({field}))
def measure(solution, default={default}):
    import late
    if solution is None:
        return measure(eq.solve)
    return [scale(w) for w in WEIGHTS], helper.plain(), cached(), late.VALUE, {{"a", "b", "c"}}
"""
HELPER = """
import functools
LEVEL = {constant}
def plain():
    return LEVEL + {function}
@functools.cache
def cached():
    return {cached}
def unused():
    return {unused}
"""
PLACES = "array", "method", "field", "default", "constant", "function", "cached", "late"


@pytest.fixture
def marked(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def mark(**edits):
        sources = {"measures": MEASURE, "helper": HELPER, "late": "VALUE = {late}"}
        for name, source in sources.items():
            values = dict.fromkeys((*PLACES, "unused"), 1) | edits
            (tmp_path / f"{name}.py").write_text(source.format(**values))
        importlib.invalidate_caches()
        found = digest(importlib.import_module("measures").measure)
        for name in sources:
            del sys.modules[name]
        return found

    return mark


@pytest.mark.parametrize("place", PLACES)
def test_every_edit_that_a_function_would_feel_is_seen(place, marked):
    assert marked() == marked(unused=2) != marked(**{place: 2})


def test_another_process_gets_the_same_digest(marked, tmp_path):
    here = marked()
    code = "import measures, equipoise.core.digests as d; print(d.digest(measures.measure))"
    there = subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, text=True)
    assert there.strip() == here
