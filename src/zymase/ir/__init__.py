"""The intermediate representation: SSA values, a closed table of ops, and regions."""
