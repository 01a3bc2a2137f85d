"""Requests as columns: the fields, and the dictionaries that turn their keys into small numbers."""
