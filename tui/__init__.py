"""The dashboard: asks a backend for the snapshot of a query, and draws it."""
