"""Lists what the tracer's table supports, by public name. Run it as a module to write the manual's tables."""

import importlib
import inspect
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import scipy.special
import scipy.stats

import zymase  # noqa: F401
from zymase.trace import table
from zymase.trace.library.scipy.special.formulas import FORMULAS
from zymase.trace.library.scipy.special.partials import PARTIALS

PAGE = Path(__file__).parents[3] / "docs" / "functions.md"

MODULES = (
    *("numpy", "numpy.lib.stride_tricks", "numpy.linalg", "numpy.fft", "numpy.random", "numpy.testing"),
    *(f"numpy.polynomial.{x}" for x in ("polynomial", "chebyshev", "legendre", "hermite", "hermite_e", "laguerre")),
    *(
        f"scipy.{x}"
        for x in ("fft", "integrate", "linalg", "ndimage", "signal", "sparse", "sparse.linalg", "special", "stats")
    ),
    "scipy.spatial.distance",
)
CLASSES = {
    "numpy.ufunc": [np.ufunc],
    "numpy.vectorize": [np.vectorize],
    "numpy.random.Generator": [np.random.Generator],
    "numpy.random.RandomState": [np.random.RandomState],
    "scipy.stats.rv_continuous": [scipy.stats.rv_continuous],
    "scipy.stats.rv_discrete": [scipy.stats.rv_discrete],
    "scipy.sparse.{csr,csc,coo,dia}_{array,matrix}": [
        getattr(scipy.sparse, f"{name}_{kind}") for name in ("csr", "csc", "coo", "dia") for kind in ("array", "matrix")
    ],
}
INDEXED = ("c_", "index_exp", "mgrid", "ogrid", "r_", "s_")

FIRST_GENERATED = "\n## `numpy`\n"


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


def _lacks_a_derivative(key):
    """Which other ufuncs SciPy has depends on its version, so the page speaks of them all at once."""
    is_scipys = isinstance(key, np.ufunc) and getattr(np, key.__name__, None) is not key
    return is_scipys and key.__name__ not in PARTIALS and all(getattr(scipy.special, x) is not key for x in FORMULAS)


def is_supported(key):
    return callable(key) and key in table.FUNCTIONS and key not in table.REFUSED and not _lacks_a_derivative(key)


def _members(home, owner, names):
    members = ((name, getattr(owner, name, None)) for name in names if name.endswith("__") or name[0] != "_")
    return [
        Entry(home, name, table.FUNCTIONS, member)
        for name, member in members
        if is_supported(member) and member is not getattr(object, name, None) and name not in ("__class__", "partial")
    ]


def entries():
    table.load_all()
    found = [Entry("numpy", f"{x}[...]", table.FUNCTIONS, (type(getattr(np, x)), "__getitem__")) for x in INDEXED]
    for home in MODULES:
        module = importlib.import_module(home)
        found += _members(home, module, module.__all__ if home.startswith("scipy") else list(vars(module)))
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
    prose = PAGE.read_text().partition(FIRST_GENERATED)[0]
    return prose + "".join(itertools.starmap(_section, itertools.groupby(ordered, lambda entry: entry.home)))


if __name__ == "__main__":
    PAGE.write_text(page())
