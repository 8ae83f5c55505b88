"""`scipy.linalg`.

`overwrite_a` and its kin allow SciPy to spoil an argument. Compiled code leaves the argument as it was.
"""

from zymase.trace.library.scipy.linalg import decompositions, equations, matrix_functions, solves, special_matrices  # noqa: F401
