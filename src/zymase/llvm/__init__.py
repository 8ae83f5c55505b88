"""Writing, optimising and loading LLVM modules, and the run-time support that they call."""
