"""Exact, mergeable aggregators over dictionary-encoded rows."""
