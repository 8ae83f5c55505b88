"""What a refusal or an error tells the user."""

import statistics
import traceback
import zlib

import numpy as np
import pytest

import zymase as zy
from tests.support import wave
from tests.trace.python.checks import marked_line, refused


def _inner(x, k):
    if k > 5:
        return zlib.crc32(x)  # refused
    return x[k]  # indexed


def _outer(x, k):
    return sum(_inner(x, k) for _ in (1, 2))  # called


def _frames(error):
    return [(frame.name, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)[1:]]


@pytest.mark.parametrize("transform", [zy.jit, zy.grad])
@pytest.mark.parametrize(("k", "kind", "mark"), [(9, zy.ZymaseError, "refused"), (4, IndexError, "indexed")])
def test_the_traceback_shows_the_users_frames_alone(transform, k, kind, mark, backend):
    with pytest.raises(kind) as caught:
        transform(_outer, backend=backend)(wave(3), k)
    assert isinstance(caught.value, zy.ZymaseError)
    assert _frames(caught.value) == [("_outer", marked_line(_outer, "called")), ("_inner", marked_line(_inner, mark))]
    shown = "".join(traceback.format_exception(caught.value))
    assert "zymase/" not in shown.replace(__file__, "")
    assert f"# {mark}" in str(caught.value)


def test_the_traceback_of_jvp_shows_the_users_frames_alone():
    with pytest.raises(IndexError) as caught:
        zy.jvp(_inner, (wave(3), 4), (wave(3), None), backend="interpreter")
    assert _frames(caught.value) == [("_inner", marked_line(_inner, "indexed"))]


@refused("make them an array", [1] + [1.0] * 2000)
def test_a_loop_over_a_long_list_of_unlike_items_is_refused(items):
    return sum(items)  # refused


@refused(r"cannot see what zlib\.crc32 does; call it outside")
def test_an_unknown_compiled_function_is_refused_by_name(x):
    return zlib.crc32(x)  # refused


@refused(r"statistics\.py(.|\n)*called from")
def test_a_fault_in_a_library_names_the_users_line_too(x):
    return statistics.mean(x)  # refused


@refused("depends on the data")
def test_a_new_key_cannot_depend_on_the_data(x):
    return {int(x[0] > 0): "a"}  # refused


def test_an_error_met_while_tracing_keeps_its_type():
    def misspelt(x):
        return x.summ()  # wrong

    with pytest.raises(AttributeError, match=rf"summ'\n.*line {marked_line(misspelt, 'wrong')}") as caught:
        zy.jit(misspelt)(wave(3))
    assert isinstance(caught.value, zy.ZymaseError)


def test_a_fault_in_no_line_names_the_definition():
    def items(x):  # defined
        yield x

    with pytest.raises(zy.ZymaseError, match=rf"cannot return .* iterator.*\n.*line {marked_line(items, 'defined')}"):
        zy.jit(items)(wave(3))


def test_an_error_with_slots_keeps_them():
    with pytest.raises(np.exceptions.AxisError, match="axis 3 is out of bounds"):
        zy.jit(lambda x: x.sum(3))(wave(3))


def test_code_that_these_arguments_never_reach_is_not_refused():
    assert zy.jit(_outer, backend="interpreter")(wave(3), 1) == 2 * wave(3)[1]


def test_an_argument_that_is_nested_too_deeply_is_refused():
    chain = None
    for _ in range(5000):
        chain = [chain]
    with pytest.raises(zy.ZymaseError, match="nested too deeply"):
        zy.jit(np.size)(chain)
