"""Writes a planned function as LLVM text."""
