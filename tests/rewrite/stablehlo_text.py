"""Writes StableHLO op by op, exactly as asked, and works out each result's type with NumPy."""

import inspect
import re
from typing import NamedTuple

import numpy as np

from tests.stablehlo_support import type_of
from tests.support import wave

# The arguments that an example may take, by name.
ARGUMENTS = {
    "x": wave(3, 4),
    "y": 2 + wave(3, 4, phase=1),
    "tall": 2 + wave(5, 4, phase=2),
    "wide": 2 + wave(4, 6, phase=3),
    "row": wave(1, 4),
    "s": np.array(1.5),
    "n": np.arange(12, dtype=np.int32).reshape(3, 4),
    "k": np.array(1, np.int32),
}
_lines = []


class Tensor(NamedTuple):
    name: str
    like: np.ndarray


def op(name, operands, like, attributes="", region=""):
    result = Tensor(f"%v{len(_lines)}", np.asarray(like))
    names, types = ", ".join(x.name for x in operands), ", ".join(type_of(x.like) for x in operands)
    _lines.append(
        f'{result.name} = "stablehlo.{name}"({names}) {region} {{{attributes}}} : ({types}) -> {type_of(like)}'
    )
    return result


def module(example):
    """Return the text of a module whose function is `example`, and arguments for it."""
    _lines.clear()
    params = [Tensor(f"%{name}", ARGUMENTS[name]) for name in inspect.signature(example).parameters]
    results = example(*params)
    results = [results] if isinstance(results, Tensor) else results
    signature, types = (
        ", ".join(f"{x.name}: {type_of(x.like)}" for x in params),
        ", ".join(type_of(x.like) for x in results),
    )
    body = "\n".join([*_lines, f"return {', '.join(x.name for x in results)} : {types}"])
    return f"func.func @main({signature}) -> ({types}) {{\n{body}\n}}", [x.like for x in params]


def op_names(text):
    """List a module's ops, other than constants, the broadcasts that fill an array with one, and those in reducers."""
    scalars = set(re.findall(r"(%\w+) = stablehlo.constant .*: tensor<[a-z]", text))
    found = re.findall(r'%[\w:]+ = "?(?:stablehlo|chlo)\.(\w+)"?[ (]*(%\w+)?', text)
    return " ".join(
        name for name, first in found if name != "constant" and (name, first in scalars) != ("broadcast_in_dim", True)
    )


def _array(name, numbers):
    return f"{name} = array<i64{': ' * bool(len(numbers))}{', '.join(map(str, numbers))}>"


def const(value, shape=None, dtype=float):
    data = np.asarray(value, dtype)
    like = np.broadcast_to(data, data.shape if shape is None else shape)
    return op("constant", [], like, f"value = dense<{str(data.tolist()).lower()}> : {type_of(like)}")


def each(name, x, *others, dtype=None):
    """Apply an elementwise op. A number stands for an array of it."""
    others = [y if isinstance(y, Tensor) else const(y, x.like.shape, x.like.dtype) for y in others]
    return op(name, [x, *others], np.zeros(x.like.shape, dtype or x.like.dtype))


def convert(x, dtype):
    return each("convert", x, dtype=dtype)


def compare(x, y, direction):
    return op("compare", [x, y], x.like < 0, f"comparison_direction = #stablehlo<comparison_direction {direction}>")


def iota(shape, axis=0):
    return op("iota", [], np.zeros(shape), f"iota_dimension = {axis} : i64")


def reshape(x, *shape):
    return op("reshape", [x], x.like.reshape(shape))


def transpose(x, order=(1, 0)):
    return op("transpose", [x], x.like.transpose(order), _array("permutation", order))


def broadcast(x, shape, axes=()):
    return op("broadcast_in_dim", [x], np.zeros(shape, x.like.dtype), _array("broadcast_dimensions", axes))


def part(x, *spans):
    """Slice the leading axes, each with a (start, stop) or a (start, stop, step)."""
    spans = [(*span, 1)[:3] for span in (*spans, *((0, n) for n in x.like.shape[len(spans) :]))]
    attributes = map(_array, ("start_indices", "limit_indices", "strides"), zip(*spans, strict=True))
    return op("slice", [x], x.like[tuple(slice(*span) for span in spans)], ", ".join(attributes))


def pad(x, *ends, fill=0):
    """Pad the leading axes, each with a (low, high)."""
    ends = [*ends, *[(0, 0)] * (x.like.ndim - len(ends))]
    low, high = zip(*ends, strict=True)
    attributes = map(_array, ("edge_padding_low", "edge_padding_high", "interior_padding"), (low, high, [0] * len(low)))
    like = np.zeros(np.add(x.like.shape, np.add(low, high)), x.like.dtype)
    return op("pad", [x, const(fill, dtype=x.like.dtype)], like, ", ".join(attributes))


def concatenate(*parts, axis=0):
    return op("concatenate", parts, np.concatenate([x.like for x in parts], axis), f"dimension = {axis} : i64")


def update(x, new, *starts):
    starts = [start if isinstance(start, Tensor) else const(start, dtype=np.int32) for start in starts]
    return op("dynamic_update_slice", [x, new, *starts], x.like)


def window(x, start, *sizes):
    return op("dynamic_slice", [x, *[start] * len(sizes)], np.zeros(sizes, x.like.dtype), _array("slice_sizes", sizes))


def reverse(x, *axes):
    return op("reverse", [x], x.like, _array("dimensions", axes))


def conj(z):
    _lines.append(f"{(name := f'%v{len(_lines)}')} = chlo.conj {z.name} : {type_of(z.like)} -> {type_of(z.like)}")
    return Tensor(name, z.like)


def branch(name, choice, *sides):
    """Write an `if` or a `case`. Each side is a function that gives one result."""
    regions = []
    for side in sides:
        start, result = len(_lines), side()
        regions.append(f"{{ {' '.join(_lines[start:])} stablehlo.return {result.name} : {type_of(result.like)} }}")
        _lines[start:] = [""] * (len(_lines) - start)
    return op(name, [choice], result.like, "", f"({', '.join(regions)})")


def _reducer(body):
    return f"({{ ^bb0(%a: tensor<f64>, %b: tensor<f64>): {body} : tensor<f64> }})"


def total(x, *axes):
    region = _reducer("%c = stablehlo.add %a, %b : tensor<f64> stablehlo.return %c")
    return op("reduce", [x, const(0)], x.like.sum(axes), _array("dimensions", axes), region)


def dot(a, b, left=(1,), right=(0,)):
    numbers = f"lhs_contracting_dimensions = {list(left)}, rhs_contracting_dimensions = {list(right)}"
    like = np.tensordot(a.like, b.like, (left, right))
    return op("dot_general", [a, b], like, f"dot_dimension_numbers = #stablehlo.dot<{numbers}>")


def take_rows(x, rows):
    numbers = "offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1"
    attributes = f"dimension_numbers = #stablehlo.gather<{numbers}>, {_array('slice_sizes', [1, x.like.shape[1]])}"
    return op("gather", [x, rows], x.like[np.zeros(len(rows.like), int)], attributes)


def set_row(x, new, index):
    numbers = "update_window_dims = [0, 1], scatter_dims_to_operand_dims = [0]"
    attributes = f"scatter_dimension_numbers = #stablehlo.scatter<{numbers}>"
    return op("scatter", [x, index, new], x.like, attributes, _reducer("stablehlo.return %b"))


def first_of_pair(x, y):
    types = f"tuple<{type_of(x.like)}, {type_of(y.like)}>"
    _lines.append(f"%pair = stablehlo.tuple {x.name}, {y.name} : {types}")
    _lines.append(f"%first = stablehlo.get_tuple_element %pair[0] : ({types}) -> {type_of(x.like)}")
    return Tensor("%first", x.like)


def barrier(x, y):
    _lines.append(f"%p, %q = stablehlo.optimization_barrier {x.name}, {y.name} : {type_of(x.like)}, {type_of(y.like)}")
    return Tensor("%p", x.like), Tensor("%q", y.like)
