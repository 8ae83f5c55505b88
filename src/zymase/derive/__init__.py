"""Derivatives as passes over the IR. Reverse mode is forward mode, split and transposed."""
