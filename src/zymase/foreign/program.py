"""From what clang gives to one optimised module, which has every body and every derivative that it asks for."""

from __future__ import annotations

from collections.abc import Collection

from zymase.foreign import sources
from zymase.foreign.code.debug import without_types
from zymase.foreign.derive.advice import Advice
from zymase.foreign.enzyme.answers import answered
from zymase.foreign.enzyme.objects import Prototypes
from zymase.foreign.enzyme.requests import with_markers_kept
from zymase.foreign.prepare import texts
from zymase.llvm import passes


def optimised(text: str, visible: Collection[str], advice: Advice, *, is_last: bool = False) -> str:
    has_requests, own = "__enzyme_" in text, without_types(text)
    parts = [with_markers_kept(own) if has_requests else own, *sources.support_for(text)]
    if any(" alias " in x for x in parts):
        parts = [texts.without_aliases(passes.linked(parts))]
    result = texts.simplified(parts, visible, advice.names)
    return answered(result, Prototypes(text), visible, advice, is_last=is_last) if has_requests else result
