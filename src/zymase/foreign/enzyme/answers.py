"""Replaces each request for a derivative by a call of that derivative."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence

from zymase.foreign import runtime
from zymase.foreign.analysis.places import Place
from zymase.foreign.analysis.pointers import Memory
from zymase.foreign.code import types
from zymase.foreign.code.builder import Builder, remove
from zymase.foreign.code.module import Argument, Constant, Function, Module, Value, zero
from zymase.foreign.code.parser import parse
from zymase.foreign.code.types import POINTER, VOID, Type
from zymase.foreign.derive.advice import Advice
from zymase.foreign.derive.modes import differentiate
from zymase.foreign.enzyme.objects import Objects, Prototypes
from zymase.foreign.enzyme.requests import Request, requests
from zymase.foreign.finish import tag_regions
from zymase.foreign.prepare import calls, texts
from zymase.foreign.prepare.pipeline import lowered, prepared
from zymase.llvm import passes


def answered(text: str, prototypes: Prototypes, kept: Collection[str], advice: Advice, *, is_last: bool = False) -> str:
    """Answer the requests in a module, the innermost first. If this `is_last`, no analysis will see the result."""
    numbers = itertools.count()
    while found := list(requests(module := parse(text))):
        askers = {function.name for function, _ in found}
        reached = {request: calls.reached_from(module, [request.function.name]) for _, request in found}
        ready = [(asker, request) for asker, request in found if askers.isdisjoint(reached[request])]
        if not ready:
            found[0][1].refuse("this function asks for its own derivative")
        shared, parts = calls.shared_names(module), []
        for asker, request in ready:
            is_outermost = not any(asker.name in names for names in reached.values())
            derivative = _Derivative(text, shared, request, f"zy.derivative.{next(numbers)}", prototypes, advice)
            parts.append(derivative.text(is_final=is_last and is_outermost))
            _call(Builder.before(module, request.call), asker, request, derivative)
        parts = [passes.linked([module.text()], {*kept, *shared, *advice.names}), *parts, runtime.text("sweeps")]
        text = texts.simplified(parts, kept, advice.names)
    return text


class _Derivative:
    """A function of the pointers that are passed, of a buffer for each number and for the result, and of shadows."""

    def __init__(
        self, text: str, shared: Sequence[str], request: Request, name: str, prototypes: Prototypes, advice: Advice
    ) -> None:
        self.name, module = name, lowered(text)
        bodies = calls.import_from_elsewhere(module, shared)
        _add_entry(module, name, request.function, bodies.get(request.function.name, request.function.name))
        self.module = lowered(prepared(module, name, advice.names, bodies))
        self.entry = self.module.functions[name]

        given = {x: Memory(x) for x in self.entry.arguments}
        seeds, untyped, fixed = [], [], []
        pointees = prototypes.pointees(request.function.name, request.function.arguments)
        for x, passed, pointee in zip(self.entry.arguments, request.passed, pointees, strict=False):
            if passed.parameter.type == POINTER:
                objects = Objects(prototypes.metadata, x, pointee)
                given[x], floats = objects.first, objects.floats
                untyped += [*objects.all.values()] * (passed.activity != "const")
                fixed += [m for m in objects.all.values() if m.pointers and passed.activity == "const"]
            else:
                floats = [(given[x], Place(at), y) for at, y in passed.parameter.type.leaves() if y.kind == "float"]
            seeds += floats * (passed.activity != "const")
        given[self.entry.arguments[-1]].is_of_floats = request.function.returns.kind == "float"
        for memory, _, _ in seeds:
            memory.is_of_floats = True
        jvp = differentiate(self.module, self.entry, given, seeds, advice, reverse=request.is_reverse, untyped=untyped)
        if any(not jvp.activity.shadowed.isdisjoint(memory.held()) for memory in fixed):
            request.refuse("a derivative reaches memory that an enzyme_const argument leads to; give that a shadow")
        self.shadowed = jvp.shadowed

    def text(self, *, is_final: bool) -> str:
        calls.keep_only(self.module, [self.name])
        if is_final:
            # The regions hold within one call, so two calls must not be inlined side by side.
            tag_regions(self.module)
            self.entry.suffix += " noinline"
        return passes.linked([self.module.text()], [self.name])


def _add_entry(module: Module, name: str, function: Function, body: str) -> None:
    entry = module.add(Function(name, VOID, [Argument(POINTER) for _ in range(len(function.arguments) + 1)]))
    builder, pairs = Builder(module, entry.new_block()), zip(function.arguments, entry.arguments, strict=False)
    arguments = [buffer if x.type == POINTER else builder.load(x.type, buffer) for x, buffer in pairs]
    result = builder.call(function.returns, body, *arguments)
    if function.returns != VOID:
        builder.store(result, entry.arguments[-1])
    builder.ret()


def _as(builder: Builder, value: Value, type: Type) -> Value:
    """Undo what C does to the arguments of a variadic function."""
    kinds = value.type.kind, type.kind
    if kinds == ("integer", "integer"):
        return builder.resize(value, type, signed=True)
    if kinds == ("float", "float"):
        return builder.convert(value, type)
    opcodes = {("integer", "float"): "sitofp", ("float", "integer"): "fptosi"}
    return builder.cast(opcodes.get(kinds, "bitcast"), value, type)


def _call(builder: Builder, asker: Function, request: Request, derivative: _Derivative) -> None:
    start, returns = Builder.at_start(builder.module, asker.blocks[0]), request.function.returns
    scratch: list[Value] = []

    def held(value: Value | None, type: Type) -> Value:
        if type == POINTER and value and not (isinstance(value, Constant) and value.text == "null"):
            return value
        if type == POINTER:
            scratch.append(builder.call(POINTER, runtime.RESERVE_ZEROS))
            return scratch[-1]
        buffer = start.alloca(type)
        builder.store(_as(builder, value, type) if value else zero(type), buffer)
        return buffer

    has_seed = request.is_reverse and "const_return" not in request.options and returns != VOID
    if has_seed and returns.members:
        request.refuse(f"{request.function.name} returns a struct; let it write through a pointer instead")
    seed = builder.real(1, returns) if has_seed and returns.kind == "float" else None
    result_type = types.I8 if returns == VOID else types.struct([returns]) if returns == POINTER else returns
    is_optional = [x.activity == "dupnoneed" or not x.value for x in request.passed]
    buffers = [
        x.value if x.parameter.type == POINTER and x.value and not optional else held(x.value, x.parameter.type)
        for x, optional in zip(request.passed, is_optional, strict=True)
    ]
    buffers.append(held(None, result_type))
    slots = [*((x.shadow, x.parameter.type) for x in request.passed), (seed, result_type)]
    shadows = {k: held(*slots[k]) for k in derivative.shadowed}
    builder.call(VOID, derivative.name, *buffers, *shadows.values())
    for region in scratch:
        builder.call(VOID, runtime.RELEASE, region, region)

    wanted = [k for k, x in enumerate(request.passed) if x.activity == "out"]
    wanted += [len(request.passed)] * (
        not request.is_reverse and returns != VOID and "const_return" not in request.options
    )
    results = [builder.load(result_type, buffers[-1])] * ("primal_return" in request.options and returns != VOID)
    values = [*results, *(builder.load(slots[k][1], shadows[k]) if k in shadows else zero(slots[k][1]) for k in wanted)]
    asker.replace({request.call: _packed(builder, start, request, values)})
    remove(request.call)


def _packed(builder: Builder, start: Builder, request: Request, values: Sequence[Value]) -> Value:
    """Return some values as the struct that the request was declared to give."""
    type, record = request.call.type, types.struct([value.type for value in values])
    if not values or (type == VOID and not request.result):
        return zero(type)
    if type.kind == "float" and len(values) == 1 and values[0].type.kind == "float":
        return _as(builder, values[0], type)
    if type != VOID and types.round_up(type.size, 8) != types.round_up(record.size, 8):
        request.refuse(f"this gives {len(values)} results, so declare it to return a struct of them")
    buffer = request.result or start.alloca(types.array(record.size + 8, types.I8))
    for offset, value in zip(record.offsets, values, strict=True):
        builder.store(value, builder.offset(buffer, offset))
    return zero(type) if request.result else builder.load(type, buffer)
