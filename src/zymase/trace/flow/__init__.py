"""Branches and loops on run-time values, and what crosses them."""
