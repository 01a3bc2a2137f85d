"""Failures that are told to the user in a line or two."""


class InputError(Exception):
    """An input is missing, unreadable, damaged or not recognised. `excerpt` is a line of it, to show below."""

    exit_status = 1

    def __init__(self, message: str, excerpt: str = "") -> None:
        super().__init__(message)
        self.excerpt = excerpt


class UsageError(Exception):
    """The command asks for something that cannot be done."""

    exit_status = 2
    excerpt = ""


def explained(error: BaseException) -> Exception:
    """Any failure as one that can be told."""
    if isinstance(error, InputError | UsageError):
        return error
    return InputError(str(error) if isinstance(error, OverflowError) else f"internal error: {error!r}")
