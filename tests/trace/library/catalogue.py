"""Lists what the tracer's table supports, by public name. Run it as a module to write the manual's page."""

import importlib
import inspect
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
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

INTRODUCTION = """\
# Supported functions

These NumPy and SciPy functions, methods and attributes accept traced values. Each is compared with the real one by a
case in `tests/trace/library/cases/`. A parameter that is not listed is refused, as is any other function of a traced
value. NumPy's other pure functions still work on values that are known when the function is compiled. Arrays also
have `shape`, `ndim`, `dtype`, every operator and every kind of index. Each method of `RandomState` is also a function
of `numpy.random`.

This page is generated. To bring it up to date, run `python -m tests.trace.library.catalogue`.

## More of NumPy and SciPy

Their Python code is interpreted like your own, so much that is not listed works too. The tests check these:

| Package | Functions |
|---|---|
| `numpy` | `histogram2d`, `polydiv`, `setxor1d`, `apply_over_axes`, `polynomial.Polynomial`, `chebval2d` |
| `integrate` | `trapezoid`, `cumulative_trapezoid`, `simpson`, `fixed_quad` |
| `interpolate` | `CubicSpline`, `PchipInterpolator`, `RegularGridInterpolator`, linear `interp1d`; a given `BSpline` |
| `ndimage` | `gaussian_filter`, `uniform_filter`, `laplace`, `sobel`, `rotate` |
| `signal` | `convolve`, `correlate`, `fftconvolve`, `filtfilt`, `hilbert`, `savgol_filter` |
| `special` | `spherical_jn`, `lambertw`, `zeta`, `multigammaln`; any other ufunc, but with no derivative |
| `stats` | `multivariate_normal`, `dirichlet`, and frozen distributions such as `norm(0, 1)` |

Some limits:

- SciPy itself computes these at run time, on the host: most of `scipy.special`; banded, sparse and Sylvester solves;
  `sqrtm`; and the vectors of `scipy.linalg.eigh`. They are no faster than in SciPy, and cannot be exported.
- A derivative with no closed form is refused, such as that for the order of a Bessel function or the shape in
  `gammainc`.
- `solve_ivp` has the methods `RK45`, `RK23` and `DOP853`. Its derivative follows the choice of steps too.
- A sparse matrix that is built from traced values keeps the zeros that SciPy would drop, so its `nnz` can be greater.
- An argument is left as it was, even where `overwrite_a` or its kin would let SciPy spoil it.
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


def _lacks_a_derivative(key):
    """Which other ufuncs SciPy has depends on its version, so the page speaks of them all at once."""
    is_scipys = isinstance(key, np.ufunc) and getattr(np, key.__name__, None) is not key
    return is_scipys and key.__name__ not in FORMULAS | PARTIALS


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
