"""Optimisation: named patterns, the matcher that applies them, and the table of passes."""
