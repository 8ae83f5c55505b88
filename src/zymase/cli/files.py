"""What the commands read and write: modules, arrays, and outputs that appear whole or not at all."""

from __future__ import annotations

import argparse
import io
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zymase.errors import ZymaseError
from zymase.ir.core import Data, is_small_type

STANDARD = "-"
_NUMPY_FILES = (b"\x93NUMPY", b"PK\x03\x04", b"PK\x05\x06")


def add_module_argument(parser: argparse.ArgumentParser, *, optional: bool) -> None:
    about = "StableHLO as text, bytecode or a portable artifact; - is standard input"
    parser.add_argument("module", nargs="?" if optional else None, default=STANDARD, help=about)


def add_function_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--function",
        type=lambda name: name.removeprefix("@"),
        default="main",
        help="which of the module's functions (%(default)s)",
    )


def read_module(path: str) -> tuple[bytes, str]:
    """Return a module's bytes, and the name that errors give it."""
    return (sys.stdin.buffer.read(), "<stdin>") if path == STANDARD else (Path(path).read_bytes(), path)


def read_arrays(path: Path) -> list[Data]:
    """Return the array of an .npy file, or those of an .npz file in the order in which they were saved."""
    with path.open("rb") as file:
        if not file.read(6).startswith(_NUMPY_FILES):
            raise ZymaseError(f"{path} is neither an .npy nor an .npz file")
        file.seek(0)
        try:
            loaded = np.load(file, allow_pickle=False)
            return [loaded] if isinstance(loaded, np.ndarray) else [np.asarray(x) for x in loaded.values()]
        except Exception as error:  # Damage can make NumPy, its tokeniser or zipfile raise almost anything.
            raise ZymaseError(f"{path} cannot be read: {str(error)[:200]}") from None


def check_array_file(path: Path, count: int) -> None:
    if path.suffix not in ((".npy", ".npz") if count == 1 else (".npz",)):
        kinds = "an .npy or .npz file" if count == 1 else f"an .npz file, as there are {count} results"
        raise ZymaseError(f"cannot save as {path}; name {kinds}")


def write_arrays(path: Path, arrays: Sequence[Data]) -> None:
    plain = [x.view(f"V{x.itemsize}") if is_small_type(x.dtype) else x for x in arrays]
    buffer = io.BytesIO()
    if path.suffix == ".npy":
        np.save(buffer, plain[0])
    else:
        np.savez(buffer, *plain)
    write(str(path), buffer.getvalue())


def write(path: str, content: str | bytes) -> None:
    data = content.encode() if isinstance(content, str) else content
    if path == STANDARD:
        if isinstance(content, bytes) and sys.stdout.isatty():
            raise ZymaseError("bytecode is not written to a terminal; name a file with -o, or pass --emit text")
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    elif Path(path).exists() and not Path(path).is_file():
        Path(path).write_bytes(data)  # A device or a pipe cannot be replaced.
    else:
        _replace(Path(path).resolve(), data)


def _replace(path: Path, data: bytes) -> None:
    if not path.parent.is_dir():
        raise ZymaseError(f"cannot write {path.name}: there is no folder {path.parent}")
    with tempfile.TemporaryDirectory(prefix=".zymase-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(data)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        os.replace(draft, path)
