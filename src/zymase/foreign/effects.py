"""What a routine does to its buffers, and to the world outside them."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from zymase.foreign.analysis import externals
from zymase.foreign.analysis.pointers import Memory, Pointers
from zymase.foreign.code.debug import refusal
from zymase.foreign.code.module import Module
from zymase.foreign.entries import ENTRY, Binding
from zymase.foreign.routines import float_type, given_objects
from zymase.foreign.signatures import Signature


class Effects:
    def __init__(self, module: Module, signature: Signature, binding: Binding) -> None:
        self._module, self._pointers = module, Pointers(module, given_objects(module))
        self._buffers = [self._pointers.objects[x] for x in module.functions[ENTRY].arguments]
        pairs = zip(signature.parameters, binding.places, strict=True)
        self._passed = [(x, self._buffers[k], binding.dtypes[k]) for x, k in pairs if k is not None]
        known = (x for x in module.instructions() if not self._pointers.is_unknown(x))
        self._changed = {memory for x in known for memory in self._pointers.written_by(x)}

    def _numbers(self, objects: Collection[Memory]) -> list[int]:
        return [k for k, memory in enumerate(self._buffers) if memory in objects]

    def check_dtypes(self) -> None:
        """Where no prototype says what a pointer points at, the floats that the code reads through it do."""
        untyped = {
            memory: (x.name, dtype) for x, memory, dtype in self._passed if x.dtype is None and dtype.itemsize > 1
        }
        for x in self._module.instructions() if untyped else ():
            targets = list(self._pointers.of(x.address)) if x.opcode in ("load", "store") else []
            if len(targets) == 1 and targets[0] in untyped:
                name, dtype = untyped[targets[0]]
                for type in (x if x.opcode == "load" else x.operands[0]).type.scalars():
                    if type.kind == "float" and type != float_type(dtype):
                        raise refusal(self._module, x, f"{name} is an array of {dtype}, but is used as one of {type}")

    def written(self) -> list[int]:
        """Number the buffers that may change. Code with no body is trusted to respect `const`."""
        constant = {memory for _, memory, _ in self._passed} - {
            memory for x, memory, _ in self._passed if not x.is_const
        }
        return self._numbers(self._changed | (self._pointers.escaped.keys() - constant))

    def kept(self) -> list[int]:
        """Number the buffers whose addresses may be left in global variables."""
        variables = (memory for memory in self._pointers.objects.values() if memory.is_variable)
        return self._numbers(set(self._pointers.reached_from(variables)))

    def writes_through_integers(self) -> bool:
        """Tell whether it changes memory whose address it is given as a number."""
        return self._pointers.has_lost_pointers and self._pointers.outside in self._changed

    def calls_outside(self) -> bool:
        return any(map(self._pointers.is_external, self._module.instructions()))

    def is_seen_outside(self) -> bool:
        """Tell whether it prints, calls code with no body, or takes or gives an address as a number."""
        if self._pointers.has_lost_pointers or any(x.pointers for x in self._changed.intersection(self._buffers)):
            return True
        return self.calls_outside() or any(x.callee in externals.PRINTERS for x in self._module.instructions())

    def informants(self, trusted: Collection[str]) -> Iterator[str]:
        """Name the functions with no body that tell the code something, and may tell it something else next time."""
        used = {operand for x in self._module.instructions() for operand in x.operands}
        for x in filter(self._pointers.is_external, self._module.instructions()):
            shown = (memory for argument in x.arguments for memory in self._pointers.of(argument))
            tells = x in used or any(memory.origin and not memory.is_read_only for memory in shown)
            if tells and x.callee and x.callee not in (*trusted, *externals.CLOCKS):
                yield x.callee
