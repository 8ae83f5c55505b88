"""What the reverse sweep needs from the forward one: the plan, its tapes, and their size."""
