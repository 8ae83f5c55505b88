"""Changes to the text of a module, which decide what LLVM's optimiser may do with it."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Sequence

from zymase.foreign.code import types
from zymase.llvm import passes

_UNWANTED = re.compile(
    r' (?:"(?:target-cpu|target-features|tune-cpu|min-legal-vector-width)"="[^"]*"|noinline|optnone)'
)
_NAME = re.compile(r'c"[^"]*"|@(?:"[^"]*"|[-\w$.]+)')
_ALIAS = re.compile(r"^(@\S+) = [\w ]*\balias .*, ptr (@\S+)$", re.MULTILINE)
_EQUALITY = re.compile(
    r"^( +\S+ = fcmp (?:\w+ )*[ou](?:eq|ne) (float|double|x86_fp80)) ([^\s,]+), (?!-?0\.0+e)([^\s,]+)", re.MULTILINE
)


def simplified(
    texts: Sequence[str], kept: Collection[str], opaque: Collection[str], inlined: Collection[str] = ()
) -> str:
    """Link and optimise some modules. The `opaque` functions stay visible, and their calls stay calls."""
    attributes = dict.fromkeys(inlined, "alwaysinline") | dict.fromkeys(opaque, "noinline")
    return passes.simplified([_with_equalities_hidden(_without_hints(x)) for x in texts], {*kept, *opaque}, attributes)


def without_aliases(text: str) -> str:
    targets = dict(_ALIAS.findall(text))

    def resolved(name: str) -> str:
        return resolved(targets[name]) if name in targets else name

    return _NAME.sub(lambda name: resolved(name[0]), _ALIAS.sub("", text)) if targets else text


def _without_hints(text: str) -> str:
    """Drop the attributes that tie code to one CPU, or keep it from being inlined."""
    text = re.sub(r"^(?:attributes|define) .*", lambda line: _UNWANTED.sub("", line[0]), text, flags=re.MULTILINE)
    return text.replace("= { }", "= { nounwind }")


def _with_equalities_hidden(text: str) -> str:
    """Under `if (p == 2)`, LLVM would write 2 for `p`, which loses its derivative. So compare opaque copies.

    Lowering removes them again. A comparison with zero is safe, as zero has two signs.
    """
    names = (f"%zy.copy.{number}" for number in itertools.count(len(text)))

    def hidden(found: re.Match[str]) -> str:
        start, type, *operands = found.groups()
        fence, lines = f"call {type} @llvm.arithmetic.fence.{types.suffix_of(types.NAMED[type])}", []
        for k, operand in enumerate(operands):
            if operand.startswith("%"):
                operands[k] = next(names)
                lines.append(f"  {operands[k]} = {fence}({type} {operand})\n")
        return f"{''.join(lines)}{start} {', '.join(operands)}"

    return _EQUALITY.sub(hidden, text)
