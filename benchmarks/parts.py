"""The command line of a benchmark that has named parts."""

import argparse
from collections.abc import Callable, Iterable


def parsed(
    parser: argparse.ArgumentParser, parts: Iterable[Callable]
) -> tuple[argparse.Namespace, list[Callable]]:
    """The options, with `--seed` added; and the parts that were named, or else all of them."""
    named = {part.__name__: part for part in parts}
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(named))
    parser.add_argument("--seed", type=int, default=1000, help="the first game's seed")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(named):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    return options, [named[name] for name in options.parts or named]
