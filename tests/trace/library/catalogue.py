"""Lists what the tracer's table supports, by public name. Run it as a module to write the manual's page."""

import importlib
import inspect
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

import zymase  # noqa: F401
from zymase.trace import table

PAGE = Path(__file__).parents[3] / "docs" / "functions.md"

MODULES = (
    *("numpy", "numpy.lib.stride_tricks", "numpy.linalg", "numpy.fft", "numpy.random"),
    *(f"numpy.polynomial.{x}" for x in ("polynomial", "chebyshev", "legendre", "hermite", "hermite_e", "laguerre")),
    *("scipy.special", "scipy.linalg", "scipy.fft"),
)
CLASSES = {
    "numpy.ufunc": [np.ufunc],
    "numpy.vectorize": [np.vectorize],
    "numpy.random.Generator": [np.random.Generator],
    "numpy.random.RandomState": [np.random.RandomState],
    "scipy.sparse.{csr,csc,coo,dia}_{array,matrix}": [
        getattr(scipy.sparse, f"{name}_{kind}") for name in ("csr", "csc", "coo", "dia") for kind in ("array", "matrix")
    ],
}
INDEXED = ("c_", "index_exp", "mgrid", "ogrid", "r_", "s_")

INTRODUCTION = """\
# Supported functions

These NumPy and SciPy functions, methods and attributes accept traced values. Each is compared with the real one by a
case in `tests/trace/library/cases/`. A parameter that is not listed is refused, as is any other function of a traced
value. NumPy's other pure functions still work on values that are known when the function is compiled. Arrays also
have `shape`, `ndim`, `dtype`, every operator and every kind of index. Each method of `RandomState` is also a function
of `numpy.random`.

This page is generated. To bring it up to date, run `python -m tests.trace.library.catalogue`.
"""


class Entry(NamedTuple):
    """One public name, with its place in the tracer's table."""

    home: str
    name: str
    table: dict
    key: Any

    @property
    def takes_keywords(self):
        return self.table is not table.PROPERTIES and not isinstance(self.key, tuple)

    def parameters(self):
        implementation = self.table[self.key]
        bound = getattr(implementation, "keywords", ())
        marks = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
        parameters = [p for name, p in inspect.signature(implementation).parameters.items() if name not in bound]
        return [marks.get(p.kind, "") + p.name for p in parameters[self.home not in MODULES :]]


def is_supported(key):
    return callable(key) and key in table.FUNCTIONS and key not in table.REFUSED


def _members(home, owner, names):
    members = ((name, getattr(owner, name, None)) for name in names if name.endswith("__") or name[0] != "_")
    return [
        Entry(home, name, table.FUNCTIONS, member)
        for name, member in members
        if is_supported(member) and member is not getattr(object, name, None) and name != "__class__"
    ]


def entries():
    table.load_all()
    found = [Entry("numpy", f"{x}[...]", table.FUNCTIONS, (type(getattr(np, x)), "__getitem__")) for x in INDEXED]
    for home in MODULES:
        module = importlib.import_module(home)
        found += _members(home, module, list(vars(module)))
    for home, classes in CLASSES.items():
        found += [entry for cls in classes for entry in _members(home, cls, dir(cls))]
    for members in (table.METHODS, table.PROPERTIES):
        found += [Entry("numpy.ndarray", name, members, name) for name in members if hasattr(np.ndarray, name)]
    return found


def entry_of(covered, known):
    """Find what a case covers: an object, or a name such as "ndarray.sum", "ufunc.at" or "mgrid[...]"."""
    for entry in known:
        if f"{entry.home}.{entry.name}".endswith(f".{covered}") if isinstance(covered, str) else entry.key == covered:
            return entry
    return None


def _section(home, members):
    def described(entry):
        return ", ".join(f"`{name}`" for name in entry.parameters()) if entry.takes_keywords else ""

    rows = {}
    for entry in sorted(members, key=lambda entry: entry.name.lower()):
        rows.setdefault(described(entry), {})[f"`{entry.name}`"] = None
    lines = (f"| {', '.join(names)} | {parameters} |\n" for parameters, names in rows.items())
    return f"\n## `{home}`\n\n| Names | Parameters |\n|---|---|\n{''.join(lines)}"


def page():
    ordered = sorted(entries(), key=lambda entry: entry.home)
    return INTRODUCTION + "".join(itertools.starmap(_section, itertools.groupby(ordered, lambda entry: entry.home)))


if __name__ == "__main__":
    PAGE.write_text(page())
