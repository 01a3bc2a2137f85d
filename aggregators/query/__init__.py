"""Filters, time ranges and queries, and the running counts that answer a query."""
