"""A finished count as text, JSON, CSV, HTML or a Hadoop-style folder."""
