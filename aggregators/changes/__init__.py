"""What changed. Counts over time suggest stretches (`suspects`), and the rows then give their edges and causes."""
