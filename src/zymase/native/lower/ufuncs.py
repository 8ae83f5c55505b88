"""Hands an op that has no machine code to the C loop of its ufunc, which saves a visit to Python."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from zymase.ir import build, ops, stacks
from zymase.ir.core import Extent, Op, OpDef, Value, constant, is_small_type
from zymase.llvm import ufuncs
from zymase.native.kinds import goes_to_numpy
from zymase.native.lower import complexes, lapack
from zymase.native.own_ops import UFUNC

# Beyond these sizes a visit costs nothing beside the work, and Python must be there to report a lack of memory.
_LONGEST_FFT = 2**16
_LARGEST_MATRIX = 32  # Up to here, LAPACK also starts no threads of its own.

# Work, in the unit of `parallel/cuts.py`.
_WORK_OF_AN_ELEMENT = 200
_WORK_OF_A_BUTTERFLY = 10
_WORK_OF_A_MATRIX = 5000
_WORK_OF_A_PRODUCT = 10

_ELEMENTWISE: dict[OpDef, str] = {
    ops.POW: "numpy.power",
    ops.ERF_INV: "scipy.special.erfinv",
    ops.POLYGAMMA: "scipy.special.psi",
}
_FACTORISATIONS = {ops.SOLVE: "solve", ops.CHOLESKY: "cholesky_lo", ops.DET: "det", ops.SLOGDET: "slogdet"}


def spell_out(op: Op, operands: Sequence[Value], *, repeats: bool) -> Sequence[Value] | None:
    """Emit what takes the place of `op`, if NumPy has a loop for it. `repeats` says that the op is in a loop."""
    if not goes_to_numpy(op) or any(is_small_type(x.dtype) for x in operands):
        return None
    if isinstance(op.definition, ops.Elementwise):
        return _elementwise(op, operands)
    if op.definition is ops.FFT:
        return _fft(op, operands[0])
    name = _name_in_linalg(op)
    return _factorisation(name, op, operands) if name and (repeats or operands[0].rank > 2) else None


def _call(path: str, inputs: Sequence[Value], outputs: str, work: float, *more: Extent) -> Sequence[Value] | None:
    """`more` has the extents of the axes that only the outputs have."""
    loop = ufuncs.find(path, "".join(x.dtype.char for x in inputs), outputs)
    return loop and stacks.emit(UFUNC, *inputs, *more, loop=loop, work=math.ceil(work))


def _elementwise(op: Op, operands: Sequence[Value]) -> Sequence[Value] | None:
    meaning = op.definition.evaluate
    path = f"numpy.{meaning.__name__}" if isinstance(meaning, np.ufunc) else _ELEMENTWISE.get(op.definition)
    if not path or op.attrs.get("order"):  # Of the polygamma functions, only the first is a ufunc.
        return None
    return _call(path, operands, op.result.dtype.char, _WORK_OF_AN_ELEMENT)


def _fft(op: Op, x: Value) -> Sequence[Value] | None:
    size, inverse, real = (op.attrs[name] for name in ("size", "inverse", "real"))
    if not 0 < size <= _LONGEST_FFT:
        return None
    name = "i" * inverse + "r" * real + "fft" + ("_n_odd" if size % 2 else "_n_even") * (real and not inverse)
    scale, work = constant(1, ops.real_dtype(x.dtype)), _WORK_OF_A_BUTTERFLY * size * math.log2(2 * size)
    return _call(f"numpy.fft._pocketfft_umath.{name}", [x, scale], op.result.dtype.char, work, op.result.shape[-1])


def _name_in_linalg(op: Op) -> str | None:
    if op.definition is ops.EIGH:
        return ("eigh" if op.attrs["vectors"] else "eigvalsh") + ("_lo" if op.attrs["lower"] else "_up")
    if op.definition is ops.SVD:
        return "svd" if not op.attrs["vectors"] else "svd_f" if op.attrs["full"] else "svd_s"
    return _FACTORISATIONS.get(op.definition)


def _factorisation(name: str, op: Op, operands: Sequence[Value]) -> Sequence[Value] | None:
    """As `numpy.linalg` does, work in double precision. A loop that fails gives NaN, and Python then raises."""
    matrices, more = [x for x in operands if x.shape], [x for x in operands if not x.shape]
    sizes = [n for x in matrices for n in x.shape[-2:]]
    if not all(isinstance(n, int) and 0 < n <= _LARGEST_MATRIX for n in sizes):
        return None
    order = [1, 0, 2] if name in ("svd_f", "svd_s") else range(len(op.results))  # NumPy gives U first.
    wide = [complexes.convert(x, np.result_type(x.dtype, float)) for x in matrices]
    outputs = "".join(np.result_type(op.results[k].dtype, float).char for k in order)
    work = _WORK_OF_A_MATRIX + _WORK_OF_A_PRODUCT * max(n for n in sizes if isinstance(n, int)) ** 3
    if not (found := _call(f"numpy.linalg._umath_linalg.{name}", wide, outputs, work, *more)):
        return None
    results = [complexes.convert(found[k], like.dtype) for k, like in zip(order, op.results, strict=True)]
    first = build.real(results[0])
    is_sound = build.reduce(ops.AND, build.eq(first, first))
    return lapack.or_by_numpy(is_sound, lambda: results, op.definition, *operands, **op.attrs)
