"""The dates in the names of objects, by which a listing passes over those that are too old to matter."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from aggregators.columns.timestamps import DAY

_DATE = re.compile(
    r"(?<![0-9A-Za-z])(20[0-9]{2})(/\w+=|[/-]|)([01][0-9])(/\w+=|[/-]|)([0-3][0-9])"
    # Only a day's folder or an hour's file is sure to end with its day. A file named for a day may hold a week.
    r"(?=/|[-_T][0-2][0-9](?:[0-9]{2}){0,2}(?![0-9]))"
)
#: A name may be in any time zone, and a request is logged a little after its time.
MARGIN = DAY


@dataclass(frozen=True)
class NamedDate:
    """The day that an object is named for."""

    #: The Unix time at which that day begins in UTC.
    start: float
    _match: re.Match[str]

    def is_before(self, since: float) -> bool:
        """Tells whether all of the object's requests must be from before a Unix time."""
        return self.start + DAY + MARGIN <= since

    def name_for(self, since: float) -> str:
        """Returns how the names of its log begin on the first day that is not before a Unix time."""
        day, match = datetime.fromtimestamp(since - MARGIN, UTC), self._match
        return f"{match.string[: match.start()]}{day:%Y}{match[2]}{day:%m}{match[4]}{day:%d}"


def date_in(name: str) -> NamedDate | None:
    """Finds the first date in a name, as in `2024/03/05/`, `dt=2024-03-05/` or `E2QW.2024-03-05-12.ab12.gz`."""
    if match := _DATE.search(name):
        with suppress(ValueError):
            return NamedDate(datetime(int(match[1]), int(match[3]), int(match[5]), tzinfo=UTC).timestamp(), match)
    return None
