"""`zymase cc`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

_USAGE = "zymase cc [--rule NAME=PARTIAL,...] [--inactive NAME] [clang's flags] FILE... -o OUTPUT"


def add_to(commands: Any) -> None:
    summary = "build C, C++ or LLVM IR that calls __enzyme_autodiff into a .so, a .o or a program"
    parser = commands.add_parser("cc", help=summary, description=summary, usage=_USAGE, allow_abbrev=False)
    parser.add_argument("-o", dest="output", type=Path, required=True, help="what to write")
    parser.add_argument("--rule", action="append", default=[], help="a function's partial derivatives, in order")
    parser.add_argument("--inactive", action="append", default=[], help="a function that has no derivative")
    parser.set_defaults(run=_build, others=[])


def _build(options: argparse.Namespace) -> None:
    from zymase.foreign.ahead import build
    from zymase.foreign.derive.advice import Advice

    rules = {name: [x or None for x in rest.split(",")] for name, _, rest in (x.partition("=") for x in options.rule)}
    build(options.others, options.output, Advice(rules, options.inactive))
