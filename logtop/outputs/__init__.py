"""Answers as text, JSON, CSV, HTML, a Hadoop-style folder or a command."""
