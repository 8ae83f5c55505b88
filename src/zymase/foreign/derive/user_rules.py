"""Rules that the user gives: for a function, the functions that compute its partial derivatives."""

from __future__ import annotations

from zymase.foreign.analysis import externals
from zymase.foreign.analysis.activity import STOP
from zymase.foreign.code.builder import PURE, Builder, remove
from zymase.foreign.code.graphs import postorder
from zymase.foreign.code.module import Function, Module, Value, symbol
from zymase.foreign.derive.advice import Rules
from zymase.foreign.prepare import calls

_ATTACH = "zy.pure.attach"
"""Its first operand, with the derivative of the second times the third added to its own."""


def apply_rules(module: Module, entry: Function, rules: Rules) -> None:
    """Cut each call of a function with a rule off from the derivatives, and attach them again by its partials."""

    def callees(function: Function) -> list[Function]:
        return [callee for callee in calls.callees(module, function) if callee.name not in rules]

    users = postorder([entry], callees)
    # A partial may call its own function. There the rule must not apply again, so the partials run as copies.
    partials = (module.functions[name] for listed in rules.values() for name in listed if name in module.functions)
    originals = postorder((x for x in partials if x.blocks and x.name not in rules), callees)
    copies = {x.name: module.add(calls.cloned(x, f"{x.name}.{len(module.functions)}")) for x in originals}
    for call in (x for copy in copies.values() for x in copy.instructions() if x.callee in copies):
        call.operands[0] = symbol(copies[call.callee].name)

    for function in users:
        for call in [x for x in function.instructions() if x.callee in rules]:
            builder = Builder.before(module, call)
            stopped = [
                builder.call(x.type, f"{STOP}.{x.type}", x, attributes=PURE) if x.type.kind == "float" else x
                for x in call.arguments
            ]
            result: Value = builder.insert(call.with_operands([call.operands[0], *stopped]))
            for x, partial in zip(call.arguments, rules[call.callee], strict=True):
                if partial:
                    slope = builder.call(call.type, copies[partial].name if partial in copies else partial, *stopped)
                    widened = builder.convert(x, call.type)
                    result = builder.call(call.type, f"{_ATTACH}.{call.type}", result, widened, slope, attributes=PURE)
            remove(call)
            function.replace({call: result})


def remove_marks(module: Module) -> None:
    """Leave plain calls again, so that the rules also hold for the next derivative."""
    for function in module.definitions():
        marks = [x for x in function.instructions() if externals.maths_name(x) in ("stop", "attach")]
        for mark in marks:
            remove(mark)
        function.replace({mark: mark.arguments[0] for mark in marks})
