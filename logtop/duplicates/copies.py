"""Remembers which files have been found to be copies of each other."""

from collections import defaultdict
from collections.abc import Iterable

from logtop.sources.follow.names import is_backup, log_of


class KnownCopies:
    """Pairs of files of which one is a copy of the other, by name. A store keeps the `pairs` from run to run."""

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        #: For a file, those that it is paired with.
        self.files: defaultdict[str, set[str]] = defaultdict(set)
        #: The same for the logs that those files belong to, whose rotations have other names.
        self.logs: defaultdict[str, set[str]] = defaultdict(set)
        for name, other in pairs:
            self.note(name, other, is_copy=True)

    @property
    def pairs(self) -> tuple[tuple[str, str], ...]:
        """Each pair once, in order."""
        return tuple(sorted((name, other) for name, others in self.files.items() for other in others if name < other))

    def note(self, name: str, other: str, *, is_copy: bool) -> None:
        """Adds or removes a pair. Two rotations of one log are never kept as a pair, since their names do not last."""
        change = set.add if is_copy else set.discard
        if log_of(other) != log_of(name) or is_backup(other) != is_backup(name):
            for one, two in ((name, other), (other, name)):
                change(self.files[one], two)
                change(self.logs[log_of(one)], log_of(two))
