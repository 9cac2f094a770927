"""`equipoise games`."""

from __future__ import annotations

import inspect
from typing import Annotated

import typer

from equipoise.cli import display, options
from equipoise.games.catalog import BUILT_INS
from equipoise.games.sources import source_of


def games(
    name: Annotated[
        str | None, typer.Argument(metavar="[GAME]", help="Show this game's rules and parameters.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """List the built-in games, or describe one."""
    if name is None:
        if as_json:
            display.print_json({key: entry._asdict() for key, entry in BUILT_INS.items()})
            return
        rows = [(key, *entry) for key, entry in BUILT_INS.items()]
        display.print_table("Built-in games", ("name", "kind", "about"), rows)
        print("\n`equipoise games NAME` gives a game's rules and parameters.")
        return
    with display.progress():
        function = source_of(name).function
    rules = inspect.getdoc(function) or ""
    defaults = {
        key: "" if own.default is own.empty else repr(own.default)
        for key, own in inspect.signature(function).parameters.items()
    }
    if as_json:
        display.print_json({"name": name, "rules": rules, "parameters": defaults})
        return
    print(rules)
    display.print_table("Parameters, for --set NAME=VALUE", ("name", "default"), defaults.items())
