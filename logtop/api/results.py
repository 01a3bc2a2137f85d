"""The answers that a `Dataset` gives. They have the names and the values of the command line's JSON."""

import html
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from aggregators.measures.spans import IDLE
from aggregators.query.findings import Review
from logtop.client.notices import Topic
from logtop.engine.report import IngestReport, QueryResult
from logtop.enrich.geo import credit_for
from logtop.outputs import data, terminal

#: After so many seconds with no line, a live log is said to have stopped.
_NOTABLE_SILENCE = 120


class Report:
    """The totals and tables of some requests. It prints as text, and shows as HTML in a notebook."""

    def __init__(self, result: QueryResult, source: str, databases: Sequence[str]) -> None:
        #: For logtop's own outputs: all that was counted, and what the input is called.
        self.result, self.source = result, source
        self._databases = databases

    @cached_property
    def totals(self) -> dict[str, Any]:
        """Each measure over all the requests, and the times of the `first` and the `last` of them."""
        return data.totals_of(self.result)

    @cached_property
    def tables(self) -> dict[str, pl.DataFrame]:
        """A frame for each dimension that was asked for, with the column `key` and then the measures."""
        return {each.table.name: data.frame_of(self.result, each) for each in self.result.snapshot.rankings}

    @cached_property
    def lines(self) -> dict[str, int]:
        """How many lines were `read`, and how many of those were `counted`, `filtered` and `rejected`."""
        return data.lines_of(self.result)

    @cached_property
    def notes(self) -> list[str]:
        """What to know before trusting the figures, such as files that were skipped and gaps in a store."""
        return self.result.remarks(with_rejects=False)

    def to_json(self) -> str:
        """Returns what `--output json` prints."""
        return data.as_json(self.result)

    def to_html(self, title: str | None = None) -> str:
        """Returns these tables as a page that needs no other file."""
        from logtop.outputs.html.page import as_html

        return as_html(self.result, self.source, title, credit_for(self._databases))

    def __repr__(self) -> str:
        return terminal.as_text(self.result, self.source, None, False)

    def _repr_html_(self) -> str:
        # In a frame of its own, the page's styles cannot leak into the notebook's.
        style = "width:100%;height:40rem;border:0;resize:vertical"
        return f'<iframe sandbox title="logtop report" style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'


@dataclass(frozen=True)
class Cause:
    """A key of some field that accounts for a `share`, from 0 to 1, of an episode."""

    field: str
    key: str | None
    share: float


@dataclass(frozen=True)
class Change:
    """An episode of one `kind`: 5xx, 4xx, slow, surge or drop. It has no `end` if it lasts to the end of the log."""

    kind: str
    start: str
    end: str | None
    text: str
    #: How many more requests than usual failed, were slow or came, or how many fewer came.
    requests: int
    causes: list[Cause]
    #: Each of these is a list of dictionaries, with the keys that the JSON has.
    messages: list[dict[str, Any]]
    marks: list[dict[str, Any]]
    effects: list[dict[str, Any]]
    earlier: list[dict[str, Any]]


class Changes(list[Change]):
    """The episodes in a log, with the gravest first. The `notes` say what was looked at."""

    def __init__(self, review: Review, read: IngestReport) -> None:
        from logtop.client.changes import length_text, looked_at_text
        from logtop.outputs.changes import json_episode

        for episode in review.episodes:
            causes = (facts := json_episode(episode, review)).pop("causes")
            self.append(Change(**facts, causes=[Cause(**cause) for cause in causes]))
        #: For logtop's own outputs: all that was found, what was read, and the notes on that.
        self.review, self.read, self.notes_on_the_log = review, read, [each.text for each in read.about(Topic.NOTE)]
        if read.log and _NOTABLE_SILENCE < (silence := int(time.time()) - read.log.last) < IDLE:
            stopped = f"The last line is {length_text(silence)} old. If this log is live, traffic has stopped."
            self.notes_on_the_log.insert(0, stopped)
        self.notes = [looked_at_text(review), *self.notes_on_the_log, *read.remarks(with_notes=False)]
