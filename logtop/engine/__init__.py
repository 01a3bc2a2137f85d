"""From the user's options to figures: the plan, the read loop, and the counting."""
