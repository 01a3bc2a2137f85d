"""Failures that are told to the user in a line or two."""


class InputError(Exception):
    """An input is missing, unreadable, damaged or not recognised."""

    exit_status = 1


class UsageError(Exception):
    """The command asks for something that cannot be done."""

    exit_status = 2
