"""`zymase grad`, which writes the derivative of a StableHLO function as a module."""

from __future__ import annotations

import argparse
from typing import Any

from zymase.api import hlo
from zymase.api.modules import derivative, has_gradient, inexact_places
from zymase.api.options import Options
from zymase.cli import files
from zymase.errors import ZymaseError
from zymase.ir.core import Block
from zymase.ir.stages import run_pass


def add_to(commands: Any) -> None:
    parser = commands.add_parser("grad", help="write the derivative of a StableHLO function, as StableHLO")
    files.add_module_argument(parser, optional=True)
    parser.add_argument("-o", "--output", default=files.STANDARD, help="where to write it (standard output)")
    files.add_function_argument(parser)
    parser.add_argument(
        "--argnums", type=_numbers, metavar="K,K", help="the arguments that vary (all that hold floats)"
    )
    parser.add_argument(
        "--mode", choices=("reverse", "forward"), default="reverse", help="for cotangents or tangents (%(default)s)"
    )
    parser.add_argument("--with-value", action="store_true", help="return the function's own results first")
    parser.add_argument("--memory", metavar="SIZE", help="a budget for the tapes, such as 256MB")
    parser.set_defaults(run=_grad)


def _numbers(text: str) -> list[int]:
    try:
        return [int(word) for word in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers such as 0,2, not {text!r}") from None


def _varied(function: Block, wanted: list[int] | None) -> list[int]:
    inexact = inexact_places(function.args)
    if wanted and (len(set(wanted)) < len(wanted) or not set(wanted) <= set(inexact)):
        raise ZymaseError(f"--argnums must name, once each, arguments that hold floats: those are {inexact}")
    return wanted or inexact


def _signature(function: Block, inputs: list[int], options: argparse.Namespace) -> str:
    of_arguments, of_results = f"of arguments {inputs}", f"of results {inexact_places(function.results)}"
    if options.mode == "forward":
        takes, gives = f", then the tangents {of_arguments}", f"the tangents {of_results}"
    elif has_gradient(function):
        takes, gives = "", f"the gradients {of_arguments}"
    else:
        takes, gives = f", then the cotangents {of_results}", f"the cotangents {of_arguments}"
    own = "its results, then " if options.with_value else ""
    return f"// Takes the function's arguments{takes}. Returns {own}{gives}.\n"


def _grad(options: argparse.Namespace) -> None:
    from zymase.stablehlo.export import export

    settings, (source, name) = Options("xla", memory=options.memory), files.read_module(options.module)
    function = hlo.imported(source, options.function, None, name)
    inputs = _varied(function, options.argnums)
    derived = derivative(function, inputs, settings, forwards=options.mode == "forward", with_value=options.with_value)
    files.write(options.output, _signature(function, inputs, options) + run_pass("export", export, derived).module())
