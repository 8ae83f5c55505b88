"""The `zymase` command."""

from __future__ import annotations

import argparse
import importlib.metadata
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path

from zymase.errors import ZymaseError


def _demo(options: argparse.Namespace) -> None:
    from zymase.demo.inversion import invert

    if options.picture.suffix not in (".png", ".pdf", ".svg") or not options.picture.parent.is_dir():
        raise ZymaseError(
            f"cannot save a picture as {options.picture}; name a .png, .pdf or .svg file in a folder that exists"
        )
    models = invert()
    print(f"\nThe recovered model has {models.error(models.recovered):.0%} of the starting model's error.")
    if importlib.util.find_spec("matplotlib") is None:
        print("For a picture of the models, install Matplotlib (Zymase's 'plot' extra).")
        return
    from zymase.demo.picture import save

    save(models, options.picture)
    print(f"Saved the true, starting and recovered models in {options.picture}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="zymase", description="Compiles and differentiates NumPy code.")
    parser.add_argument("--version", action="version", version=importlib.metadata.version("zymase"))
    commands = parser.add_subparsers(required=True, metavar="command")
    demo = commands.add_parser("demo", help="recover a hidden velocity model from wave recordings")
    demo.add_argument("--picture", type=Path, default=Path("zymase-demo.png"), help="where to save it (%(default)s)")
    demo.set_defaults(run=_demo)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        options.run(options)
    except (ZymaseError, OSError) as error:
        print(f"zymase: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
