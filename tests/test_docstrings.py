"""The API reference is made from the docstrings, so they must be whole and their examples true."""

import doctest
import functools
import inspect
import re

import jax.numpy as jnp
import numpy as np
import pytest

import equipoise as eq

PUBLIC = {
    name: getattr(module, name)
    for module in (eq, eq.games)
    for name in module.__all__
    if name != "games"
}
EXAMPLES = [
    found
    for name, thing in PUBLIC.items()
    for found in doctest.DocTestFinder().find(thing, name)
    if found.examples
]
# A game keeps what was compiled for it, so the examples share theirs.
SHARED = {name: functools.cache(PUBLIC[name]) for name in ("duopoly", "fleet_charging")}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_examples_give_what_they_show(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for name, build in SHARED.items():
        monkeypatch.setattr(eq.games, name, build)
    example.globs = {"eq": eq, "np": np, "jnp": jnp}
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0


def test_every_argument_is_described():
    inherited = {"solve_many": eq.solve, "Penalty": eq.Gradient}
    missing = []
    for name, thing in PUBLIC.items():
        if inspect.isclass(thing) and issubclass(thing, Exception | eq.Certificate):
            continue
        text = thing.__doc__ + inherited.get(name, eq).__doc__
        if "Attributes:" in text and "Args:" not in text:  # a result, which users do not build
            continue
        described = re.findall(r"^ +\**(\w+): ", text, re.MULTILINE)
        missing += [(name, p) for p in inspect.signature(thing).parameters if p not in described]
    assert missing == []
