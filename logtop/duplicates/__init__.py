"""Keeps a request from counting twice when it turns up in a second file: a copy, an extract or an edited log."""
