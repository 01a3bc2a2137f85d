"""Scripts that make the files kept in the repository."""
