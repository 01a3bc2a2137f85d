"""Requests, one to a line, in the columns that say something about this log."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.segment import Segment
from typing_extensions import override

from aggregators.columns.timestamps import DAY
from logtop.client.display import duration_text, fit, size_text, visible
from logtop.client.protocol import Request, Status
from tui.palette import PLAIN
from tui.widgets.line_widget import Line
from tui.widgets.row_list import RowList

#: For each column, the most cells that it may take, and how wide the list must be to show it.
_COLUMNS = {
    "time": (19, 0), "ip": (24, 0), "phone": (15, 0), "status": (3, 0), "method": (7, 0), "duration_ms": (9, 0),
    "bytes": (8, 130), "up": (9, 0), "down": (9, 0), "count": (12, 0), "upstream": (21, 0), "source": (20, 100),
    "host": (24, 100), "province": (18, 150), "page": (70, 0), "key": (90, 0), "word": (60, 0), "agent": (200, 0),
}  # fmt: skip
#: These take no room in a log where they are always the same.
_ONLY_IF_VARIED = ("method", "source", "host", "province", "agent")
_ARROWS = {"up": "↑", "down": "↓"}


def _text(name: str, value: object) -> str:
    if not isinstance(value, int):
        return "-" if value is None else visible(str(value)[:400])
    if name == "duration_ms":
        return duration_text(value)
    return f"{value:,}" if name == "count" else _ARROWS.get(name, "") + size_text(value)


class RequestList(RowList):
    """Draws requests one to a line, with the columns that fit."""

    requests: Sequence[Request] = ()
    status = Status("")
    order, about = "newest", ""
    has_more = False

    @override
    def footnote(self) -> str:
        return super().footnote() + ("+" if self.has_more else "")

    @property
    @override
    def row_count(self) -> int:
        return len(self.requests)

    def _columns(self, width: int) -> Iterator[tuple[str, int]]:
        varied, schema = self.status.varied, self.status.schema
        for name, (most, least_width) in _COLUMNS.items():
            if name == "upstream":
                yield from [(each, most) for each in (schema.upstreams if schema else ()) if each in varied][:1]
            elif width >= least_width and (name in varied or name not in _ONLY_IF_VARIED):
                yield name, most if width >= 100 or name != "ip" else 15

    @override
    def paint_rows(self, first: int, count: int, width: int) -> tuple[Line, Line, list[Line]]:
        colours, shown = self.colours, [request.fields for request in self.requests[first : first + count]]
        title = [
            Segment(f" Requests, {self.order} first ", colours.strong),
            Segment(self.about and f"{self.about} ", colours.accent),
        ]
        lines: list[Line] = [[] for _ in shown]
        room = width
        for name, most in self._columns(width):
            if not shown or name not in shown[0] or room < 6:
                continue
            cells = [_text(name, fields[name]) for fields in shown]
            if name == "time":
                cells = self._times(cells, width)
            size = min(most, room, max(map(cell_len, cells)))
            room -= size + 1
            for line, cell, fields in zip(lines, cells, shown, strict=True):
                style = colours.for_status(cell) if name == "status" else PLAIN
                cell = cell.rjust(size) if isinstance(fields[name], int) else cell
                line.append(
                    Segment(
                        fit(cell, size) + (" " if room > 0 else ""), colours.dim if name in ("time", "agent") else style
                    )
                )
        return title, [], lines

    def _times(self, cells: list[str], width: int) -> list[str]:
        """Shortens times by dropping the zone.

        In a narrow list the year goes too, and the date if the log has only one.
        """
        times, span = [cell.rpartition(" ")[0] or cell for cell in cells], self.status.span
        if width >= 120 or not span or " " not in "".join(times):
            return times
        is_one_day = (span.first + span.utc_offset) // DAY == (span.last + span.utc_offset) // DAY
        return [time[11 if is_one_day else 5 :] or time for time in times]
