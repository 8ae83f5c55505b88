"""From Python to IR: an interpreter of the AST, with arrays that record what is done to them."""
