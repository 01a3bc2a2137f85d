"""Exact answers from access logs.

    >>> import logtop
    >>> logtop.open("access.log").report(by="page", where="status=5xx").tables["page"]

Only the names in `__all__` are promised. docs/python.md describes them.
"""

from typing import TYPE_CHECKING

from logtop.errors import InputError, UsageError
from logtop.version import __version__

__all__ = ["Cause", "Change", "Changes", "Dataset", "InputError", "Report", "UsageError", "__version__", "open"]

if TYPE_CHECKING:
    from logtop.api.dataset import Dataset, open
    from logtop.api.results import Cause, Change, Changes, Report
else:
    # Polars takes a while to import, and `logtop --help` must not wait for it.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'logtop' has no attribute '{name}'")
        from logtop.api import dataset, results

        return getattr(dataset if name in ("Dataset", "open") else results, name)

    def __dir__() -> list[str]:
        return __all__
