"""Ways for tests to get at the IR of a call, and to run IR that they build."""

import math
from unittest import mock

import numpy as np

from zymase.api import engines
from zymase.api.options import Options
from zymase.ir import ops
from zymase.ir.builder import function
from zymase.ir.core import Type
from zymase.ir.inlining import inline_calls
from zymase.ir.ranges import Ranges
from zymase.native.plan import buffers


class _Traced(BaseException):
    pass


def traced_ir(compiled, *args):
    """Return the IR that an engine would be given for a call."""

    def stop(traced, *_):
        raise _Traced(traced)

    try:
        with mock.patch.object(engines, "prepare", stop):
            compiled(*args)
    except _Traced as traced:
        return traced.args[0]
    raise AssertionError("the call was compiled already")


def native_ir(compiled, *args):
    """Return the IR from which the native engine would write the code for a call."""
    return engines.for_native(inline_calls(traced_ir(compiled, *args)), Options())


def build_for(body, *args):
    """Build a function whose parameters have the types of some arrays."""

    def results(*params):
        values = body(*params)
        return values if isinstance(values, tuple | list) else [values]

    return function([Type(np.asarray(x).dtype, np.shape(x)) for x in args], results)


def run(block, args, backend):
    return engines.prepare(block, Options(backend), {})(args)


def count(block, *definitions):
    return sum(op.definition in definitions for op in block.walk())


def ops_in_loops(block):
    return [inner for op in block.walk() if op.definition in ops.LOOPS for inner in op.regions[0].walk()]


def most_taped(block, ranges=None):
    """Bound the number of elements that a function puts on its tapes."""
    ranges, total = ranges or Ranges(), 0
    for op in block.ops:
        if op.definition is ops.APPEND:
            total += math.prod(ranges.interval(n)[1] for n in op.operands[1].shape)
        trips = ranges.interval(op.operands[0])[1] if op.definition in ops.LOOPS else 1
        total += trips * sum(most_taped(region, ranges) for region in op.regions)
    return total


def copies_in_loops(block):
    return [array for _, array in buffers.copies_in_loops(block)]
