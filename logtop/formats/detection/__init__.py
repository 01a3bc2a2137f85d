"""Which format some lines are in."""
