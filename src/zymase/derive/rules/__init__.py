"""A forward rule for each op, and a transpose for each linear one. Importing the package fills both tables."""

from zymase.derive.rules import matrices, products, sequences

__all__ = ["matrices", "products", "sequences"]
