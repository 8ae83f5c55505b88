"""`scipy.sparse`, in the formats CSR, CSC, COO and DIA.

A sparse matrix is a plain object, so its index and data arrays are traced like any other fields. Here are
the functions and methods that would otherwise lead into SciPy's compiled code.
"""

from zymase.trace.library.scipy.sparse import building, products  # noqa: F401
