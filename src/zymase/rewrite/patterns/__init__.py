"""The patterns, by family. An op tries them in the order in which they are defined."""

# isort: off
from zymase.rewrite.patterns import constants, arithmetic, integers, conversions, shapes, pads, reshapes
from zymase.rewrite.patterns import windows, slices, indexed, joins, reductions, products, control

__all__ = [
    "arithmetic",
    "constants",
    "control",
    "conversions",
    "indexed",
    "integers",
    "joins",
    "pads",
    "products",
    "reductions",
    "reshapes",
    "shapes",
    "slices",
    "windows",
]
