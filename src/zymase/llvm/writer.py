"""Writes LLVM IR as text.

llvmlite's own builder is several times slower, and cannot spell the attributes and metadata used here.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias


class Reg(NamedTuple):
    """A typed register or constant. It prints as LLVM wants an operand."""

    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def is_pair(self) -> bool:
        """A complex number is a pair of floats, and several of them a pair of vectors."""
        return self.type[0] == "{"

    @property
    def lanes(self) -> int:
        type = self.type.lstrip("{")
        return int(type[1 : type.index(" ")]) if type[0] == "<" else 1

    @property
    def element(self) -> str:
        """The type of one lane."""
        return self.type[self.type.index("x") + 2 : -1] if self.type[0] == "<" else self.type

    @property
    def suffix(self) -> str:
        """How the name of an intrinsic spells the type."""
        return f"v{self.lanes}" * (self.lanes > 1) + {"float": "f32", "double": "f64"}.get(self.element, self.element)

    @property
    def literal(self) -> int | None:
        """The integer in every lane, if that is known."""
        found = re.fullmatch(r"(-?\d+)|splat \(i\d+ (-?\d+)\)", self.name)
        return int(found[1] or found[2]) if found else None

    def like(self, literal: object) -> Reg:
        """Make a constant of this type, the same in every lane."""
        return Reg(self.type, f"splat ({self.element} {literal})" if self.lanes > 1 else str(literal))


def vector_type(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>" if lanes > 1 else element


Int: TypeAlias = "int | Reg"

_LOCAL_NAME = re.compile(r"(?<=%)[vbp]\d+\b|^b\d+(?=:)", re.MULTILINE)

NULL = Reg("ptr", "null")
ACCESS_GROUP = "!0"  # Marks the accesses to memory that a parallel loop's hint vouches for.
NOT_UNROLLED = '!{!"llvm.loop.unroll.disable"}'
TRUE, FALSE = Reg("i1", "true"), Reg("i1", "false")


def i64(number: Int) -> Reg:
    return Reg("i64", str(number)) if isinstance(number, int) else number


class Module:
    """The text of a module. `symbols` names what it expects the loader to supply."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        self.symbols: set[str] = set()
        self.retained: list[str] = []
        self.outlined: dict[str, str] = {}
        self._loop_hints: dict[tuple[str, ...], str] = {}

    def define(self, name: str, text: str) -> str:
        self.definitions.setdefault(name, text)
        return f"@{name}"

    def declare(self, name: str, returns: str, parameters: Sequence[str], attributes: str = "") -> str:
        if not name.startswith("llvm."):
            self.symbols.add(name)
        return self.define(name, f"declare {returns} @{name}({', '.join(parameters)}) {attributes}")

    def loop_hints(self, hints: Sequence[str]) -> str:
        """Name the metadata that gives a loop some hints."""
        return self._loop_hints.setdefault(tuple(hints), f"!{len(self._loop_hints) + 1}")

    def __str__(self) -> str:
        kept = ", ".join(f"ptr {name}" for name in self.retained)
        used = f'@llvm.compiler.used = appending global [{len(self.retained)} x ptr] [{kept}], section "llvm.metadata"'
        loops = (f"{name} = distinct !{{{', '.join([name, *hints])}}}" for hints, name in self._loop_hints.items())
        return "\n".join(
            [*self.definitions.values(), *[used] * bool(kept), f"{ACCESS_GROUP} = distinct !{{}}", *loops, ""]
        )


class Diverted:
    """The body of a new function, whose `parameters` stand for the `args` of the old one."""

    text: str
    parameters: list[Reg]
    args: list[Reg]


class Writer:
    """Appends instructions to the body of one function."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._numbers = itertools.count()
        self._allocas: list[str] = []
        self._lines: list[str] = []
        self._types: dict[str, str] = {}

    def finish(self, name: str, header: str) -> str:
        return self.module.define(name, "\n".join([f"{header} {{", "start:", *self._allocas, *self._lines, "}"]))

    @contextmanager
    def diverted(self) -> Iterator[Diverted]:
        """Take what the body writes out of this function. Nothing after it may use its registers."""
        outer, self._allocas, self._lines = (self._allocas, self._lines), [], []
        yield (part := Diverted())
        text = "\n".join([*self._allocas, *self._lines])
        self._allocas, self._lines = outer
        own = set(re.findall(r"^ *%?(\w+)(?: =|:)", text, re.MULTILINE))
        names: dict[str, str] = {}
        part.text = _LOCAL_NAME.sub(lambda found: names.setdefault(found[0], f"k{len(names)}"), text)
        part.args = [Reg(self._types.get(f"%{name}", "ptr"), f"%{name}") for name in names if name not in own]
        part.parameters = [Reg(arg.type, f"%{names[arg.name[1:]]}") for arg in part.args]

    @contextmanager
    def outlined(self) -> Iterator[None]:
        """Put what the body writes in a function of its own, which equal bodies share, and call that.

        Some of LLVM's passes take more than linear time in the size of a function. The body must not return.
        """
        with self.diverted() as part:
            yield
        text = f"({', '.join(map(str, part.parameters))}) noinline nounwind {{\nstart:\n{part.text}\n  ret void\n}}"
        name = self.module.outlined.setdefault(text, f"nest{len(self.module.outlined)}")
        self.call("void", self.module.define(name, f"define internal void @{name}{text}"), *part.args)

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def let(self, type: str, instruction: str) -> Reg:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"  {name} = {instruction}")
        self._types[name] = type
        return Reg(type, name)

    def binary(self, opcode: str, a: Reg, b: Reg | int | str) -> Reg:
        """Emit an operation or a comparison. `b` may be a literal of the type of `a`."""
        a, b = self.in_step(a, b) if isinstance(b, Reg) else (a, a.like(b))
        type = vector_type("i1", a.lanes) if opcode[1:4] == "cmp" else a.type
        return self.let(type, f"{opcode} {a}, {b.name}")

    def cast(self, opcode: str, x: Reg, type: str) -> Reg:
        type = type if type[0] == "<" else vector_type(type, x.lanes)
        return x if x.type == type else self.let(type, f"{opcode} {x} to {type}")

    def select(self, condition: Reg, a: Reg, b: Reg) -> Reg:
        condition, a, b = self.in_step(condition, a, b)
        if a.is_pair and a.lanes > 1:
            return self.pair(*(self.select(condition, *sides) for sides in zip(*map(self.parts, (a, b)), strict=True)))
        return self.let(a.type, f"select {condition}, {a}, {b}")

    def call(self, returns: str, function: str, *args: Reg, attributes: str = "") -> Reg:
        text = f"call {returns} {function}({', '.join(map(str, args))}) {attributes}"
        if returns != "void":
            return self.let(returns, text)
        self.do(text)
        return NULL

    def intrinsic(self, name: str, *args: Reg, returns: str = "") -> Reg:
        returns = returns or args[0].type
        function = self.module.declare(f"llvm.{name}.{args[0].suffix}", returns, [x.type for x in args])
        return self.call(returns, function, *args)

    def with_overflow(self, name: str, a: Reg, b: Reg) -> tuple[Reg, Reg]:
        """Return the result of an operation such as `sadd`, and whether it has wrapped around."""
        pair = self.intrinsic(f"{name}.with.overflow", a, b, returns=f"{{{a.type}, i1}}")
        return self.let(a.type, f"extractvalue {pair}, 0"), self.let("i1", f"extractvalue {pair}, 1")

    def parts(self, pair: Reg) -> list[Reg]:
        return [self.let(pair.type[1:].partition(",")[0], f"extractvalue {pair}, {index}") for index in (0, 1)]

    def pair(self, x: Reg, y: Reg) -> Reg:
        type = f"{{{x.type}, {x.type}}}"
        return self.let(type, f"insertvalue {self.let(type, f'insertvalue {type} poison, {x}, 0')}, {y}, 1")

    # Vectors. One of a single lane is a scalar.

    def splat(self, x: Reg, lanes: int) -> Reg:
        """Repeat a scalar in every lane. A vector stays as it is."""
        if x.lanes > 1 or lanes == 1:
            return x
        if x.is_pair:
            return self.pair(*(self.splat(part, lanes) for part in self.parts(x)))
        wide = Reg(vector_type(x.type, lanes), "poison")
        return self.shuffle(self.with_lane(wide, 0, x), [0] * lanes) if x.name[0] == "%" else wide.like(x.name)

    def in_step(self, *values: Reg) -> list[Reg]:
        """Splat the scalars among some values, if any of them is a vector."""
        lanes = max(x.lanes for x in values)
        return [self.splat(x, lanes) for x in values]

    def lane(self, x: Reg, number: int) -> Reg:
        return self.let(x.element, f"extractelement {x}, i32 {number}") if x.lanes > 1 else x

    def with_lane(self, x: Reg, number: int, element: Reg) -> Reg:
        return self.let(x.type, f"insertelement {x}, {element}, i32 {number}") if x.lanes > 1 else element

    def shuffle(self, x: Reg, picks: Sequence[int], other: Reg | None = None) -> Reg:
        """Pick lanes of `x`, which those of `other` follow."""
        if x.is_pair:
            others = self.parts(other) if other else [None, None]
            return self.pair(*(self.shuffle(p, picks, q) for p, q in zip(self.parts(x), others, strict=True)))
        other, type = other or Reg(x.type, "poison"), vector_type(x.element, len(picks))
        if list(picks) == list(range(x.lanes)):
            return x
        if len(picks) == 1:
            return self.lane(x, picks[0])
        if x.lanes == 1:
            return self.shuffle(self.with_lane(self.splat(x, 2), 1, other), picks)
        mask = ", ".join(f"i32 {pick}" for pick in picks)
        return self.let(type, f"shufflevector {x}, {other}, <{len(picks)} x i32> <{mask}>")

    # Index arithmetic, which never wraps

    def add(self, a: Int, b: Int) -> Int:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return a if b == 0 else b if a == 0 else self.binary("add nsw", i64(a), b)

    def mul(self, *factors: Int) -> Int:
        product: Int = 1
        for factor in factors:
            if isinstance(product, int) and isinstance(factor, int):
                product *= factor
            elif 0 in (product, factor):
                return 0
            elif factor != 1:
                product = factor if product == 1 else self.binary("mul nsw", i64(product), factor)
        return product

    # Memory

    def alloca(self, type: str, count: int = 1) -> Reg:
        name = f"%v{next(self._numbers)}"
        alignment = "" if "<" in type else ", align 16"  # A vector is loaded with its own, which may be greater.
        self._allocas.append(f"  {name} = alloca {type}, i64 {count}{alignment}")
        return Reg("ptr", name)

    def spill(self, value: Reg) -> Reg:
        slot = self.alloca(value.type)
        self.store(value, slot)
        return slot

    def slot_that_starts_as(self, constant: Reg) -> Reg:
        """Make a slot that is set once, on entry to the function."""
        slot = self.alloca(constant.type)
        self._allocas.append(f"  store {constant}, {slot}")
        return slot

    def spill_all(self, type: str, values: Sequence[Reg]) -> Reg:
        """Put some values side by side on the stack."""
        start = self.alloca(type, max(len(values), 1))
        for number, value in enumerate(values):
            self.store(value, self.offset(start, type, number))
        return start

    def offset(self, pointer: Reg, type: str, count: Int) -> Reg:
        return pointer if count == 0 else self.let("ptr", f"getelementptr {type}, {pointer}, {i64(count)}")

    def load(self, type: str, pointer: Reg, suffix: str = "") -> Reg:
        return self.let(type, f"load {type}, {pointer}{suffix}")

    def store(self, value: Reg, pointer: Reg, suffix: str = "") -> None:
        self.do(f"store {value}, {pointer}{suffix}")

    def copy_bytes(self, target: Reg, source: Reg, count: Int) -> None:
        memcpy = self.module.declare("llvm.memcpy.p0.p0.i64", "void", ["ptr", "ptr", "i64", "i1"])
        self.call("void", memcpy, target, source, i64(count), FALSE)

    def clear_bytes(self, target: Reg, count: Int) -> None:
        memset = self.module.declare("llvm.memset.p0.i64", "void", ["ptr", "i8", "i64", "i1"])
        self.call("void", memset, target, Reg("i8", "0"), i64(count), FALSE)

    # Control flow

    def new_label(self) -> str:
        return f"b{next(self._numbers)}"

    def place(self, label: str) -> None:
        self._lines.append(f"{label}:")

    def jump(self, label: str, suffix: str = "") -> None:
        self.do(f"br label %{label}{suffix}")

    def fork(self, condition: Reg, if_true: str, if_false: str, suffix: str = "") -> None:
        self.do(f"br {condition}, label %{if_true}, label %{if_false}{suffix}")

    @contextmanager
    def when(self, condition: Reg, *, rarely: bool = False) -> Iterator[None]:
        inside, after = self.new_label(), self.new_label()
        self.fork(condition, inside, after, ', !prof !{!"branch_weights", i32 1, i32 2000}' * rarely)
        self.place(inside)
        yield
        self.jump(after)
        self.place(after)

    def return_now(self, value: Reg) -> None:
        self.do(f"ret {value}")
        self.place(self.new_label())

    @contextmanager
    def counted(
        self, limit: Int, hints: Sequence[str] = (), counter: Reg | None = None, flag: Reg | None = None
    ) -> Iterator[Reg]:
        """Loop over the integers below `limit`, and while the slot `flag` is true.

        The slot `counter`, if there is one, has the first integer, and ends up with the one after the last.
        """
        counter = counter or self.spill(i64(0))
        head, body, after = self.new_label(), self.new_label(), self.new_label()
        self.jump(head)
        self.place(head)
        index = self.load("i64", counter)
        more = self.binary("icmp slt", index, limit)
        self.fork(self.binary("and", more, self.load("i1", flag)) if flag else more, body, after)
        self.place(body)
        yield index
        self.store(self.binary("add nuw nsw", index, 1), counter)
        self.jump(head, f", !llvm.loop {self.module.loop_hints(hints)}" if hints else "")
        self.place(after)
