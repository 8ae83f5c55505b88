"""The patterns, by family. An op tries them in the order in which they are defined."""

# isort: off
from zymase.rewrite.patterns import constants, arithmetic, integers, shapes, windows, control

__all__ = ["arithmetic", "constants", "control", "integers", "shapes", "windows"]
