"""Brings a module into the form that the analyses expect, in turns of LLVM's passes and our own."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from zymase.foreign.code.module import Module
from zymase.foreign.code.parser import parse
from zymase.foreign.prepare import calls, texts
from zymase.foreign.prepare.failures import cut_failures, drop_unreachable
from zymase.foreign.prepare.lowering import lower
from zymase.foreign.prepare.variadic import pack_arguments


def lowered(text: str) -> Module:
    module = parse(text)
    pack_arguments(module)
    for function in module.definitions():
        drop_unreachable(function)
        lower(module, function)
    cut_failures(module)
    return module


def prepared(module: Module, entry: str, opaque: Collection[str], bodies: Mapping[str, str] = {}) -> str:
    """Inline all that can be, and make every call direct. The `opaque` functions are left as they are.

    `bodies` names the copy here of each function whose address belongs to another module.
    """
    opaque = [name for name in opaque if name in module.functions]
    if bodies:
        calls.make_calls_direct(module, bodies)
    text = _inlined(module, entry, opaque)
    if calls.has_indirect_calls(module := lowered(text)):
        calls.make_calls_direct(module)
        text = _inlined(module, entry, opaque)
    return text


def _inlined(module: Module, entry: str, opaque: Collection[str]) -> str:
    calls.keep_only(module, [entry, *opaque])
    return texts.simplified([module.text()], [entry], opaque, set(calls.worth_inlining(module)) - {entry})
