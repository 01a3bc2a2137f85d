"""The errors that are shown to the user as a line or two, with no traceback."""

import errno

_TEMPORARY = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE, errno.ENOMEM}


class InputError(Exception):
    """Raised when an input is missing, unreadable, damaged or not recognised. `excerpt` is a line of it to show."""

    exit_status = 1

    def __init__(self, message: str, excerpt: str = "") -> None:
        super().__init__(message)
        self.excerpt = excerpt


class TemporaryError(InputError):
    """Raised when space, memory, file descriptors or another machine are lacking, so the same step may work later."""


class UsageError(Exception):
    """Raised when a command asks for something that cannot be done."""

    exit_status = 2
    excerpt = ""


def failure_of(error: OSError, message: str) -> InputError:
    """Wraps an OSError as a TemporaryError if trying again may help, or else as an InputError."""
    return TemporaryError(message) if error.errno in _TEMPORARY else InputError(message)


def damaged(name: str, codec: str, reason: object) -> InputError:
    """Makes the error for a compressed or a Parquet file that cannot be read to its end."""
    return InputError(f"{name}: damaged {codec} data ({reason}). Fetch the file again, or leave it out.")


def explained(error: BaseException) -> InputError | UsageError:
    """Turns any exception into one that can be shown to the user. An unexpected one is an internal error."""
    if isinstance(error, InputError | UsageError):
        return error
    if isinstance(error, OSError):
        way_out = " Raise the limit with ulimit -n." if error.errno == errno.EMFILE else ""
        return InputError(f"{error.filename or 'output'}: {(error.strerror or str(error)).lower()}.{way_out}")
    return InputError(str(error) if isinstance(error, OverflowError) else f"internal error: {error!r}")
