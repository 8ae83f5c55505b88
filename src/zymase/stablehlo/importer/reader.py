"""Reads the functions of a module into IR, op by op.

An op becomes the IR ops that its rule emits; or a composite, which has those as its body but is written back as it
came; or, with no rule, a call of an `Unknown`.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from jaxlib.mlir import ir

from zymase.errors import ZymaseError
from zymase.ir import build, ops, stacks
from zymase.ir.builder import Builder, current, function
from zymase.ir.core import Block, Constant, Effect, Type, Value, constant
from zymase.stablehlo.importer import rules  # noqa: F401
from zymase.stablehlo.importer.attributes import Layout, alien, elements, layout_of, leaves, shaped_like, to_python
from zymase.stablehlo.importer.kept import OnXla, Unknown, captures, isolated, require_runnable, spelling_of
from zymase.stablehlo.importer.table import RULES, Keep, Rule, Tree, Unreadable
from zymase.stablehlo.source import Source, run_passes, walk
from zymase.stablehlo.spelling import Spelling

DEEPEST_NESTING = 48
"""Regions and calls, one inside another. Every pass recurses on them, and Python's stack is finite."""

MOST_OPS = 2_000_000
"""In a function whose calls are inlined. A short module can double its size with each level of calls."""

_CONSTANTS = ("stablehlo.constant", "chlo.constant", "arith.constant", "mhlo.constant", "sdy.constant")
_PURE = {"stablehlo.rng_bit_generator", "stablehlo.uniform_quantize", "stablehlo.uniform_dequantize"}

Marks: TypeAlias = Mapping[str, Callable[..., Sequence[Value]]]
"""The targets of custom calls that stand for IR, each with the function that emits it."""


class Reader:
    """With `inlines` off, a call stays a call. `on_xla` lets any engine run unknown ops."""

    def __init__(
        self, source: Source, *, inlines: bool = True, on_xla: OnXla | None = None, marks: Marks | None = None
    ) -> None:
        self.source, self.inlines, self.on_xla, self.marks = source, inlines, on_xla, marks or {}
        named = (op for op in source.module.body.operations if "sym_name" in op.attributes)
        self.symbols = {op.attributes["sym_name"].value: op for op in named}
        self.layout = functools.cache(layout_of)
        self.values: dict[Any, Tree] = {}
        self.keeps = True  # Whether an op can be kept. Inside a composite's body, none needs to be.
        self.recursive: str | None = None  # A function that has been found to call itself.
        self._python = functools.cache(to_python)
        self._bodies: dict[object, Block] = {}
        self._sizes: dict[str, int] = {}
        self._calls: list[str] = []
        self._depth = 0

    def body_of(self, symbol: str) -> Any:
        """Return the one block of a function, or None if the module has no such function."""
        op = self.symbols.get(symbol)
        is_plain = op is not None and op.operation.name == "func.func" and len(op.regions[0].blocks) == 1
        return op.regions[0].blocks[0] if op is not None and is_plain else None

    def function(self, symbol: str, *, flat: bool) -> Block:
        """Read a function. Its tuples are spread out if `flat`, and are otherwise values of an alien type."""
        params = list(self.body_of(symbol).arguments)
        if self._inlined_size(symbol) > MOST_OPS:
            raise ZymaseError(
                f"{self.source.name}: with its calls inlined, @{symbol} exceeds {MOST_OPS:,} ops, the limit"
            )
        layouts = [self.layout(x.type) for x in params]

        def body(*args: Value) -> list[Value]:
            if flat:
                return list(leaves(self.call(symbol, shaped_like(layouts, iter(args)))))
            results = self.call(symbol, [self._unpack(x, param.type) for x, param in zip(args, params, strict=True)])
            return list(map(self._pack, results, self.symbols[symbol].type.results))

        return function(list(leaves(layouts)) if flat else [self._boundary(x.type) for x in params], body)

    def _inlined_size(self, symbol: str, depth: int = 0) -> int:
        if self._sizes.get(symbol) == 0:
            self.recursive = symbol
        if symbol not in self._sizes and symbol in self.symbols and depth <= DEEPEST_NESTING:
            self._sizes[symbol] = 0  # Recursive calls are not inlined.
            inner = walk(self.symbols[symbol])
            keys = ((op, {"func.call": "callee", "stablehlo.composite": "decomposition"}.get(op.name)) for op in inner)
            callees = [op.attributes[key].value for op, key in keys if key]
            self._sizes[symbol] = 1 + len(inner) + sum(self._inlined_size(callee, depth + 1) for callee in callees)
        return self._sizes.get(symbol, 0)

    def call(self, symbol: str, args: Sequence[Tree]) -> list[Tree]:
        if symbol in self._calls or (block := self.body_of(symbol)) is None:
            raise Unreadable
        self._calls.append(symbol)
        try:
            return self.emit_block(block, args)
        finally:
            self._calls.pop()

    def emit_block(self, block: Any, args: Sequence[Tree]) -> list[Tree]:
        if self._depth > DEEPEST_NESTING:
            place = self.source.place(block.owner.location)
            raise ZymaseError(f"{place}: regions and calls nest more than {DEEPEST_NESTING} deep, which is the limit")
        values = self.values
        values.update(zip(block.arguments, args, strict=True))
        *inner, terminator = block.operations
        self._depth += 1
        try:
            for op in inner:
                values.update(zip(op.results, self._emit(op.operation, [values[x] for x in op.operands]), strict=True))
        finally:
            self._depth -= 1
        return [values[x] for x in terminator.operands]

    def _emit(self, op: Any, operands: list[Tree]) -> list[Tree]:
        name, layouts = op.name, [self.layout(x.type) for x in op.results]
        try:
            if name in _CONSTANTS:
                return [self._constant(op, layouts[0])]
            if name == "stablehlo.custom_call" and (emit := self.marks.get(op.attributes["call_target_name"].value)):
                return list(emit(*operands))
            rule = RULES.get(name)
            if not (rule and rule.structural) and not all(map(_is_array, (*operands, *layouts))):
                raise Unreadable
            if rule is None and not name.startswith("chlo."):
                raise Unreadable
            view = _Read(self, op, layouts)
            with contextlib.suppress(Keep):
                return self._apply(rule, view, operands)
            return self._composite(rule, view, operands)
        except Unreadable:
            return self._unknown(op, operands, None)

    def _apply(self, rule: Rule | None, op: _Read, operands: Sequence[Tree]) -> list[Tree]:
        """Emit an op by its rule. With no rule, it is an op of CHLO."""
        if not (rule and rule.structural) and op.layouts and all(0 in type.shape for type in op.types):
            return [build.zeros(type) for type in op.types]
        if rule is None:
            op.keep()
            return list(op.decomposed(list(leaves(list(operands)))))
        attributes, known = op.mlir.attributes, {}
        for name in attributes:
            if (keyword := name.replace(".", "_")) in rule.attributes:
                known[keyword] = self._python(attributes[name])
            else:
                op.keep()
        if rule.kept or (op.name == "func.call" and not self.inlines):
            op.keep()
        results = rule.read(op, *operands, **known)
        return [results] if isinstance(results, Value) else list(results)

    def _constant(self, op: Any, layout: Layout) -> Value:
        if not (isinstance(layout, Type) and _is_array(layout)):
            raise Unreadable
        if 0 in layout.shape:
            return build.zeros(layout)
        if (data := elements(op, layout.dtype, self.source.module)) is None:
            raise Unreadable
        if data.size == 1:
            value = build.broadcast(constant(data.reshape(())), layout.shape)
        else:
            value = constant(data.reshape(layout.static_shape or ()))
        if len(op.attributes) == 1 or not self.keeps:
            return value
        body = function([], lambda: [build.broadcast(build.splat_of(value) or value, layout.shape)])
        return build.emit(ops.COMPOSITE, body=body, spelling=spelling_of(op, self.symbols))

    # Ops that are written back as they came

    def _composite(self, rule: Rule | None, op: _Read, operands: list[Tree]) -> list[Tree]:
        outer = captures(op.mlir)
        inputs = [*operands, *(self.values[x] for x in outer)]
        if not all(map(_is_array, inputs + op.layouts)):
            raise Unreadable
        arrays, spelling = list(leaves(inputs)), spelling_of(op.mlir, self.symbols)
        # Rules look at constant operands, such as the start of a reduction, so the body has those built in.
        known = [x if isinstance(x, Constant) and x.data.size <= 64 else None for x in arrays]

        def meaning(*params: Value) -> list[Value]:
            args = [fixed or param for fixed, param in zip(known, params, strict=True)]
            with self._opened(dict(zip(outer, args[len(operands) :], strict=True))):
                return list(leaves(self._apply(rule, op, args[: len(operands)])))

        key = spelling, *known
        if key not in self._bodies:
            self._bodies[key] = Builder().function([Value(x.type) for x in arrays], meaning)
        if any(inner.effect is Effect.EXTERNAL for inner in self._bodies[key].ops):
            return self._unknown(op.mlir, operands, Effect.EXTERNAL)
        return list(stacks.emit(ops.COMPOSITE, *arrays, body=self._bodies[key], spelling=spelling))

    @contextlib.contextmanager
    def _opened(self, captured: dict[Any, Value]) -> Iterator[None]:
        """Read for a while inside a composite's body, where nothing needs keeping."""
        saved = {x: self.values[x] for x in captured}
        self.values.update(captured)
        self.keeps = False
        try:
            yield
        finally:
            self.values.update(saved)
            self.keeps = True

    def _unknown(self, op: Any, operands: list[Tree], effect: Effect | None) -> list[Tree]:
        outer, name = captures(op), op.name
        trees = [*operands, *(self.values[x] for x in outer)]
        inputs = [self._pack(tree, x.type) for tree, x in zip(trees, (*op.operands, *outer), strict=True)]
        if name == "stablehlo.custom_call":
            name = f"the custom call @{to_python(op.attributes['call_target_name'])}"
        if effect is None:
            effect = Effect.GUARDED if all(map(_is_pure, (op, *walk(op)))) else Effect.EXTERNAL
        place, spelling = self.source.place(op.location), spelling_of(op, self.symbols)
        if self.on_xla:
            require_runnable(spelling, place)
        unknown = Unknown(
            f"{name} at {place}", spelling, [self._boundary(x.type) for x in op.results], effect, self.on_xla
        )
        results = stacks.emit(ops.CALL, *inputs, callee=unknown)
        return [self._unpack(result, x.type) for result, x in zip(results, op.results, strict=True)]

    def _boundary(self, type: Any) -> Type:
        """Return the type of a value that passes whole into or out of the IR. A tuple is then an alien value."""
        layout = self.layout(type)
        return layout if isinstance(layout, Type) else alien(type)

    def _tuple_op(self, name: str, attributes: str, operands: dict[int, tuple[Value, Any]], result: Any) -> Value:
        names = ", ".join(f"%operand{k}" for k in operands)
        types = ", ".join(str(type) for _, type in operands.values())
        spelling = Spelling(name, f'"{name}"({names}) {attributes} : ({types}) -> {result}', 1)
        callee = Unknown("a tuple", spelling, [self._boundary(result)], Effect.NONE, None)
        return build.emit(ops.CALL, *(value for value, _ in operands.values()), callee=callee)

    def _pack(self, tree: Tree, type: Any) -> Value:
        if isinstance(tree, Value):
            return tree
        parts = {k: (self._pack(part, type.get_type(k)), type.get_type(k)) for k, part in enumerate(tree)}
        return self._tuple_op("stablehlo.tuple", "", parts, type)

    def _unpack(self, value: Value, type: Any) -> Tree:
        if not isinstance(type, ir.TupleType):
            return value
        name, types = "stablehlo.get_tuple_element", map(type.get_type, range(type.num_types))
        return [
            self._unpack(self._tuple_op(name, f"{{index = {k} : i32}}", {0: (value, type)}, part), part)
            for k, part in enumerate(types)
        ]


def _is_array(x: Tree | Layout) -> bool:
    return not isinstance(x, list) and not x.dtype.names


def _is_pure(op: Any) -> bool:
    if op.name == "stablehlo.custom_call":
        return "has_side_effect" not in op.attributes or not op.attributes["has_side_effect"].value
    is_call = op.name in ("func.call", "stablehlo.composite")
    return not is_call and (op.name in RULES or op.name in _PURE or op.name.endswith((".return", ".constant")))


class _Read:
    """The `Read` that rules are given."""

    def __init__(self, reader: Reader, mlir: Any, layouts: list[Any]) -> None:
        self.reader, self.mlir, self.name, self.layouts = reader, mlir, mlir.name, layouts

    @property
    def type(self) -> Type:
        return self.types[0]

    @property
    def types(self) -> list[Type]:
        return list(leaves(self.layouts))

    def region(self, number: int, args: Sequence[Tree]) -> list[Tree]:
        return self.reader.emit_block(self.mlir.regions[number].blocks[0], args)

    def block(self, number: int) -> Block:
        layouts = [self.reader.layout(x.type) for x in self.mlir.regions[number].blocks[0].arguments]
        with current().region([Value(type) for type in leaves(layouts)]) as block:
            block.results = list(leaves(self.region(number, shaped_like(layouts, iter(block.args)))))
        return block

    def call(self, symbol: str, args: Sequence[Tree]) -> list[Tree]:
        return self.reader.call(symbol, args)

    def decomposed(self, args: Sequence[Value]) -> list[Value]:
        module = isolated(self.mlir)
        try:
            run_passes(module, "func.func(chlo-legalize-to-stablehlo),canonicalize")
        except ir.MLIRError:
            raise Unreadable from None
        if any(inner.name == self.name for inner in walk(module)):
            raise Unreadable
        inner = Reader(self.reader.source._replace(module=module), on_xla=self.reader.on_xla)
        inner.keeps = False
        return list(leaves(inner.call("main", [*args, *(self.reader.values[x] for x in captures(self.mlir))])))

    def keep(self) -> None:
        if self.reader.keeps:
            raise Keep
