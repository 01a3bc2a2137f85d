"""What changed. Counts over time suggest stretches (`candidates`), and the rows then give their edges and causes."""
