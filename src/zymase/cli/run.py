"""`zymase run`, which runs a function of a StableHLO module on arrays from files."""

from __future__ import annotations

import argparse
import contextlib
from pathlib import Path
from typing import Any, get_args

import numpy as np

from zymase.api import hlo
from zymase.api.options import Backend, Options
from zymase.cli import files
from zymase.errors import ZymaseError
from zymase.ir.core import DType, is_small_type


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        help="run a function of a StableHLO module",
        usage="%(prog)s [options] module [input ...]",
        epilog="The inputs are the function's arguments in order: .npy files, .npz files and plain numbers.",
    )
    files.add_module_argument(parser, optional=False)
    parser.add_argument(
        "-o", "--output", type=Path, help="save the results in an .npy or .npz file, and do not print them"
    )
    files.add_function_argument(parser)
    parser.add_argument("--backend", choices=get_args(Backend), default="auto", help="the engine (%(default)s)")
    # As a declared positional, the inputs could not follow an option, or look like one, as -1e-3 does.
    parser.set_defaults(run=_run, others=[])


def _arguments(word: str) -> list[Any]:
    if word.lower() in ("true", "false"):
        return [word.lower() == "true"]
    for kind in (int, float, complex):
        with contextlib.suppress(ValueError):
            return [kind(word)]
    if not Path(word).exists():
        raise ZymaseError(f"{word} is not a file, a number or an option")
    return list(files.read_arrays(Path(word)))


def _is_raw(arg: Any) -> bool:
    return isinstance(arg, np.ndarray) and arg.dtype.type is np.void and not arg.dtype.names


def _typed(arg: Any, dtype: DType) -> Any:
    """NumPy's files hold the dtypes that NumPy lacks, such as bfloat16, as raw bytes."""
    return arg.view(dtype) if _is_raw(arg) and is_small_type(dtype) and arg.itemsize == dtype.itemsize else arg


def _run(options: argparse.Namespace) -> None:
    source, name = files.read_module(options.module)
    args = [arg for word in options.others if word != "--" for arg in _arguments(word)]
    if any(map(_is_raw, args)):
        params = hlo.imported(source, options.function, None, name).args
        args[: len(params)] = map(_typed, args, (param.dtype for param in params))
    function, arrays = hlo.imported_for(args, source, options.function, name)
    if options.output:
        files.check_array_file(options.output, len(function.results))
    results = hlo.runner(function, Options(options.backend))(arrays)
    if options.output:
        files.write_arrays(options.output, results)
        return
    for number, x in enumerate(results):
        print(f"result {number}: {x.dtype} of shape {x.shape}\n{x}")
