"""Passes from IR to IR, which leave only ops that the engine has code for, in the form that suits it."""
