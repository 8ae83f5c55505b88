"""Calls to the C maths library, with glibc's SIMD variants where the host has them.

Without those variants the calls stay scalar, which is slower and as right.
"""

from __future__ import annotations

import ctypes
import functools

from zymase.llvm import host
from zymase.llvm.writer import Reg, Writer

_PURE = "nounwind willreturn nosync nofree memory(none)"

# The vector function ABI's letter for an instruction set, the CPU feature, and the register's bits.
_INSTRUCTION_SETS = (("b", "sse2", 128), ("d", "avx2", 256), ("e", "avx512f", 512), ("n", "neon", 128))


@functools.cache
def _vector_library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libmvec.so.1")
    except OSError:
        return None


def address_of(symbol: str) -> int | None:
    """Find a SIMD variant. The scalar functions are in the process already."""
    function = getattr(_vector_library(), symbol, None) if symbol.startswith("_ZGV") else None
    return function and ctypes.cast(function, ctypes.c_void_p).value


def call(writer: Writer, name: str, *args: Reg) -> Reg:
    """Call the function that C names `name` for doubles, in the precision of `args`."""
    module, type, arity = writer.module, args[0].type, len(args)
    name, bits = (f"{name}f", 32) if type == "float" else (name, 64)
    variants = []
    for letter, feature, width in _INSTRUCTION_SETS:
        lanes = width // bits
        symbol, vector = f"_ZGV{letter}N{lanes}{'v' * arity}_{name}", f"<{lanes} x {type}>"
        if host.has_feature(feature) and address_of(symbol):
            if symbol not in module.definitions:
                # The vectoriser can only use declarations that survive until it runs.
                module.retained.append(module.declare(symbol, vector, [vector] * arity, _PURE))
            variants.append(f"_ZGV_LLVM_N{lanes}{'v' * arity}_{name}({symbol})")
    attributes = f'"vector-function-abi-variant"="{",".join(variants)}"' if variants else ""
    return writer.call(type, module.declare(name, type, [type] * arity, _PURE), *args, attributes=attributes)
