"""What the columns of a log mean, going by what their values are."""
