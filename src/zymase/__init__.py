"""Zymase compiles and differentiates NumPy code as its author wrote it."""

from zymase.api.transforms import grad, jit, jvp, value_and_grad, vjp
from zymase.errors import ZymaseError

__all__ = ["ZymaseError", "grad", "jit", "jvp", "value_and_grad", "vjp"]
