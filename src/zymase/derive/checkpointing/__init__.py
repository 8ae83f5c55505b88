"""Running loops again instead of taping them: which loops, under what budget, and on what schedule."""
