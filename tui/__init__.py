"""The dashboard: asks a source for the snapshot of a query, and draws it."""
