"""`np.einsum`, as a series of products of two operands."""

from __future__ import annotations

import itertools
import math
import operator
import string
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import Extent, Value
from zymase.trace.context import refuse
from zymase.trace.library.composing import summing_dtype
from zymase.trace.library.ufuncs import deliver
from zymase.trace.operands import as_array, checked_dtype, common_shape, result_dtype, value_of, with_shape
from zymase.trace.table import implements
from zymase.trace.values import Array
from zymase.trace.views import Skewed

Labels: TypeAlias = Sequence[str]
"""A letter for each axis. Those of an ellipsis are numbered from its end, as "-2" and "-1"."""

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class _Term(NamedTuple):
    value: Value
    labels: Labels

    def arranged(self, labels: Labels) -> Value:
        return build.transpose(self.value, [self.labels.index(label) for label in labels])

    def keeping(self, wanted: Collection[str]) -> _Term:
        summed = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        return _Term(build.reduce(ops.ADD, self.value, summed), [label for label in self.labels if label in wanted])


def _equation(args: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """Accept the form in which each operand is followed by a list of numbers."""
    if isinstance(args[0], str):
        return args[0].replace(" ", ""), args[1:]

    def letter(item: Any) -> str:
        if item is not ... and not 0 <= operator.index(item) < len(_LETTERS):
            raise ValueError("subscript is not within the valid range [0, 52)")
        return "..." if item is ... else _LETTERS[item]

    terms = ",".join("".join(map(letter, items)) for items in args[1::2])
    return (f"{terms}->{''.join(map(letter, args[-1]))}", args[:-1:2]) if len(args) % 2 else (terms, args[::2])


def _labels(text: str, hidden: int) -> list[str]:
    before, ellipsis, after = text.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise ValueError(f"invalid subscripts {text!r} in einstein sum; they must be letters and one ellipsis")
    if hidden < 0 or (hidden and not ellipsis):
        raise ValueError(f"the subscripts {text!r} in einstein sum do not match the number of dimensions")
    return [*before, *map(str, range(-hidden, 0)), *after]


def _parse(equation: str, arrays: Sequence[Array]) -> tuple[list[Labels], Labels]:
    left, arrow, right = equation.partition("->")
    if left.count(",") + 1 != len(arrays):
        raise ValueError("the number of operands does not match the subscripts of the einstein sum")
    hidden = [x.ndim - len(text.replace("...", "")) for text, x in zip(left.split(","), arrays, strict=True)]
    inputs: list[Labels] = list(map(_labels, left.split(","), hidden))
    implied = "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    output = _labels(right if arrow else implied, max(hidden))
    if len(set(output)) < len(output) or not set(output) <= set(itertools.chain(*inputs)):
        raise ValueError("each output subscript of an einstein sum must appear once, and in some input")
    return inputs, output


def _view(x: Array, labels: Labels, wanted: Labels) -> Array:
    """Give `x` one axis for each label. A repeated label takes a diagonal."""
    if len(wanted) == len(labels):
        return x.arranged([labels.index(label) for label in wanted])
    with_shape(x.read(), tuple(x.extents[labels.index(label)] for label in labels))
    moves = tuple(tuple(int(label == each) for each in labels) for label in wanted)
    layout = x.layout and tuple(int(np.dot(move, x.layout)) for move in moves)
    return x.through(Skewed((0,) * x.ndim, moves, tuple(x.extents[labels.index(label)] for label in wanted)), layout)


def _conformed(term: _Term, extents: dict[str, Extent]) -> _Term:
    """Drop the axes that are broadcast, and give the others the extents of their labels."""
    labels = [label for label, n in zip(term.labels, term.value.shape, strict=True) if n != 1 or extents[label] == 1]
    value = build.reshape(term.value, tuple(term.value.shape[term.labels.index(label)] for label in labels))
    return _Term(with_shape(value, tuple(extents[label] for label in labels)), labels)


def _multiply(a: _Term, b: _Term, wanted: set[str], extents: dict[str, Extent]) -> _Term:
    a, b = a.keeping({*wanted, *b.labels}), b.keeping({*wanted, *a.labels})
    shared = [label for label in a.labels if label in b.labels]
    batch, inner = [label for label in shared if label in wanted], [label for label in shared if label not in wanted]
    rows, columns = ([label for label in term.labels if label not in shared] for term in (a, b))
    if inner and (rows or columns):
        contract, paired = ([map(term.labels.index, labels) for term in (a, b)] for labels in (inner, batch))
        return _Term(build.dot(a.value, b.value, contract, paired), batch + rows + columns)
    labels = [*a.labels, *columns]

    def spread(term: _Term) -> Value:
        axes = sorted(map(labels.index, term.labels))
        return build.broadcast(term.arranged([labels[k] for k in axes]), tuple(extents[x] for x in labels), axes)

    return _Term(build.mul(spread(a), spread(b)), labels).keeping(wanted)


def _contract(terms: list[_Term], output: Labels) -> Value:
    """Multiply the cheapest pair, again and again."""
    extents: dict[str, Extent] = {}
    for term in terms:
        for label, n in zip(term.labels, term.value.shape, strict=True):
            (extents[label],) = common_shape((extents.get(label, 1),), (n,))
    terms = [_conformed(term, extents) for term in terms]

    def wanted_after(pair: tuple[int, int]) -> set[str]:
        return {*output, *(label for k, term in enumerate(terms) if k not in pair for label in term.labels)}

    def cost(pair: tuple[int, int]) -> tuple[int, ...]:
        labels = {label for k in pair for label in terms[k].labels}
        sizes = {label: current().ranges.estimate((extents[label],)) for label in labels}
        return math.prod(sizes[label] for label in labels & wanted_after(pair)), math.prod(sizes.values())

    while len(terms) > 1:
        pair = min(itertools.combinations(range(len(terms)), 2), key=cost)
        product = _multiply(terms[pair[0]], terms[pair[1]], wanted_after(pair), extents)
        terms = [*(term for k, term in enumerate(terms) if k not in pair), product]
    return terms[0].keeping(output).arranged(output)


def _sample(x: Array) -> Any:
    return np.zeros([1 if n == 1 else 2 for n in x.extents], x.dtype)


@implements(np.einsum)
def _einsum(
    *args: Any, out: Any = None, optimize: Any = False, dtype: Any = None, order: Any = "K", casting: Any = "safe"
) -> Any:
    if len(args) < 2:
        raise ValueError("must specify the einstein sum subscripts and at least one operand")
    if order != "K":
        refuse("np.einsum does not support order=; pass the result to np.asarray with that order")
    equation, operands = _equation(args)
    arrays = [as_array(x) for x in operands]
    inputs, output = _parse(equation, arrays)
    if len(arrays) == 1 and out is None and output and set(output) == set(inputs[0]):
        return _view(arrays[0], inputs[0], output)
    kind = result_dtype(*arrays, *([] if out is None else [out])) if dtype is None else checked_dtype(dtype)
    if not all(np.can_cast(x.dtype, kind, casting) for x in arrays):
        raise TypeError(f"an operand of einsum could not be cast to {kind!r} according to the rule '{casting}'")
    wide = summing_dtype(kind)
    terms = []
    for x, labels in zip(arrays, inputs, strict=True):
        distinct = list(dict.fromkeys(labels))
        terms.append(_Term(build.convert(value_of(_view(x, labels, distinct), kind), wide), distinct))
    if optimize and out is None and not output:
        # Some versions of NumPy then give an array with no axes.
        out = ... if isinstance(np.einsum(equation, *map(_sample, arrays), optimize=optimize), np.ndarray) else None
    return deliver(build.convert(_contract(terms, output), kind), out, casting=casting)
