"""Rewrites the instructions that the analyses have no rule for, in terms of those that they have."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

from zymase.foreign import runtime
from zymase.foreign.analysis.externals import USABLE_SIZE
from zymase.foreign.code import types
from zymase.foreign.code.builder import PURE, Builder, remove
from zymase.foreign.code.debug import position_of
from zymase.foreign.code.module import Function, Instruction, Module, Value, integer_constant, integer_of, zero
from zymase.foreign.code.parser import ARITHMETIC, CASTS
from zymase.foreign.code.types import I8, I32, I64, POINTER, VOID, suffix_of

_MOST_ON_STACK = 1 << 16

_HINTS = re.compile(r"llvm\.(lifetime|assume|experimental\.noalias|prefetch|invariant|donothing|fake\.use)\b")
_IDENTITIES = re.compile(r"llvm\.(expect|threadlocal\.address|launder|strip\.invariant|arithmetic\.fence)\b")
_LOCKING = re.compile(r"pthread_mutex_(un)?lock|_ZNSt3__1\d+(recursive_)?mutex(4lock|6unlock|D[12])Ev")
_BY_ELEMENT = (ARITHMETIC | CASTS | {"fneg", "icmp", "fcmp", "select", "getelementptr", "call"}) - {"bitcast"}
_VECTOR_TYPE = re.compile(r"<\d+ x ([^<>]+)>")
_REDUCTIONS = {"fadd": "fadd", "fmul": "fmul", "fmax": "maxnum", "fmin": "minnum"}

Rule = Callable[[Builder, Instruction], Value | None]
_RULES: list[Rule] = []


def _rule(rule: Rule) -> Rule:
    """A rule emits what replaces an instruction and returns that, or returns None to leave it."""
    _RULES.append(rule)
    return rule


def lower(module: Module, function: Function) -> None:
    _copy_arguments_by_value(module, function)
    _move_large_arrays(module, function)
    new: dict[Value, Value] = {}
    for instruction in function.instructions():
        builder = Builder.before(module, instruction)
        if found := next(filter(None, (rule(builder, instruction) for rule in _RULES)), None):
            new[instruction] = found
            remove(instruction)
    function.replace(new)


@_rule
def _hint(builder: Builder, x: Instruction) -> Value | None:
    return x.operands[0] if _HINTS.match(x.callee) else x.arguments[0] if _IDENTITIES.match(x.callee) else None


@_rule
def _comment_in_assembly(builder: Builder, x: Instruction) -> Value | None:
    is_idle = x.opcode == "call" and re.match(r'asm [\w ]*"(#[^"\\]*)?"', getattr(x.operands[0], "text", ""))
    return x.operands[0] if is_idle and x.type == VOID and not x.arguments else None


@_rule
def _new_or_delete(builder: Builder, x: Instruction) -> Value | None:
    if not re.match(r"_Z(n[wa]m|d[la]Pv)", x.callee) or builder.module.functions[x.callee].blocks:
        return None
    if x.type == VOID:
        return builder.call(VOID, "free", x.arguments[0])
    is_aligned = "align_val_t" in x.callee
    new = builder.call(POINTER, "aligned_alloc" if is_aligned else "malloc", *x.arguments[is_aligned::-1])
    if "nothrow" not in x.callee:
        failed = builder.binary("icmp eq", new, zero(POINTER))
        runtime.fail_if(builder, failed, "memory ran out (std::bad_alloc)", position_of(builder.module, x))
    return new


@_rule
def _posix_memalign(builder: Builder, x: Instruction) -> Value | None:
    if x.callee != "posix_memalign":
        return None
    new = builder.call(POINTER, "aligned_alloc", *x.arguments[1:])
    builder.store(new, x.arguments[0])
    return builder.select(builder.binary("icmp eq", new, zero(POINTER)), integer_constant(12, I32), zero(I32))


@_rule
def _static_variable(builder: Builder, x: Instruction) -> Value | None:
    """Code with variables runs under a lock, and is unloaded without running its destructors."""
    if x.callee == "__cxa_guard_acquire":
        return builder.resize(builder.binary("icmp eq", builder.load(I8, x.arguments[0]), 0), I32)
    if x.callee == "__cxa_guard_release":
        return builder.store(integer_constant(1, I8), x.arguments[0])
    return zero(I32) if x.callee in ("__cxa_atexit", "__cxa_thread_atexit", "atexit") else None


@_rule
def _lock(builder: Builder, x: Instruction) -> Value | None:
    """A mutex that other threads can see is a variable, so the code already runs alone."""
    return zero(x.type) if _LOCKING.fullmatch(x.callee) else None


@_rule
def _two_results(builder: Builder, x: Instruction) -> Value | None:
    def call(name: str) -> Value:
        return builder.call(x.arguments[0].type, f"llvm.{name}.{x.callee.split('.')[2]}", *x.arguments, attributes=PURE)

    if x.callee.startswith("llvm.sincos."):
        return builder.assemble(x.type, [call("sin"), call("cos")])
    if x.callee.startswith("llvm.modf."):
        return builder.assemble(x.type, [builder.binary("fsub", x.arguments[0], whole := call("trunc")), whole])
    return None


@_rule
def _realloc(builder: Builder, x: Instruction) -> Value | None:
    if x.callee != "realloc":
        return None
    old, size = x.arguments
    new, usable = builder.call(POINTER, "malloc", size), builder.call(I64, USABLE_SIZE, old)
    refused = builder.select(builder.binary("icmp eq", new, zero(POINTER)), size, zero(I64))
    runtime.fail_if(builder, builder.binary("icmp ne", refused, 0), "memory ran out", position_of(builder.module, x))
    builder.copy_bytes(new, old, builder.select(builder.binary("icmp ult", size, usable), size, usable))
    builder.call(VOID, "free", old)
    return new


@_rule
def _mask_of_address(builder: Builder, x: Instruction) -> Value | None:
    if not x.callee.startswith("llvm.ptrmask"):
        return None
    address = builder.cast("ptrtoint", x.arguments[0], I64)
    masked = builder.binary("and", address, x.arguments[1])
    return builder.offset(x.arguments[0], builder.binary("sub", masked, address))


@_rule
def _larger_or_smaller(builder: Builder, x: Instruction) -> Value | None:
    """As a select, an integer maximum can carry the bits of a float."""
    if found := re.fullmatch(r"llvm\.([su])(max|min)\.i(32|64)", x.callee):
        test = builder.binary(f"icmp {found[1]}{'gt' if found[2] == 'max' else 'lt'}", *x.arguments)
        return builder.select(test, *x.arguments)
    if found := re.fullmatch(r"llvm\.x86\.(?:sse2?|avx)\.(max|min)\.p[sd](\.256)?", x.callee):
        pairs = [[builder.extract(v, k) for v in x.arguments] for k in range(x.type.count)]
        opcode = "fcmp ogt" if found[1] == "max" else "fcmp olt"
        return builder.assemble(x.type, [builder.select(builder.binary(opcode, a, b), a, b) for a, b in pairs])
    return None


def _operands_of(value: Value, opcode: str) -> list[list[Value]]:
    """Return the operands of a commutative instruction, in both orders."""
    return [value.operands, value.operands[::-1]] if isinstance(value, Instruction) and value.opcode == opcode else []


@_rule
def _merge_by_mask(builder: Builder, x: Instruction) -> Value | None:
    """The middle of `a ^ ((a ^ b) & mask)` mixes two floats, and so has no derivative of its own."""
    for a, masked in _operands_of(x, "xor") if x.type.kind == "integer" else ():
        for mixed, mask in _operands_of(masked, "and"):
            for b in (b for first, b in _operands_of(mixed, "xor") if first is a):
                kept = builder.binary("and", a, builder.binary("xor", mask, -1))
                return builder.binary("or", kept, builder.binary("and", b, mask))
    return None


@_rule
def _part_of_mixed_bits(builder: Builder, x: Instruction) -> Value | None:
    """`(a ^ b) & sign` mixes two floats as well. Taking each one's part first leaves only their signs to mix."""

    def part(value: Value) -> Value:
        if isinstance(value, Instruction) and value.opcode == "xor":
            return builder.binary("xor", *map(part, value.operands))
        return builder.binary(x.opcode, value, x.operands[1])

    takes_part = x.opcode in ("and", "lshr", "ashr") and integer_of(x.operands[1]) is not None
    return part(x.operands[0]) if takes_part and _is_short_xor(x.operands[0]) else None


def _is_short_xor(value: Value, depth: int = 3) -> bool:
    """The limit keeps the long chains of a hash function as they are."""
    if not isinstance(value, Instruction) or value.opcode != "xor" or not depth:
        return False
    chained = (v for v in value.operands if isinstance(v, Instruction) and v.opcode == "xor")
    return all(_is_short_xor(v, depth - 1) for v in chained)


# Vectors are left only as containers.


@_rule
def _by_element(builder: Builder, x: Instruction) -> Value | None:
    if x.opcode not in _BY_ELEMENT or x.type.kind != "vector":
        return None
    if x.opcode == "call" and not re.fullmatch(r"llvm\.(?!masked|vector|x86|aarch64)[\w.]+\.v\d+\w+", x.callee):
        return None

    def element(index: int) -> Value:
        operands = [builder.extract(v, index) if v.type.kind == "vector" else v for v in x.operands]
        if x.opcode == "call":
            name = re.sub(r"\.v\d+(?=[fi])", ".", x.callee)
            return builder.call(x.type.members[0], name, *operands[1:], attributes="")
        scalar = x.with_operands(operands)
        scalar.type, scalar.template = x.type.members[0], _VECTOR_TYPE.sub(r"\1", x.template)
        return builder.insert(scalar)

    return builder.assemble(x.type, [element(index) for index in range(x.type.count)])


@_rule
def _reduction(builder: Builder, x: Instruction) -> Value | None:
    found = re.match(r"llvm\.vector\.reduce\.(\w+)", x.callee)
    if not found or found[1] not in _REDUCTIONS:
        return None
    name, (*start, vector) = _REDUCTIONS[found[1]], x.arguments

    def combine(a: Value, b: Value) -> Value:
        if start:
            return builder.binary(name, a, b)
        return builder.call(a.type, f"llvm.{name}.{suffix_of(a.type)}", a, b, attributes=PURE)

    return functools.reduce(combine, [*start, *(builder.extract(vector, k) for k in range(vector.type.count))])


@_rule
def _variable_element(builder: Builder, x: Instruction) -> Value | None:
    if x.opcode not in ("extractelement", "insertelement") or integer_of(x.operands[-1]) is not None:
        return None
    vector, index = x.operands[0], x.operands[-1]
    pairs = [(builder.binary("icmp eq", index, k), builder.extract(vector, k)) for k in range(vector.type.count)]
    if x.opcode == "insertelement":
        return builder.assemble(x.type, [builder.select(chosen, x.operands[1], old) for chosen, old in pairs])
    return functools.reduce(lambda rest, pair: builder.select(pair[0], pair[1], rest), pairs, pairs[0][1])


def _move_large_arrays(module: Module, function: Function) -> None:
    """A stack that has room for a function's arrays may have none for their shadows."""
    for x in [x for x in function.blocks[0].instructions if x.opcode == "alloca" and not x.operands]:
        if (size := x.numbers[0]) > _MOST_ON_STACK:
            builder, alignment = Builder.before(module, x), max(x.alignment, 16)
            block = builder.call(
                POINTER, "aligned_alloc", *map(integer_constant, (alignment, types.round_up(size, alignment)))
            )
            runtime.fail_if(builder, builder.binary("icmp eq", block, zero(POINTER)), "memory ran out")
            remove(x)
            function.replace({x: block})
            for end in (y for y in function.instructions() if y.opcode == "ret"):
                Builder.before(module, end).call(VOID, "free", block)


def _copy_arguments_by_value(module: Module, function: Function) -> None:
    """Make the copy that `byval` implies, so that the function can take a plain pointer."""
    for argument in function.arguments:
        if size := argument.copied_bytes:
            builder = Builder.at_start(module, function.blocks[0])
            copy = builder.alloca(types.array(size, types.I8), 64)
            function.replace({argument: copy})
            builder.copy_bytes(copy, argument, integer_constant(size))
