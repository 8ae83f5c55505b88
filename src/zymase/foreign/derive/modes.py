"""The two modes, from a prepared module to its derivative."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from zymase.foreign.analysis.activity import Activity
from zymase.foreign.analysis.places import Place
from zymase.foreign.analysis.pointers import Memory, Pointers
from zymase.foreign.analysis.regions import Regions
from zymase.foreign.code.module import Argument, Function, Module
from zymase.foreign.code.types import Type
from zymase.foreign.derive.advice import Advice
from zymase.foreign.derive.checks import is_garbled
from zymase.foreign.derive.forward import Jvp, forward
from zymase.foreign.derive.guards import guard_trusted_loads
from zymase.foreign.derive.reruns import guard_caches
from zymase.foreign.derive.reverse import transpose
from zymase.foreign.derive.user_rules import apply_rules, remove_marks


def differentiate(
    module: Module,
    entry: Function,
    given: Mapping[Argument, Memory],
    seeds: Collection[tuple[Memory, Place, Type]],
    advice: Advice,
    *,
    reverse: bool,
    untyped: Collection[Memory] = (),
    keeps_tangents: bool = False,
) -> Jvp:
    """Change `entry` into its derivative, which takes a shadow for some arguments.

    Global variables start each call with tangents of zero, unless the derivative `keeps_tangents` from the last.
    """
    apply_rules(module, entry, advice.rules)
    pointers = Pointers(module, given)
    regions, activity = Regions(pointers), Activity(pointers, seeds, advice.inactive, untyped)
    if any(is_garbled(activity, x) for x in module.instructions()):
        # Sizes and keys may only seem to be floats, where the analysis has lost track of the places in an object.
        activity = Activity(pointers, seeds, advice.inactive, untyped, trusts_types=True)
        guard_trusted_loads(activity)
    guard_caches(activity, [memory for memory in pointers.objects.values() if memory.is_variable])
    jvp = forward(activity, entry, advice.inactive, keeps_tangents=keeps_tangents)
    remove_marks(module)
    if reverse:
        transpose(jvp, regions)
    return jvp
