import copy
import inspect
import re

import numpy as np
import pytest

import zymase as zy
from tests.trace.library import catalogue
from tests.trace.library.case import all_cases
from zymase.trace import table

ENTRIES = catalogue.entries()
CASES = all_cases()

# These hand their other keywords to the user's function, or to NumPy at run time.
PASSING_KEYWORDS_ON = (np.apply_along_axis, np.fromfunction, np.piecewise, np.vectorize.__call__, np.printoptions)


def entries_of(case):
    return [entry for covered in case.covered if (entry := catalogue.entry_of(covered, ENTRIES))]


def test_everything_in_the_table_has_a_case():
    covered = {entry.key for case in CASES for entry in entries_of(case)}
    assert [f"{entry.home}.{entry.name}" for entry in ENTRIES if entry.key not in covered] == []


def test_every_public_function_in_the_table_is_listed():
    def is_public(key):
        home = getattr(getattr(key, "__objclass__", key), "__module__", None) or ""
        is_kernel = home.startswith(("scipy._lib", "scipy._external", "scipy.interpolate"))
        return home.startswith(("numpy", "scipy")) and not is_kernel and not re.match("_[^_]", key.__name__)

    unlisted = set(filter(catalogue.is_supported, table.FUNCTIONS)) - {entry.key for entry in ENTRIES}
    assert list(filter(is_public, unlisted)) == []


def test_the_manual_lists_what_is_supported():
    assert catalogue.PAGE.read_text() == catalogue.page(), "run: python -m tests.trace.library.catalogue"


# The functions of the array API standard, less its extensions and those that take no array.
STANDARD = """
    abs acos acosh add all any arange argmax argmin argsort asarray asin asinh astype atan atan2 atanh bitwise_and
    bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor broadcast_arrays broadcast_to can_cast
    ceil clip concat conj copysign cos cosh count_nonzero cumulative_prod cumulative_sum diff divide empty empty_like
    equal exp expand_dims expm1 eye finfo flip floor floor_divide from_dlpack full full_like greater greater_equal hypot
    iinfo imag isfinite isin isinf isnan less less_equal linspace log log10 log1p log2 logaddexp logical_and logical_not
    logical_or logical_xor matmul matrix_transpose max maximum mean meshgrid min minimum moveaxis multiply negative
    nextafter nonzero not_equal ones ones_like permute_dims positive pow prod real reciprocal remainder repeat reshape
    result_type roll round searchsorted sign signbit sin sinh sort sqrt square squeeze stack std subtract sum take
    take_along_axis tan tanh tensordot tile tril triu trunc unique_all unique_counts unique_inverse unique_values
    unstack var vecdot where zeros zeros_like
"""


def test_the_array_api_standard_and_every_numeric_ufunc_are_there():
    ufuncs = {name for name, x in vars(np).items() if isinstance(x, np.ufunc) and x is not np.isnat}
    assert {*STANDARD.split(), *ufuncs} - {entry.name for entry in ENTRIES if entry.home == "numpy"} == set()


def positional_names(function):
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return [p for p in inspect.signature(function).parameters.values() if p.kind in kinds]


def test_parameters_are_in_the_order_that_the_real_function_has():
    def agrees(entry):
        try:
            theirs = positional_names(entry.key)
        except ValueError:
            return True  # Older versions give no signature for some compiled functions.
        pairs = zip(positional_names(entry.table[entry.key]), theirs, strict=False)
        return all(
            b.name in (a.name, "self") or b.kind is b.POSITIONAL_ONLY or a.kind is a.POSITIONAL_ONLY for a, b in pairs
        )

    assert [entry.name for entry in ENTRIES if callable(entry.key) and not agrees(entry)] == []


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case_calls_what_it_covers_and_that_refuses_an_unknown_keyword(case, monkeypatch):
    called, lenient = set(), set()

    def spy_on(entry, implementation):
        def spy(*args, **kwargs):
            if entry.takes_keywords and entry.key not in (*called, *PASSING_KEYWORDS_ON):
                try:
                    table.run(entry.name, implementation, args, kwargs | {"no_such_keyword": 1})
                    lenient.add(entry.name)
                except (zy.ZymaseError, TypeError, ValueError) as error:
                    lenient.update([] if "keyword" in str(error) else [entry.name])
            called.add(entry.key)
            return implementation(*args, **kwargs)

        monkeypatch.setitem(entry.table, entry.key, spy)

    for entry in entries_of(case):
        spy_on(entry, entry.table[entry.key])
    zy.jit(case.call, backend="interpreter")(*copy.deepcopy(case.args))
    assert [entry.name for entry in entries_of(case) if entry.key not in called] == []
    assert lenient == set()
