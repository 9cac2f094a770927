"""The command line: parse, call, print. Its modules import the library only inside commands."""

from __future__ import annotations

import functools
import io
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NoReturn

import typer

from equipoise.cli import certify, games, solve, sweep
from equipoise.errors import InputError, MissingExtra, NotCertified

NOT_CERTIFIED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the `equipoise` command and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # labels that the terminal cannot show
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_equipoise)
    for command in solve.solve, certify.certify, sweep.sweep, games.games:
        app.command()(_with_plain_errors(command))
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


def _with_plain_errors(command: Callable[..., None]) -> Callable[..., None]:
    """End each foreseeable fault with one message and its exit status."""

    @functools.wraps(command)
    def run(**options: Any) -> None:
        try:
            command(**options)
            sys.stdout.flush()
        except (InputError, MissingExtra) as error:
            _fail(f"error: {error}", BAD_INPUT)
        except NotCertified as error:
            _fail(f"not certified: {error}", NOT_CERTIFIED)
        except BrokenPipeError:
            raise  # the reader has gone, which Typer passes over quietly
        except OSError as error:
            place = f"cannot write {error.filename}: " if error.filename else ""
            _fail(f"error: {place}{error.strerror or error}; no file was changed by it", BAD_INPUT)
        except MemoryError:
            _fail("error: out of memory: the game is too large for the memory at hand", BAD_INPUT)
        except KeyboardInterrupt:
            _fail("interrupted; no file is left half written", INTERRUPTED)

    return run


def _fail(message: str, status: int) -> NoReturn:
    print(f"equipoise: {message}", file=sys.stderr)
    raise typer.Exit(status)
