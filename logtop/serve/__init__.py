"""A watch over HTTP: the live page, its JSON, and metrics."""
