"""Builds sparse matrices. Where all the numbers are constants, SciPy does that itself while the function is traced."""

from __future__ import annotations

import functools
import operator
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.sparse

from zymase.ir import build
from zymase.ir.core import INDEX, Shape, Value, as_value
from zymase.trace.concrete import known
from zymase.trace.containers import leaves
from zymase.trace.context import Refusal, refuse, require
from zymase.trace.library.composing import UNSET, stand_in, xp
from zymase.trace.library.creation import optional_dtype
from zymase.trace.library.scipy.sparse.formats import (
    CLASSES,
    assembled,
    changed,
    entries,
    made,
    method,
    plain_if_known,
    shape_of,
)
from zymase.trace.operands import (
    as_array,
    index_of,
    is_single,
    one_or_many,
    shape_from,
    value_of,
    with_shape,
)
from zymase.trace.python import pure
from zymase.trace.table import FUNCTIONS, REFUSED, Implementation, implements, name_of
from zymase.trace.values import Array, Traced, new_array, python_int


def _are_constant(tree: Any) -> bool:
    """An integer argument is fixed, as a size should be. A float is not, or each new one would compile again."""
    floats = (x for x in leaves(tree) if isinstance(x, Traced) and x.dtype.kind in "fc")
    return not pure.depends_on_data(tree) and all(known(x.read()) is not None for x in floats)


def _unless_constant(function: Any, implementation: Implementation) -> Implementation:
    @functools.wraps(implementation)
    def build_matrix(*args: Any, **kwargs: Any) -> Any:
        return pure.call(function, args, kwargs) if _are_constant((args, kwargs)) else implementation(*args, **kwargs)

    return build_matrix


def _builds(*functions: Any) -> Callable[[Implementation], Implementation]:
    """Register an implementation that takes the real function first, to ask it about the class of its result."""

    def register(implementation: Implementation) -> Implementation:
        for function in functions:
            implements(function)(_unless_constant(function, functools.partial(implementation, function)))
        return implementation

    return register


def _members(*names: str) -> list[Any]:
    return [getattr(cls, name) for cls in CLASSES for name in names if hasattr(cls, name)]


def _sample(matrix: Any) -> Any:
    shape_of(matrix)
    return type(matrix)(np.eye(3, dtype=matrix.data.dtype))


def _like(sample: Any, shape: Shape, rows: Value, columns: Value, data: Any) -> Any:
    if type(sample) not in CLASSES:
        refuse(f"a {type(sample).__name__} cannot be made from traced values; pass format='csr'")
    return assembled(type(sample), shape, rows, columns, value_of(data, sample.dtype))


def _compressed(cls: Any, arrays: Any, shape: Shape, dtype: Any, *, copy: Any) -> Any:
    data, indices, starts = map(as_array, arrays)
    sample = cls(
        (stand_in(data), stand_in(indices), np.arange(2, dtype=starts.dtype)),
        (1, 2)[:: 1 if cls.__name__[2] == "r" else -1],
        dtype,
    )
    require(value_of((starts[0] == 0) & (starts[-1] == data.shape[0])), Refusal, "indptr must run from 0 to len(data)")
    fields = {"data": data, "indices": indices, "indptr": starts}
    return made(cls, shape, **{name: xp.array(x, getattr(sample, name).dtype, copy=copy) for name, x in fields.items()})


@_builds(*(cls for cls in CLASSES if "dia" not in cls.__name__))
def _construct(cls: Any, arg1: Any, shape: Any = None, dtype: Any = None, copy: Any = False) -> Any:
    format = cls.__name__[:3]
    if scipy.sparse.issparse(arg1) and shape is None:
        return _converted(functools.partial(cls, dtype=dtype, copy=bool(copy)), arg1)
    if isinstance(arg1, tuple) and len(arg1) == 3 and format in ("csr", "csc") and shape is not None:
        return _compressed(cls, arg1, shape_from(shape), dtype, copy=bool(copy) or None)
    if not isinstance(arg1, tuple) or len(arg1) != 2:
        refuse(f"a {cls.__name__} of traced values can be made from (data, (rows, columns)), or with diags_array")
    data, (rows, columns) = as_array(arg1[0], optional_dtype(dtype)), map(as_array, arg1[1])
    sample = cls((stand_in(data), (stand_in(rows), stand_in(columns))))
    shape = shape_from([x.max() + 1 for x in (rows, columns)] if shape is None else shape)
    indices = [with_shape(value_of(x, INDEX), data.extents, "all arrays must have one length") for x in (rows, columns)]
    for x, size in zip(indices, shape, strict=True):
        require(build.both(build.le(0, x), build.lt(x, as_value(size))), ValueError, "an index exceeds the matrix")
    if format != "coo":
        return assembled(cls, shape, indices[0], indices[1], value_of(data, sample.dtype), sample.indices.dtype)
    data, *coords = (
        xp.array(x, like.dtype, copy=bool(copy) or None)
        for x, like in zip((data, rows, columns), (sample.data, *sample.coords), strict=True)
    )
    return made(cls, shape, data=data, coords=tuple(coords), has_canonical_format=False)


def _triples(matrix: Any) -> tuple[Value, Value, Any]:
    rows, columns, data = entries(matrix)
    return rows, columns, new_array(data)


def _converted(convert: Callable[[Any], Any], matrix: Any) -> Any:
    """Do what `convert` does to a sample. Where it keeps the sample's data, the result shares the matrix's."""
    sample = _sample(matrix)
    converted = convert(sample)
    shares = np.shares_memory(converted.data, sample.data)
    if converted.format == matrix.format and converted.dtype == sample.dtype:
        return changed(matrix, type(converted), copy=not shares)
    result = _like(converted, shape_of(matrix), *_triples(matrix))
    return changed(result, type(result), copy=False, data=matrix.data) if shares else result


def _convert(name: str, matrix: Any, /, copy: Any = UNSET) -> Any:
    options = {} if copy is UNSET else {"copy": bool(copy)}
    if f"to{matrix.format}" == name and not options.get("copy"):
        return matrix
    convert = functools.partial(getattr(type(matrix), name), **options)
    return _unless_constant(convert, functools.partial(_converted, convert))(matrix)


for _name in ("tocoo", "tocsc", "tocsr"):
    method(_name)(functools.partial(_convert, _name))


def _from_diagonals(function: Any, diagonals: Any, offsets: Any, shape: Any, format: Any, dtype: Any) -> Any:
    given = [xp.atleast_1d(x) for x in ([diagonals] if is_single(offsets) else diagonals)]
    offsets = list(map(operator.index, one_or_many(offsets)))
    with warnings.catch_warnings(action="ignore"):
        sample = function(list(map(stand_in, given)), offsets=offsets, shape=(max(map(abs, offsets)) + 1,) * 2, **dtype)
    height, width = map(python_int, shape_from([given[0].shape[0] + abs(offsets[0])] * 2 if shape is None else shape))
    data = xp.zeros((len(offsets), width), sample.dtype)
    for row, diagonal, offset in zip(data, given, offsets, strict=True):
        length = python_int(build.least(index_of(height + min(offset, 0)), index_of(width - max(offset, 0))))
        require(value_of(length >= 0), ValueError, f"Offset {offset} is out of bounds")
        row[max(offset, 0) :][:length] = diagonal[:length]
    matrix = made(type(sample), shape_from((height, width)), data=data, offsets=as_array(sample.offsets))
    return matrix if format in (None, "dia") else _like(sample.asformat(format), shape_of(matrix), *_triples(matrix))


@_builds(scipy.sparse.diags, scipy.sparse.diags_array)
def _diags(
    function: Any, diagonals: Any, offsets: Any = 0, shape: Any = None, format: Any = None, dtype: Any = UNSET
) -> Any:
    return _from_diagonals(function, diagonals, offsets, shape, format, {} if dtype is UNSET else {"dtype": dtype})


def _combine(combine: Any, a: Any, /, other: Any) -> Any:
    if not scipy.sparse.issparse(other):
        refuse("only a sparse matrix can be added to a sparse matrix in compiled code; use .toarray()")
    sample, shape = combine(_sample(a), _sample(other)), shape_of(a)
    require(value_of(xp.all(list(map(operator.eq, a.shape, other.shape)))), ValueError, "inconsistent shapes")
    (*left, first), (*right, second) = _triples(a), _triples(other)
    rows, columns = (build.concatenate(pair) for pair in zip(left, right, strict=True))
    second = second.astype(sample.dtype)
    return _like(sample, shape, rows, columns, xp.concatenate([first, second if combine is operator.add else -second]))


for _operator in (operator.add, operator.sub):
    for _member in _members(f"__{_operator.__name__}__"):
        implements(_member)(_unless_constant(_member, functools.partial(_combine, _operator)))


def _matches(wanted: Value, keys: Value) -> list[Any]:
    """Return the positions, in each of two vectors, of every pair of equal elements."""
    a, b = plain_if_known(wanted, keys)
    order = np.argsort(b, kind="stable")
    first, last = (np.searchsorted(b[order], a, side) for side in ("left", "right"))
    left = np.repeat(np.cumsum(np.ones_like(a)) - 1, last - first)
    right = np.cumsum(np.ones_like(left)) - 1 + (last - np.cumsum(last - first))[left]
    return [as_array(left), as_array(order[right])]


def _picked(values: Value, positions: Array) -> Value:
    return build.gather(values, [positions.read()])


def sparse_product(a: Any, b: Any) -> Any:
    if _are_constant((a, b)):
        return pure.call(operator.matmul, (a, b), {})
    (rows, inner, first), (outer, columns, second) = entries(a), entries(b)
    require(value_of(a.shape[1] == b.shape[0]), ValueError, "matmul: dimension mismatch")
    left, right = _matches(inner, outer)
    data = new_array(_picked(first, left)) * new_array(_picked(second, right))
    shape = shape_of(a)[0], shape_of(b)[1]
    return _like(_sample(a) @ _sample(b), shape, _picked(rows, left), _picked(columns, right), data)


@_builds(scipy.sparse.kron)
def _kron(function: Any, A: Any, B: Any, format: Any = None) -> Any:
    if format is None or not (scipy.sparse.issparse(A) and scipy.sparse.issparse(B)):
        refuse("scipy.sparse.kron of traced values needs two sparse matrices, and a format such as 'csr'")
    (*outer, first), (*inner, second) = _triples(A), _triples(B)
    rows, columns = (
        (new_array(i)[:, None] * size + new_array(j)).ravel().read()
        for i, j, size in zip(outer, inner, B.shape, strict=True)
    )
    shape = shape_from(list(map(operator.mul, A.shape, B.shape)))
    return _like(function(_sample(A), _sample(B), format), shape, rows, columns, xp.outer(first, second).ravel())


def _submatrix(matrix: Any, key: Any, /) -> Any:
    keys = key if isinstance(key, tuple) else (key, slice(None))
    shapes = [None if isinstance(k, slice) else tuple(n == 1 for n in as_array(k).extents) for k in keys]
    is_mesh = len(keys) == 2 and all(s and len(s) == 2 and s[1 - axis] for axis, s in enumerate(shapes))
    if not (is_mesh or (len(keys) == 2 and None in shapes and all(s is None or len(s) == 1 for s in shapes))):
        refuse("a traced sparse matrix takes slices, one vector of indices, or np.ix_ as its index")
    sample, (*places, data), shape = _sample(matrix)[:, :], entries(matrix), []
    for axis, k in enumerate(keys):
        wanted = xp.arange(matrix.shape[axis])[k].ravel()
        new, old = _matches(wanted.read(), places[axis])
        places[axis], places[1 - axis], data = new.read(), _picked(places[1 - axis], old), _picked(data, old)
        shape.append(wanted.extents[0])
    return _like(sample, tuple(shape), places[0], places[1], new_array(data))


implements(_GET_ITEM := scipy.sparse.csr_array.__getitem__)(_unless_constant(_GET_ITEM, _submatrix))


# The rest works on constants only.

_BUILDERS = "block_array block_diag bmat eye eye_array hstack identity kronsum spdiags vstack"
_METHODS = "__add__ __radd__ __sub__ __rsub__ __pow__ __getitem__ multiply tocoo tocsc tocsr todia"


def _on_constants(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if pure.depends_on_data((args, kwargs)):
        refuse(f"{name_of(function)} needs constants; build the matrix beforehand, or from (data, (rows, columns))")
    return pure.call(function, args, kwargs)


def _left_to_scipy() -> Iterator[Any]:
    yield from CLASSES
    yield from (getattr(scipy.sparse, name) for name in _BUILDERS.split())
    for cls in (*CLASSES, scipy.sparse.bsr_array, scipy.sparse.bsr_matrix):
        yield from (getattr(cls, name) for name in _METHODS.split() if hasattr(cls, name))


for _function in set(_left_to_scipy()) - FUNCTIONS.keys():
    REFUSED.add(_function)
    implements(_function)(functools.partial(_on_constants, _function))
