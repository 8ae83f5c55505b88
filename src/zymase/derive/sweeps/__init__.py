"""Emits the two sweeps of reverse mode, as a plan says."""
