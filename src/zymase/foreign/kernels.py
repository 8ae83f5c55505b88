"""Kernels in the conventions of `enzyme_ad.jax`, which take their outputs and then their inputs."""

from __future__ import annotations

import re
from typing import NamedTuple

from zymase.errors import ZymaseError
from zymase.foreign.code.module import spelled
from zymase.foreign.derive.advice import Advice
from zymase.foreign.entries import Binding
from zymase.foreign.opaques import Call
from zymase.foreign.units import Unit
from zymase.ir.core import Type

_ENTRY = "zymase_kernel"
_C_TYPES = {"float16": "_Float16", "float32": "float", "float64": "double", "bool": "bool"}
_C_TYPES |= {f"{sign}int{bits}": f"std::{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_C_TYPES |= {"complex64": "std::complex<float>", "complex128": "std::complex<double>"}

# The original needs to be told where GCC's headers are. Here they would clash with clang's own.
_GCC_HEADERS = re.compile(r"-I/usr/include/([\w-]+/)?c\+\+/\d+/?")


class Kernel(NamedTuple):
    source: str
    lang: str
    name: str
    flags: tuple[str, ...]
    outputs: tuple[Type, ...]
    inputs: tuple[Type, ...]

    def compiled(self) -> Call:
        types = (*self.outputs, *self.inputs)
        flags = [flag for flag in self.flags if not _GCC_HEADERS.fullmatch(flag)]
        if self.lang == "llvm":
            source = self._in_llvm(len(types))
        else:
            source = self._in_cpp()
            flags += ["-include", "enzyme/tensor", *["-include", "complex"] * any(x.dtype.kind == "c" for x in types)]
        unit = Unit(source, self.lang, flags, Advice({}, ()), keeps_state=False)
        return unit.call(_ENTRY, Binding(tuple(range(len(types))), tuple(x.dtype for x in types)))

    def _in_cpp(self) -> str:
        tensors = [*map(_tensor, self.outputs), *(f"const {_tensor(type)}" for type in self.inputs)]
        parameters = ", ".join(f"{'const ' * x.startswith('const')}void* p{k}" for k, x in enumerate(tensors))
        arguments = ", ".join(f"*({tensor}*)p{k}" for k, tensor in enumerate(tensors))
        return f'{self.source}\nextern "C" void {_ENTRY}({parameters}) {{ {self.name}({arguments}); }}\n'

    def _in_llvm(self, count: int) -> str:
        if not re.search(rf"^\s*define [^@]*{re.escape(spelled(self.name))}\(", self.source, re.MULTILINE):
            raise ZymaseError(f"the source defines no function {spelled(self.name)}")
        lines = [f"define void @{_ENTRY}({', '.join(f'ptr %p{k}' for k in range(count))}) {{"]
        lines.append(f"%table = alloca ptr, i64 {count}")
        for k in range(count):
            lines += [f"%slot{k} = getelementptr ptr, ptr %table, i64 {k}", f"store ptr %p{k}, ptr %slot{k}"]
        lines.append(f"call void {spelled(self.name)}(ptr null, ptr null, ptr null, ptr %table, ptr null, ptr null)")
        return "\n".join([self.source, *lines, "ret void", "}"])


def _tensor(type: Type) -> str:
    if type.dtype.name not in _C_TYPES:
        raise ZymaseError(f"C++ has no type for {type.dtype}; convert the array first")
    return f"enzyme::tensor<{', '.join([_C_TYPES[type.dtype.name], *map(str, type.shape)])}>"
