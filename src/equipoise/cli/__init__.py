"""The command line: parse, call, print. Its modules import the library only inside commands."""

from __future__ import annotations

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from typing import Annotated

import typer

from equipoise.cli import certify, games, learn, reproduce, solve, sweep, table
from equipoise.cli.faults import with_plain_errors
from equipoise.core.jax_cache import kept_compilations
from equipoise.core.pipes import outlasting_its_reader


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the `equipoise` command and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels that the terminal cannot show
    atexit.register(gc.freeze)  # a last collection of Numba's objects would outlast a small solve
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_equipoise)
    for command in (
        solve.solve,
        certify.certify,
        learn.learn,
        sweep.sweep,
        table.table,
        reproduce.reproduce,
        games.games,
    ):
        app.command()(with_plain_errors(command))
    with (
        kept_compilations() if arguments is None else nullcontext(),  # a caller keeps its settings
        redirect_stdout(outlasting_its_reader(sys.stdout)),
        redirect_stderr(outlasting_its_reader(sys.stderr)),
    ):
        app(args=arguments, prog_name="equipoise")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"equipoise {version('equipoise')}")
        raise typer.Exit


def _equipoise(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Solve, learn and certify equilibria of constrained Markov games.

    Exit status: 0 certified, 1 not certified, 2 bad input.
    """
