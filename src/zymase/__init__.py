"""Zymase compiles and differentiates NumPy code as its author wrote it."""

from zymase.api.ahead import compile
from zymase.api.derivatives.activities import (
    Active,
    BatchDuplicated,
    Const,
    Duplicated,
    Forward,
    ForwardWithPrimal,
    Reverse,
    ReverseWithPrimal,
    make_zero,
)
from zymase.api.derivatives.checking import check_grad
from zymase.api.derivatives.custom_rules import custom_jvp, custom_vjp, stop_gradient
from zymase.api.device_array import DeviceArray
from zymase.api.devices import to_device
from zymase.api.exporting import code_hlo
from zymase.api.foreign import foreign_library
from zymase.api.hlo import hlo_call
from zymase.api.modules import optimize_module
from zymase.api.transforms import autodiff, grad, hessian, jacfwd, jacrev, jit, jvp, value_and_grad, vjp, vmap
from zymase.errors import ZymaseError

__version__ = "0.1.0"

__all__ = [
    "Active",
    "BatchDuplicated",
    "Const",
    "DeviceArray",
    "Duplicated",
    "Forward",
    "ForwardWithPrimal",
    "Reverse",
    "ReverseWithPrimal",
    "ZymaseError",
    "autodiff",
    "check_grad",
    "code_hlo",
    "compile",
    "custom_jvp",
    "custom_vjp",
    "foreign_library",
    "grad",
    "hessian",
    "hlo_call",
    "jacfwd",
    "jacrev",
    "jit",
    "jvp",
    "make_zero",
    "optimize_module",
    "stop_gradient",
    "to_device",
    "value_and_grad",
    "vjp",
    "vmap",
]
