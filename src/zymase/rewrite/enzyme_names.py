"""The names of Enzyme-JAX's patterns, and which of Zymase's each selects.

`enzyme_names.txt` lists the rest of the names in Enzyme-JAX 0.0.16. They are accepted, and rewrite nothing.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from zymase.ir import ops
from zymase.ir.core import OpDef
from zymase.ir.ops import ADD, BROADCAST, CONCATENATE, CONVERT, DIV, DOT, MUL, PAD, RESHAPE, SLICE, SUB, TRANSPOSE
from zymase.rewrite.matcher import ELEMENTWISE


class Use(NamedTuple):
    """A pattern, on only some `roots` if any are given, and with some `keywords` for its rule.

    `reshaped` asks for a first operand that is a reshape of such an op. `takes` is the keyword that the name's first
    argument sets.
    """

    pattern: str
    roots: tuple[OpDef, ...]
    reshaped: tuple[OpDef, ...]
    takes: str | None
    keywords: Mapping[str, object]


def _use(
    pattern: str, *roots: OpDef, reshaped: tuple[OpDef, ...] = (), takes: str | None = None, **keywords: object
) -> tuple[Use]:
    return (Use(pattern, roots, reshaped, takes, keywords),)


def _fold(*roots: OpDef) -> tuple[Use]:
    return _use("fold_constants", *roots, takes="limit")


_DIVISIONS, _REMAINDERS = (DIV, ops.TRUNC_DIV), (ops.FMOD, ops.TRUNC_MOD)
_CONVERSIONS = (CONVERT, ops.SATURATE)
_COMPARISONS = (ops.EQ, ops.NE, ops.LT, ops.LE)
_ARITHMETIC = {"add": (ADD,), "subtract": (SUB,), "mul": (MUL,), "div": _DIVISIONS}
_EXTREMA = {"min": (ops.MIN,), "max": (ops.MAX,)}


def _same(*names: str) -> dict[str, tuple[OpDef, ...]]:
    return {name: (ops.TABLE[name],) for name in names}


_ELEMENTWISE_IN_BOTH = {
    **_same("abs", "neg", "sqrt", "rsqrt", "cbrt", "exp", "expm1", "log", "tanh", "logistic", "floor", "ceil"),
    **_same("add", "mul", "pow", "atan2", "min", "max", "and", "or", "xor", "real", "imag", "is_finite"),
    "div": _DIVISIONS,
    "round": (ops.ROUND_AWAY,),
}
_SHARED = {
    **_ELEMENTWISE_IN_BOTH,
    **_same("slice", "transpose", "pad", "reshape", "concatenate", "log1p", "select", "gather", "scatter"),
    **_same("reduce", "iota"),
    "convert": _CONVERSIONS,
    "broadcast_in_dim": (BROADCAST,),
    "dot_general": (DOT,),
    "subtract": (SUB,),
    "sine": (ops.SIN,),
    "cosine": (ops.COS,),
    "remainder": _REMAINDERS,
    "compare": _COMPARISONS,
}
_FOLDED = {
    **_ELEMENTWISE_IN_BOTH,
    **_same("sub", "not", "cos", "sin", "tan", "complex", "lgamma", "tgamma", "reduce", "gather"),
    "clamp": (ops.MIN, ops.MAX),
    "log_plus_one": (ops.LOG1P,),
    "round_nearest_even": (ops.ROUND,),
    "rem": _REMAINDERS,
    "concat": (CONCATENATE,),
    "dynamic_update_slice": (ops.UPDATE,),
}

_SLICE_OF = {
    **dict.fromkeys(("slice", "dynamic_slice"), ((SLICE,), _use("merge_slices"))),
    "concat": ((CONCATENATE,), _use("slice_of_concatenation", shared=True)),
    "elementwise": (ELEMENTWISE, _use("slice_of_elementwise", most=1)),
    "transpose": ((TRANSPOSE,), _use("slice_of_transpose")),
    "dot_general": ((DOT,), _use("slice_of_dot")),
    "pad": ((PAD,), _use("slice_of_pad", shared=True)),
}
_RESHAPE_OF_PAD, _ZERO_PAD = _use("reshape_of_pad"), "product_with_zero_pad_unsafe"

SELECTIONS: dict[str, tuple[Use, ...]] = {
    **{f"cse_{name}": _use("share_equal_ops", *roots) for name, roots in _SHARED.items()},
    **{f"{name}_const_prop": _fold(*roots) for name, roots in _FOLDED.items()},
    # Arithmetic
    "add_simplify": _fold(ADD) + _use("add_zero_unsafe"),
    "sub_simplify": _fold(SUB)
    + _use("subtract_zero")
    + _use("subtract_from_zero_unsafe")
    + _use("cancel_equal_operands", SUB),
    "mul_simplify": _fold(MUL) + _use("multiply_by_one") + _use("multiply_zero_unsafe", MUL),
    "div_simplify": _fold(*_DIVISIONS) + _use("divide_by_one", *_DIVISIONS) + _use("multiply_zero_unsafe", DIV),
    "rem_simplify": _fold(*_REMAINDERS) + _use("divide_by_one", ops.TRUNC_MOD),
    "pow_simplify": _fold(ops.POW) + _use("unroll_power"),
    "negate_simplify": _fold(ops.NEG) + _use("cancel_negations", ops.NEG),
    **{f"{name}_simplify": _fold(ops.TABLE[name]) for name in ("sqrt", "cos", "sin", "tanh", "exp")},
    **{f"{name}_simplify": _fold(*roots) + _use("repeat_operand", *roots) for name, roots in _EXTREMA.items()},
    **{
        f"{name}_simplify": _fold(*roots) + _use("logic_with_constant", *roots) + _use("repeat_operand", *roots)
        for name, roots in _same("and", "or").items()
    },
    "xor_simplify": _use("change_no_bits", ops.XOR) + _use("cancel_equal_operands", ops.XOR),
    "shift_right_logical_simplify": _fold(ops.SHIFT_RIGHT_LOGICAL, ops.SHIFT_RIGHT)
    + _use("change_no_bits", ops.SHIFT_RIGHT_LOGICAL, ops.SHIFT_RIGHT),
    "involution_neg_simplify": _use("cancel_negations", ops.NEG),
    "involution_not_simplify": _use("cancel_negations", ops.NOT),
    "replace_neg_add_with_subtract": _use("add_negation", ADD),
    "replace_subtract_neg_with_add": _use("add_negation", SUB),
    "compare_op_canon": _fold(*_COMPARISONS) + _use("cancel_equal_operands", *_COMPARISONS),
    "select_op_canon": _use("select_known_side") + _fold(ops.SELECT),
    "select_simplify": _use("select_known_side"),
    "select_to_logical": _use("select_to_logic"),
    "real_op_canon": _use("part_of_complex", ops.REAL),
    "imag_op_canon": _use("part_of_complex", ops.IMAG),
    "real_conj_simplify": _use("part_of_complex", ops.REAL),
    "negate_imag_conj": _use("part_of_complex", ops.IMAG) + _use("cancel_negations", ops.NEG),
    "const_prop_through_barrier": _use("constant_through_barrier"),
    "no_nan_self_sub_simplify": _use("cancel_equal_operands", SUB, takes="unsafe"),
    "no_nan_compare_simplify": _use("cancel_equal_operands", *_COMPARISONS, takes="unsafe"),
    "no_nan_mul_simplify": _use("multiply_zero", MUL, takes="unsafe"),
    "no_nan_div_simplify": _use("multiply_zero", DIV, takes="unsafe"),
    "all_finite_is_finite": _use("assume_finite"),
    # Conversions
    "convert_op_canon": _use("change_nothing", CONVERT),
    "convert_simplify": _fold(*_CONVERSIONS),
    "convert_convert_float": _use("merge_float_conversions"),
    "convert_convert_int": _use("merge_conversions"),
    "convert_concat": _use("convert_parts"),
    # Broadcasts, transposes and reshapes
    "broadcast_in_dim_op_canon": _use("change_nothing", BROADCAST)
    + _use("merge_broadcasts")
    + _use("rearrangement_as_reshape", BROADCAST),
    "broadcast_in_dim_simplify": _use("spell_out_constant", BROADCAST, takes="limit") + _use("merge_broadcasts"),
    "broadcast_to_reshape": _use("rearrangement_as_reshape", BROADCAST),
    "broadcastindim_is_reshape": _use("rearrangement_as_reshape", BROADCAST),
    "broadcast_reshape": _use("broadcast_of_reshape"),
    **{
        f"bin_broadcast_splat_{name}": _use("broadcast_after_elementwise", *roots)
        for name, roots in _ARITHMETIC.items()
    },
    "iota_simplify": _use("spell_out_constant", takes="limit") + _fold(CONVERT),
    "transpose_simplify": _use("change_nothing", TRANSPOSE) + _fold(TRANSPOSE) + _use("transpose_of_broadcast"),
    "transpose_transpose": _use("merge_transposes"),
    "transpose_is_reshape": _use("rearrangement_as_reshape", TRANSPOSE),
    "transpose_broadcast_in_dim_to_broadcast_in_dim": _use("transpose_of_broadcast"),
    "transpose_iota": _use("transpose_of_broadcast"),
    "reshape_op_canon": _use("change_nothing", RESHAPE) + _fold(RESHAPE),
    "reshape_simplify": _fold(RESHAPE) + _use("reshape_of_splat"),
    "merge_consecutive_reshapes": _use("merge_reshapes"),
    "reshape_iota": _use("reshape_of_iota") + _use("reshape_of_broadcast"),
    **dict.fromkeys(("reshape_broadcast", "reshape_empty_broadcast"), _use("reshape_of_broadcast")),
    **{f"reshape_{how}_broadcast_in_dim_simplify": _use("reshape_of_broadcast") for how in ("deletions", "insertions")},
    "reorder_elementwise_and_shape_op": _use("rearrange_after_elementwise") + _use("broadcast_after_elementwise"),
    "elementwise_all_transpose_operands_simplify": _use("rearrange_after_elementwise"),
    "elementwise_reshape_like": _use("rearrange_after_elementwise"),
    # Slices and writes
    "noop_slice": _use("whole_window", SLICE),
    "slice_simplify": _fold(SLICE) + _use("slice_of_broadcast"),
    **dict.fromkeys(("slice_broadcast", "dynamic_slice_simplify"), _use("slice_of_broadcast")),
    **{f"slice_{name}": uses for name, (_, uses) in _SLICE_OF.items()},
    **{
        f"slice_reshape_{name}": _use("slice_of_reshape", reshaped=makers) + uses
        for name, (makers, uses) in _SLICE_OF.items()
    },
    "slice_reshape": _use("slice_of_reshape"),
    "slice_reduce": _use("slice_of_reduction"),
    **dict.fromkeys(
        ("slice_reverse", "dynamic_slice_slice", "dynamic_slice_dynamic_slice"),
        _use("merge_slices"),
    ),
    **dict.fromkeys(("dynamic_slice_elementwise", "slice_select_to_select_slice"), _use("slice_of_elementwise")),
    **dict.fromkeys(("dynamic_slice_transpose", "reverse_transpose"), _use("slice_of_transpose")),
    "slice_of_dynamic_update": _use("slice_of_update"),
    "dynamic_update_slice_elim": _use("whole_window", ops.UPDATE),
    "dynamic_update_to_concat": _use("update_as_concatenation"),
    "dus_dynamic_slice_simplify": _use("write_what_was_read"),
    "gather_op_canon": _use("gather_as_slice"),
    "gather_simplify": _use("gather_of_splat") + _fold(ops.GATHER) + _use("gather_as_slice"),
    # Import makes a guarded write of a scatter of one window. These drop the guard, if the index is a constant.
    "scatter_to_dynamic_update_slice": _use("select_known_side")
    + _use("fold_constants")
    + _use("slice_of_broadcast")
    + _use("reshape_of_splat")
    + _use("merge_reshapes")
    + _use("change_nothing", RESHAPE),
    # Concatenations
    "concatenate_op_canon": _fold(CONCATENATE),
    "concat_fuse": _use("flatten_concatenation"),
    "concat_to_broadcast": _use("concatenation_as_broadcast"),
    "concat_to_pad": _use("concatenation_as_pad"),
    "concat_pad": _use("concatenation_of_pad"),
    "concat_slice": _use("rejoin_slices"),
    "concat_appending_reshape": _use("concatenate_before_reshape"),
    "concat_push_binop_add": _use("concatenate_operands", of=ADD),
    "concat_push_binop_mul": _use("concatenate_operands", of=MUL),
    "concat_elementwise": _use("concatenate_operands"),
    # Pads
    "pad_simplify": _use("pad_of_nothing_new") + _fold(PAD),
    "negative_pad_to_slice": _use("negative_pad_as_slice"),
    "pad_pad": _use("merge_pads"),
    "pad_reshape_pad": _RESHAPE_OF_PAD + _use("merge_pads"),
    "reshape_pad": _RESHAPE_OF_PAD,
    "transpose_pad": _use("transpose_of_pad"),
    "broadcast_pad": _use("broadcast_of_pad"),
    "mul_zero_pad": _use(_ZERO_PAD, MUL),
    "div_zero_pad": _use(_ZERO_PAD, DIV),
    "zero_product_reshape_pad": _RESHAPE_OF_PAD + _use(_ZERO_PAD),
    "binop_const_reshape_pad": _RESHAPE_OF_PAD + _use("elementwise_of_pads", ADD, SUB, MUL, *_DIVISIONS),
    **{f"binop_const_pad_{name}": _use("elementwise_of_pads", *roots) for name, roots in _ARITHMETIC.items()},
    **{
        f"binop_pad_pad_{name}": _use("elementwise_of_pads", *roots) for name, roots in (_ARITHMETIC | _EXTREMA).items()
    },
    **{f"unary_pad_push_{name}": _use("elementwise_of_pads", ops.TABLE[name]) for name in ("tanh", "exp")},
    "unary_pad_push_convert": _use("elementwise_of_pads", *_CONVERSIONS),
    "elementwise_pad": _use("elementwise_of_pads"),
    "and_pad_pad": _use("elementwise_of_pads", ops.AND),
    "binop_binop_pad_pad_add": _use("regroup_pads", ADD),
    "binop_binop_pad_pad_mul": _use("regroup_pads", MUL),
    "add_pad_pad_to_concat": _use("abutting_pads_as_concatenation", ADD) + _use("add_zero_unsafe"),
    # Reductions
    "reduce_to_reshape": _use("reduce_unit_axes"),
    "reduce_concat": _use("reduction_of_concatenation", keeps_ties=False),
    "reduce_pad": _use("reduction_of_pad"),
    "reduce_reduce": _use("merge_reductions"),
    **dict.fromkeys(("reduce_transpose_simplify", "full_reduce_reshape_or_transpose"), _use("reduction_of_transpose")),
    "broadcast_reduce": _use("reduction_of_broadcast"),
    # Products
    "dot_general_simplify": _use("dot_with_zeros_unsafe"),
    "dot_transpose": _use("dot_of_transpose"),
    "transpose_dot_reorder": _use("transpose_of_dot"),
    "dot_reshape_dot": _use("dot_of_reshapes"),
    "dot_general_reshape": _use("dot_of_reshapes"),
    "dot_reshape_pad": _RESHAPE_OF_PAD,
    "pad_dot_general": _use("dot_of_zero_pad_unsafe", takes="pads_result"),
    "dot_general_add_distributive_simplify": _use("factor_out_of_dots_unsafe", ADD),
    "dot_general_subtract_distributive_simplify": _use("factor_out_of_dots_unsafe", SUB),
    "reduce_mul_to_dot_general": _use("sum_of_products_as_dot"),
    # Control flow
    "if_to_select": _use("branch_to_select"),
    "while_simplify": _use("carry_in_closed_form"),
    "while_op_induction_replacement": _use("carry_in_closed_form"),
}
"""A name's first use is its own rewrite. Any others do more of the same kind, or finish what the first began."""

_HOISTED = (
    *("slice", "elementwise", "concatenate", "transpose", "broadcastindim", "reshape", "pad", "dot_general", "reduce"),
    *("reverse", "dynamic_slice", "iota", "convolution", "while"),
)
_SHARED_ANYWAY = ("dynamic_slice", "dynamic_update_slice", "reverse", "sign", "clamp", "conj", "convolution", "fft")
_UNUSED = ("while_deadresult", "if_remove_unused", "case_remove_unused")

DONE_ANYWAY: dict[str, str] = {
    "dynamic_broadcast_in_dim_op_not_actually_dynamic": "Import makes a plain broadcast of one of constant shape.",
    "chained_dynamic_broadcast_in_dim_canonicalization": "Import makes one dynamic broadcast of two.",
    "dynamic_broadcast_in_dim_all_dims_non_expanding": "Import drops a dynamic broadcast that expands no axis.",
    "dynamic_reshape_op_canon": "Import makes a plain reshape of one whose result has a constant shape.",
    "get_dimension_size_op_canon": "Import makes a constant of an extent that is one.",
    "get_tuple_element_op_canon": "Import takes tuples apart.",
    "noop_reduce_op_canon": "Import drops a reduction over no axes.",
    "empty_reduce_op_canon": "Import gives the initial value for a reduction of no elements.",
    "zero_extent_tensor_canon": "Import makes a constant of a result with no elements.",
    "dynamic_slice_to_static": "The IR has one kind of slice, which is static if its starts are constants.",
    "noop_reverse": "Import drops a reversal of axes of length one.",
    "conj_real": "Import drops the conjugate of a real number.",
    "if_inline": "Import takes the side of a branch that a constant chooses.",
    "case_to_if": "Import makes branches of two sides from a `case`.",
    "broadcast_iota": "Export writes a broadcast of an iota as one iota.",
    **{f"cse_{name}": "Every pass that applies patterns shares equal ops." for name in _SHARED_ANYWAY},
    **dict.fromkeys(_UNUSED, "Every pass that applies patterns drops the results that nothing needs."),
    **{f"{name}_licm": "Every pass that applies patterns lifts invariant ops out of loops." for name in _HOISTED},
}
"""Names whose work needs no pattern."""

PASS_NAMES = {
    "greedy_while_loop_batch_fission": "raise-loops",
    "while_elementwise_reduction_to_reduce": "raise-loops",
    "parallel_while_to_batched_scatter": "raise-loops",
    "while_is_copy_simplify": "raise-loops",
    "dot_general_slice_to_batch": "merge-products",
}
"""Names whose work is a pass of its own. That runs after the patterns, which then run again."""
