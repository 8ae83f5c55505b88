"""Evaluates expressions."""

from __future__ import annotations

import ast
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from zymase.trace import host
from zymase.trace.containers import adopt
from zymase.trace.context import refuse, store, trace
from zymase.trace.flow import loops
from zymase.trace.flow.branches import branch, choose
from zymase.trace.journal import UNBOUND, Cell
from zymase.trace.lists import plain
from zymase.trace.python import attributes, calls, closures, objects
from zymase.trace.python.frames import Frame
from zymase.trace.python.iteration import OneShot, Pull, collect, for_all, for_each, items_of
from zymase.trace.python.objects import negation
from zymase.trace.python.optional import storable, usable
from zymase.trace.values import Traced

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Expressions:
    """Each `_Name` method evaluates the kind of node that it is named for."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    def value(self, node: ast.expr) -> Any:
        return usable(self.held(node))

    def held(self, node: ast.expr) -> Any:
        """Evaluate to something that can be stored, though it may be None in some runs."""
        method = getattr(self, f"_{type(node).__name__}", None)
        self.frame.go_to(node)
        if method is None:
            refuse(f"this kind of expression ({type(node).__name__}) is not supported; rewrite it as statements")
        value = method(node)
        self.frame.go_to(node)
        return storable(value)

    def condition(self, node: ast.expr) -> Any:
        """Evaluate to a bool, plain or traced."""
        if isinstance(node, ast.BoolOp):
            return self._short_circuit(node, node.values, self.condition)
        return objects.truth(self.held(node))

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(id=name):
                store(self.frame.cell(name), plain(value))
            case ast.Attribute(value=owner, attr=name):
                attributes.set_attribute(self.value(owner), name, plain(value))
            case ast.Subscript(value=owner, slice=key):
                objects.set_item(self.value(owner), self.value(key), plain(value))
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                self._unpack(parts, items_of(usable(value)))
            case _:
                refuse("this kind of assignment is not supported")

    def _unpack(self, targets: Sequence[ast.expr], items: list[Any]) -> None:
        star = next((k for k, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
        if star is not None and (end := len(items) - len(targets) + star + 1) >= star:
            items[star:end] = [adopt(items[star:end])]
        elif len(items) != len(targets):
            raise ValueError(f"cannot unpack {len(items)} values into {len(targets)} names")
        for target, item in zip(targets, items, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, item)

    def noted(self, node: ast.AST, result: Any) -> Any:
        """Log the dtype of a result, for a loop to compare between its attempts."""
        if isinstance(result, Traced):
            trace().dtype_log.append((node, result.dtype))
        return result

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        value = self.frame.cell(node.id).get()
        return self.frame.without_value(node.id) if value is UNBOUND else value

    def _NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.held(node.value)
        self.assign(node.target, value)
        return value

    def _Attribute(self, node: ast.Attribute) -> Any:
        return attributes.get_attribute(self.value(node.value), node.attr)

    def _Subscript(self, node: ast.Subscript) -> Any:
        return objects.get_item(self.value(node.value), self.value(node.slice))

    def _Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.value(part) for part in (node.lower, node.upper, node.step)))

    def _spread(self, nodes: Sequence[ast.expr], evaluate: Callable[[ast.expr], Any]) -> list[Any]:
        parts = (items_of(self.value(n.value)) if isinstance(n, ast.Starred) else [evaluate(n)] for n in nodes)
        return [item for part in parts for item in part]

    def _Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self._spread(node.elts, self.held))

    def _List(self, node: ast.List) -> Any:
        return adopt(self._spread(node.elts, self.held))

    def _Set(self, node: ast.Set) -> Any:
        return adopt(set(map(objects.hashable, self._spread(node.elts, self.value))))

    def _Dict(self, node: ast.Dict) -> Any:
        entries: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            entries.update({objects.hashable(self.value(key)): self.held(value)} if key else self._entries(value))
        return adopt(entries)

    def _entries(self, node: ast.expr) -> dict[Any, Any]:
        """Evaluate what follows `**`."""
        entries: dict[Any, Any] = calls.call(dict, self.value(node))
        return entries

    def _BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.value(node.left), self.value(node.right)
        self.frame.go_to(node)
        return self.noted(node, objects.operate(OPERATORS[type(node.op)], left, right))

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return negation(self.condition(node.operand))
        return objects.operate(OPERATORS[type(node.op)], self.value(node.operand))

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        return self._short_circuit(node, node.values, self.held)

    def _short_circuit(
        self, node: ast.BoolOp, operands: Sequence[ast.expr], evaluate: Callable[[ast.expr], Any]
    ) -> Any:
        first = evaluate(operands[0])
        if len(operands) == 1:
            return first
        site, holds = trace().site(operands[1]), objects.truth(first)
        rest = functools.partial(self._short_circuit, node, operands[1:], evaluate)
        if isinstance(node.op, ast.And):
            return choose(site, holds, rest, lambda: first)
        return choose(site, holds, lambda: usable(first), rest)

    def _IfExp(self, node: ast.IfExp) -> Any:
        return choose(
            trace().site(node), self.condition(node.test), lambda: self.held(node.body), lambda: self.held(node.orelse)
        )

    def _Compare(self, node: ast.Compare) -> Any:
        def chain(left: Any, step: int) -> Any:
            right = self.held(node.comparators[step])
            result = _compare(node.ops[step], left, right)
            if step + 1 == len(node.ops):
                return result
            return choose(
                trace().site(node.comparators[step]),
                objects.truth(result),
                lambda: chain(right, step + 1),
                lambda: result,
            )

        return chain(self.held(node.left), 0)

    def _Call(self, node: ast.Call) -> Any:
        return self.call(node, *self.parts_of_call(node))

    def parts_of_call(self, node: ast.Call) -> tuple[Any, list[Any], dict[str, Any]]:
        function = self.value(node.func)
        args, kwargs = self._spread(node.args, self.held), dict[str, Any]()
        for keyword in node.keywords:
            more = {keyword.arg: self.held(keyword.value)} if keyword.arg else self._entries(keyword.value)
            if repeated := kwargs.keys() & more.keys():
                raise TypeError(f"got multiple values for keyword argument '{repeated.pop()}'")
            kwargs.update(more)
        if function is super and not args:
            args = [self.frame.cell(name).get() for name in ("__class__", self.frame.host.__code__.co_varnames[0])]
        return function, args, kwargs

    def call(self, node: ast.Call, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        self.frame.go_to(node)
        stack = trace().call_stack
        stack.append(node)
        try:
            return self.noted(node, calls.call(function, *args, **kwargs))
        finally:
            stack.pop()

    def _Lambda(self, node: ast.Lambda | ast.FunctionDef) -> Any:
        defaults = tuple(map(self.held, node.args.defaults))
        named = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
        return closures.Closure(
            node, self.frame.host, self.frame, defaults, {a.arg: self.held(d) for a, d in named if d}
        )

    def _JoinedStr(self, node: ast.JoinedStr) -> Any:
        return host.text(lambda *parts: "".join(parts), *map(self.value, node.values))

    def _FormattedValue(self, node: ast.FormattedValue) -> Any:
        convert: Callable[[Any], Any] = {"s": str, "r": repr, "a": ascii}.get(chr(max(node.conversion, 0)), lambda x: x)
        spec = self.value(node.format_spec) if node.format_spec else ""
        return host.text(lambda x, how: format(convert(x), how), self.held(node.value), spec)

    def _generator(self, node: Comprehension, produce: Callable[[Expressions], Any]) -> OneShot:
        outermost = self.value(node.generators[0].iter)

        def resumable() -> Pull:
            from zymase.trace.python.generators import as_function

            assert isinstance(node, ast.GeneratorExp)
            return closures.Closure(as_function(node), self.frame.host, self.frame, (), {}).resumable(outermost)

        def run(consumer: loops.Body) -> None:
            inner, go = Expressions(Frame(node, self.frame.host, self.frame)), Cell("the loop's condition", True)

            def clause(depth: int, tests: Sequence[ast.expr]) -> None:
                if tests:
                    branch(trace().site(tests[0]), inner.condition(tests[0]), lambda: clause(depth, tests[1:]))
                elif depth == len(node.generators):
                    store(go, consumer(produce(inner)))
                else:
                    source = node.generators[depth]
                    for_each(
                        trace().site(source), inner.value(source.iter) if depth else outermost, lambda x: step(depth, x)
                    )

            def step(depth: int, item: Any) -> Any:
                store(go, True)
                inner.assign(node.generators[depth].target, item)
                clause(depth + 1, node.generators[depth].ifs)
                return go.get()

            clause(0, ())

        return OneShot(run, resumable if isinstance(node, ast.GeneratorExp) else None)

    def _GeneratorExp(self, node: ast.GeneratorExp | ast.ListComp | ast.SetComp) -> OneShot:
        return self._generator(node, lambda inner: inner.held(node.elt))

    def _ListComp(self, node: ast.ListComp) -> Any:
        return collect(trace().site(node), self._GeneratorExp(node))

    def _SetComp(self, node: ast.SetComp) -> Any:
        return adopt(set(map(objects.hashable, items_of(self._GeneratorExp(node)))))

    def _DictComp(self, node: ast.DictComp) -> Any:
        entries = adopt({})

        pairs = self._generator(node, lambda inner: (inner.value(node.key), inner.held(node.value)))
        for_all(None, pairs, lambda pair: objects.set_item(entries, *pair))
        return entries


def _compare(comparison: ast.cmpop, left: Any, right: Any) -> Any:
    if isinstance(comparison, ast.Is | ast.IsNot):
        same = objects.same_object(left, right)
        return same if isinstance(comparison, ast.Is) else negation(same)
    if isinstance(comparison, ast.In | ast.NotIn):
        found = calls.call(operator.contains, right, left)
        return found if isinstance(comparison, ast.In) else negation(found)
    if isinstance(comparison, ast.Eq | ast.NotEq):
        return objects.equal(left, right, OPERATORS[type(comparison)])
    return objects.operate(OPERATORS[type(comparison)], usable(left), usable(right))
