"""Decides which arrays are stored, in what order of axes, and in whose buffer."""
