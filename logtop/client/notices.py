"""Warnings and notes that are shown beside the figures."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

#: Of a longer reason for skipping a file, only the first sentence is told.
_LONGEST_REASON = 130


class Topic(Enum):
    """What a notice is about, which decides where each output puts it."""

    #: An input is no longer read.
    FAILURE = auto()
    #: Lines are known to be missing.
    GAP = auto()
    #: A pipe has ended.
    ENDED = auto()
    #: Something that affects how the figures should be read.
    NOTE = auto()
    #: Something is amiss with the inputs.
    WARNING = auto()
    #: A whole file is left out.
    SKIPPED = auto()


class HostState(StrEnum):
    """How the reading of another machine's logs stands."""

    CONNECTING = auto()
    LIVE = auto()
    #: Its link is too slow for it to catch up soon.
    BEHIND = auto()
    DOWN = auto()


@dataclass(frozen=True)
class Notice:
    """One sentence for the user. Gaps and skipped files name their `file` apart from the `text`."""

    topic: Topic
    text: str
    file: str = ""
    #: A line of the input, to show below it.
    excerpt: str = ""
    #: It is a warning that an input cannot be read just now, and is being tried again.
    is_outage: bool = False

    def __str__(self) -> str:
        """The whole sentence, with its file."""
        if self.topic is Topic.SKIPPED:
            reason = self.text if len(self.text) < _LONGEST_REASON else self.text.partition(". ")[0]
            return f"skipped {self.file}: {reason}".removesuffix(".")
        return f"gap in {self.file}: {self.text}" if self.topic is Topic.GAP else self.text


def about(notices: Iterable[Notice], *topics: Topic) -> list[Notice]:
    """Returns the notices that have one of these topics."""
    return [notice for notice in notices if notice.topic in topics]


def warnings(texts: Iterable[str]) -> list[Notice]:
    """Makes a warning of each text."""
    return [Notice(Topic.WARNING, text) for text in texts]


def outages(texts: Iterable[str]) -> list[Notice]:
    """Makes a warning of each text, marked as being about an input that cannot be read just now."""
    return [Notice(Topic.WARNING, text, is_outage=True) for text in texts]
