"""Calls of the BLAS and the LAPACK that SciPy ships."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import NamedTuple

from zymase.llvm.capsules import pointer_in
from zymase.llvm.writer import Int, Reg, Writer, i64

_PREFIX = "zymase_blas_"
_LETTERS = {"float": "s", "double": "d", "{float, float}": "c", "{double, double}": "z"}

LARGEST_EXTENT = 2**31 - 1
_LEAST_SYMMETRIC = 64


class Matrix(NamedTuple):
    """A matrix in memory. Its rows, or if it is `transposed` its columns, lie `stride` elements apart."""

    pointer: Reg
    stride: Int
    transposed: bool = False


@functools.cache
def _extension(name: str) -> ModuleType:
    """Load an extension without its package, whose import would take longer than all the rest of a first call."""
    package = name.rpartition(".")[0]
    with contextlib.suppress(ImportError):
        places = package not in sys.modules and (parent := find_spec(package)) and parent.submodule_search_locations
        if places and (spec := PathFinder.find_spec(name, places)) and spec.loader:
            spec.loader.exec_module(module := module_from_spec(spec))
            if package not in sys.modules:
                sys.modules.pop(name, None)  # Or a later import would not make it an attribute of its package.
            return module
    return importlib.import_module(name)


def address_of(symbol: str) -> int | None:
    if not symbol.startswith(_PREFIX):
        return None
    name = symbol.removeprefix(_PREFIX)
    tables = (_extension(f"scipy.linalg.cython_{library}").__pyx_capi__ for library in ("blas", "lapack"))
    return pointer_in(next(table[name] for table in tables if name in table))


def call(writer: Writer, name: str, *pointers: Reg) -> None:
    writer.call("void", writer.module.declare(_PREFIX + name, "void", ["ptr"] * len(pointers), "nounwind"), *pointers)


def multiply(writer: Writer, a: Matrix, b: Matrix, out: Reg, extents: tuple[Int, Int, Int], one: Reg) -> None:
    """Write the product of an (m, k) and a (k, n) matrix to `out`, by rows. `one` gives the element type."""

    def number(value: Int, least: int = 0) -> Reg:
        return writer.spill(writer.cast("trunc", writer.intrinsic("smax", i64(value), i64(least)), "i32"))

    def flag(matrix: Matrix) -> Reg:
        return writer.spill(Reg("i8", str(ord("T" if matrix.transposed else "N"))))

    (m, k, n), letter = extents, _LETTERS[one.type]
    alpha, beta = writer.spill(one), writer.spill(Reg(one.type, "zeroinitializer"))
    # BLAS stores by columns, so it is asked for the transpose of the product.
    if 1 in (m, n) and isinstance(k, int) and k > 0:
        matrix, vector, length = (b, a, n) if m == 1 else (a._replace(transposed=not a.transposed), b, m)
        shape = map(number, (k, length) if matrix.transposed else (length, k))
        step = vector.stride if vector.transposed == (m == 1) else 1
        factors = matrix.pointer, number(matrix.stride, 1), vector.pointer, number(step, 1)
        call(writer, f"{letter}gemv", flag(matrix), *shape, alpha, *factors, beta, out, number(1))
    elif a._replace(transposed=not a.transposed) == b and m == n and isinstance(n, int) and n >= _LEAST_SYMMETRIC:
        upper, factor = writer.spill(Reg("i8", str(ord("U")))), (b.pointer, number(b.stride, 1))
        call(writer, f"{letter}syrk", upper, flag(b), number(n), number(k), alpha, *factor, beta, out, number(n))
        _mirror(writer, out, n, one.type)
    else:
        factors = b.pointer, number(b.stride, 1), a.pointer, number(a.stride, 1)
        sizes = map(number, (n, m, k))
        call(writer, f"{letter}gemm", flag(b), flag(a), *sizes, alpha, *factors, beta, out, number(n, 1))


def _mirror(writer: Writer, matrix: Reg, size: int, type: str) -> None:
    """Copy the lower triangle, by rows, over the upper one."""
    with writer.counted(size) as i, writer.counted(i) as j:
        lower, upper = (writer.offset(matrix, type, writer.add(writer.mul(p, size), q)) for p, q in ((i, j), (j, i)))
        writer.store(writer.load(type, lower, ", align 1"), upper, ", align 1")
