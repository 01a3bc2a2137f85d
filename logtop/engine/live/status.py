"""How a watch stands, as a frozen value for other threads."""

import time
from collections.abc import Callable

from aggregators.columns.moments import reading
from logtop.client.notices import Notice, Topic
from logtop.client.protocol import Status
from logtop.engine.anonymizer import without_folders
from logtop.engine.live.engine import Engine

#: Once loaded, a watch says so again only when it is this many bytes behind.
_FAR_BEHIND = 64 << 20


def status_of(engine: Engine, name: str, failure: Exception | None) -> Status:
    """Returns the status of a watch's engine as it is now."""
    ingest_report, feed, coverage = engine.ingest_report(), engine.loop.status, engine.coverage
    kept = (
        [f"counting since {reading(coverage.horizon, coverage.utc_offset):%b %d %H:%M:%S} (--keep)"]
        if coverage.horizon
        else []
    )
    is_loading = engine.is_behind and not failure and (not engine.has_loaded or feed.backlog > _FAR_BEHIND)
    hide: Callable[[str], str] = without_folders if engine.options.is_anonymous else str
    return Status(
        name,
        base_filter=hide(str(engine.options.selection.on(time.localtime().tm_gmtoff))),
        schema=ingest_report.schema if ingest_report.formats else None,
        formats=ingest_report.formats,
        lines=ingest_report.lines,
        span=coverage.counted,
        log_end=coverage.log_end,
        loading=feed.consumed / max(1, feed.consumed + feed.backlog) if is_loading else None,
        has_loaded=engine.has_loaded,
        notices=(*ingest_report.notices, *(Notice(Topic.NOTE, text) for text in kept)),
        failure=hide(str(failure)) if failure else None,
        varied=engine.variety.varied,
        older_files=feed.older_files,
        is_live=feed.is_live,
        hosts=ingest_report.hosts,
        marks=ingest_report.marks,
        has_ended=feed.ended and not engine.loop.is_busy,
    )
