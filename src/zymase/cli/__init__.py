"""The `zymase` command. Each subcommand is a module with an `add_to(commands)`.

One that gives `others` a default gets there the words that it has not declared.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence

from zymase import __version__
from zymase.cli import cc, demo, grad, opt, run
from zymase.errors import ZymaseError

_COMMANDS = (demo, opt, run, grad, cc)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="zymase", description="Compiles and differentiates numerical code.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="command")
    for command in _COMMANDS:
        command.add_to(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, others = parser.parse_known_args(argv)
    if others and "others" not in options:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    options.others = others
    try:
        options.run(options)
    except BrokenPipeError:
        # The reader has all that it wants. Python would complain again when it flushes the stream at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ZymaseError, OSError, MemoryError) as error:
        print(f"zymase: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
