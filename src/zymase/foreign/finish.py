"""The last changes to a module before LLVM optimises it for this machine."""

from __future__ import annotations

from collections.abc import Collection

from zymase.foreign import runtime
from zymase.foreign.analysis import externals
from zymase.foreign.code import types
from zymase.foreign.code.builder import PURE, Builder
from zymase.foreign.code.module import Constant, Function, Global, Module, spelled, zero
from zymase.foreign.code.types import DOUBLE, FLOAT, I1, POINTER, VOID
from zymase.foreign.derive.linear import FLAGS, SCALE
from zymase.foreign.prepare.calls import keep_only
from zymase.llvm import maths, passes


def finished(module: Module, entries: Collection[str]) -> str:
    """Print a module in which only `entries` are visible."""
    keep_only(module, entries)
    tag_regions(module)
    _offer_simd_variants(module)
    define_helpers(module)
    return passes.linked([module.text(positions=False), runtime.text("sweeps")], entries)


def define_helpers(module: Module) -> None:
    """Give bodies to the functions that the analyses have known by name."""
    module.declare(runtime.FAIL_IF, VOID, [I1, POINTER])
    check = module.functions[runtime.FAIL_IF]
    check.prefix, check.suffix = "", "nounwind alwaysinline"
    builder, failed, fine = Builder(module, check.new_block()), check.new_block(), check.new_block()
    builder.fork(check.arguments[0], failed, fine)
    builder.move_to(failed)
    builder.call(VOID, runtime.FAIL, check.arguments[1], attributes=f"noreturn cold {runtime.UNSEEN}")
    builder.emit(VOID, "unreachable")
    Builder(module, fine).ret()
    for function in [x for name, x in module.functions.items() if name.startswith(SCALE)]:
        builder, (tangent, factor) = Builder(module, function.new_block()), function.arguments
        product = builder.binary(f"fmul {FLAGS}", tangent, factor)
        builder.ret(
            builder.select(builder.binary("fcmp une", tangent, zero(tangent.type)), product, zero(tangent.type))
        )
        function.suffix += " alwaysinline"


def tag_regions(module: Module) -> None:
    """Tell LLVM that regions never overlap, in the form of types that cannot alias."""
    root, tags = module.add_metadata('!{!"regions"}'), {"": ""}
    for x in module.instructions():
        region = x.region if x.opcode in ("load", "store") else ""
        if region not in tags:
            node = module.add_metadata(f'!{{!"{region}", {root}, i64 0}}')
            tags[region] = module.add_metadata(f"!{{{node}, {node}, i64 0}}")
        x.alias_tag = tags[region]


def _offer_simd_variants(module: Module) -> None:
    declared: dict[str, Function] = {}
    for x in module.instructions():
        name = externals.maths_name(x)
        if name and x.type in (FLOAT, DOUBLE) and all(v.type == x.type for v in x.arguments):
            count, offered = len(x.arguments), []
            for lanes, variant in maths.variants_of(name + "f" * (x.type == FLOAT), x.type.text, count).items():
                vector = types.vector(lanes, x.type)
                module.declare(variant, vector, [vector] * count, PURE)
                declared[variant] = module.functions[variant]
                offered.append(f"_ZGV_LLVM_N{lanes}{'v' * count}_{x.callee}({variant})")
            if offered and not module.functions[x.callee].blocks:
                x.template += (
                    f' {PURE.replace(" speculatable", "")} "vector-function-abi-variant"="{",".join(offered)}"'
                )
    if declared:
        # The vectoriser can only use declarations that survive until it runs.
        type, listed = types.array(len(declared), POINTER), ", ".join(f"ptr {spelled(name)}" for name in declared)
        used = Global("llvm.compiler.used", type, Constant(type, f"[{listed}]"), prefix="appending", suffix="")
        module.globals[used.name] = used
