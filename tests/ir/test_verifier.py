import numpy as np
import pytest

from tests.ir_support import build_for
from zymase.errors import CompilerBug
from zymase.ir import build, ops
from zymase.ir.core import GROWING, Type
from zymase.ir.verifier import verify


def test_a_value_cannot_leave_its_region():
    def body(x):
        inner = []
        build.loop(3, [], lambda _: inner.append(build.neg(x)) or [])
        return inner

    with pytest.raises(CompilerBug, match="not defined there"):
        verify(build_for(body, np.zeros(3)))


def test_a_value_is_defined_once():
    block = build_for(build.neg, np.zeros(3))
    block.ops *= 2
    with pytest.raises(CompilerBug, match="defined twice"):
        verify(block)


def test_arithmetic_cannot_take_a_growable_array():
    with pytest.raises(CompilerBug, match="growable"):
        verify(build_for(lambda x: build.neg(build.zeros(Type(x.dtype, (GROWING,)))), np.zeros(3)))


def test_an_ill_typed_op_cannot_be_built():
    with pytest.raises(CompilerBug, match="add cannot take"):
        build_for(lambda a, b: build.emit(ops.ADD, a, b), np.zeros(3), np.zeros(4))
