"""Derivatives as passes over the IR. Reverse mode is forward mode, split and transposed.

`forward.jvp` applies the `rules`. `reverse.split` plans what is saved (`saving`), fits that into a budget
(`checkpointing`), and emits the two `sweeps`. `batching` is `vmap`, `custom` has the user's own rules,
and `blame` follows NaNs for `debug_nans`.
"""
