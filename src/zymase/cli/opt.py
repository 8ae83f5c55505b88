"""`zymase opt`, which optimises a StableHLO module."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

from zymase.api.modules import optimise_in_place
from zymase.cli import files
from zymase.rewrite import catalogue, pipeline
from zymase.stablehlo.text import decoded


def add_to(commands: Any) -> None:
    parser = commands.add_parser("opt", help="optimise a StableHLO module")
    files.add_module_argument(parser, optional=True)
    parser.add_argument("-o", "--output", default=files.STANDARD, help="where to write it (standard output)")
    passes = parser.add_mutually_exclusive_group()
    passes.add_argument("--pipeline", help="the passes to run, in MLIR's syntax (the default pipeline)")
    passes.add_argument("--pipeline-file", type=Path, metavar="FILE", help="a file that holds the pipeline")
    parser.add_argument("--emit", choices=("text", "bytecode"), help="the form to write (that of the input)")
    parser.add_argument("--stats", action="store_true", help="count the patterns that fired, on standard error")
    parser.add_argument("--list-patterns", action="store_true", help="list the patterns, and do nothing else")
    parser.set_defaults(run=_opt)


def _opt(options: argparse.Namespace) -> None:
    if options.list_patterns:
        print(catalogue.listing())
        return
    from zymase.stablehlo.source import parsed

    file = options.pipeline_file
    passes = pipeline.parse(decoded(file.read_bytes(), str(file)) if file else options.pipeline)
    fired: dict[str, int] = {}
    with parsed(*files.read_module(options.module)) as source:
        optimise_in_place(source, passes, fired)
        files.write(options.output, source._replace(form=options.emit or source.form).written())
    if options.stats:
        lines = [f"{count:7}  {name}" for name, count in sorted(fired.items(), key=lambda pair: (-pair[1], pair[0]))]
        print("\n".join(lines) or "No pattern fired.", file=sys.stderr)
