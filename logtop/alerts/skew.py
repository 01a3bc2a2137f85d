"""Detects a log whose clock differs from this machine's. Rules count back from now, and go wrong on one."""

from logtop.client.display import span_text
from logtop.engine.report import IngestReport

_LEAST_SECONDS = 5


class ClockSkew:
    """Tracks how far the newest line's time was from now, when lines last arrived."""

    def __init__(self) -> None:
        self._read: int | None = None
        self._ahead = self._behind = 0
        self._came_at = 0.0

    def observe(self, ingest_report: IngestReport, now: float) -> None:
        """Updates the skew from the latest report."""
        read = ingest_report.lines.counted + ingest_report.lines.filtered
        if ingest_report.log and self._read is not None and read > self._read:
            self._behind, self._came_at = int(now) - ingest_report.log.last, now
        self._ahead = ingest_report.log.last - int(now) if ingest_report.log else 0
        self._read = max(read, self._read or 0)

    def hides(self, span: int, now: float) -> bool:
        """Tells whether the skew may make the last `span` seconds look quieter than they were."""
        return self._is_ahead(span) or (self._is_behind(span) and now - self._came_at < span)

    def warning(self, span: int) -> str:
        """Returns a warning if the skew matters to a rule with a window of `span` seconds, or else nothing."""
        if not self._is_ahead(span) and not self._is_behind(span):
            return ""
        seconds, way = (self._ahead, "ahead of") if self._is_ahead(span) else (self._behind, "behind")
        step = 900 if seconds > 3000 else 60 if seconds > 60 else 10  # so that it reads the same for a while
        return (
            f"new lines are stamped about {span_text(round(seconds / step) * step)} {way} this machine's clock,"
            " so rules see them late or never. Check the clocks, and --tz"
        )

    def _is_ahead(self, span: int) -> bool:
        return self._ahead > max(_LEAST_SECONDS, span // 10)

    def _is_behind(self, span: int) -> bool:
        return self._behind > max(_LEAST_SECONDS, span)
