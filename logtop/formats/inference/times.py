"""Which column is the request's time. Others say when a file was changed, or when a route or a user was made."""

import re

from aggregators.columns.timestamps import ZONES
from logtop.formats.inference.assignment import RoleAssignment
from logtop.formats.inference.column import SampledColumn, ValueKind
from logtop.formats.values.times import are_in_order

_EPOCH_HINT = "time|ts|date|epoch|msec|at$"
_OFFSET = rf"^(?:(?:GMT|UTC)?[+-][01][0-9](?::?[0-9]{{2}})?|{'|'.join(ZONES)})$"
_ZONED = r"(?:Z|[+-][0-9]{2}:?[0-9]{2})$"


def give_time(assignment: RoleAssignment) -> None:
    """Assigns the request's time, and its date and zone if they have columns of their own."""
    if "time" not in assignment.settled:
        _keep_those_that_move(assignment)
        _by_values(assignment)
    time, following = assignment["time"], assignment.beside(assignment["time"], 1)
    is_unzoned = time and time.kind is not ValueKind.EPOCH and not time.share(rf"{_ZONED}|[0-9] [A-Z]{{3}}")
    if is_unzoned and following and following.share(_OFFSET) == 1 and len(following.distinct) <= 2:
        assignment.give("utc_offset", following, "it follows a time that has no zone")


def _candidates(assignment: RoleAssignment) -> list[SampledColumn]:
    epochs = filter(_is_close_together, assignment.free(ValueKind.EPOCH, hint=_EPOCH_HINT))
    found = [column for column in (*assignment.free(ValueKind.TIME), *epochs) if not column.is_often_blank]
    return sorted(found, key=lambda column: assignment.is_apart(column, "time"))


def _keep_those_that_move(assignment: RoleAssignment) -> None:
    """Takes the role from a column that is named as a time but stands still, while another advances."""
    named = assignment.roles.get("time", [])
    rivals = [column for column in (*named, *_candidates(assignment)) if column.kind is not ValueKind.CLOCK]
    if len(rivals) < 2 or not named:
        return
    seconds = {column: _count_of_seconds(column) if are_in_order(column.filled.values()) else 0 for column in rivals}

    def is_outdone(column: SampledColumn, rival: SampledColumn) -> bool:
        is_beside = column.filled and column.filled.keys() <= rival.filled.keys()
        is_of_another = assignment.is_apart(column, "time") and not assignment.is_apart(rival, "time")
        is_made_at = is_of_another and re.search("(?i)creat|updat", column.label)
        return bool(is_beside and (seconds[rival] > max(2, 3 * seconds.get(column, seconds[rival])) or is_made_at))

    assignment.keep("time", [column for column in named if not any(is_outdone(column, rival) for rival in rivals)])


def _count_of_seconds(column: SampledColumn) -> int:
    is_epoch = column.kind is ValueKind.EPOCH
    return len({text[:10] if is_epoch else re.sub(r"(:[0-9]{2})[.,][0-9]+", r"\1", text) for text in column.distinct})


def _by_values(assignment: RoleAssignment) -> None:
    if (clock := assignment["time"]) and clock.kind is not ValueKind.CLOCK and clock.cells:
        return
    likeliest = _likeliest(_candidates(assignment))
    times, epochs = ([each for each in likeliest if each.kind is kind] for kind in (ValueKind.TIME, ValueKind.EPOCH))
    dates, clocks = assignment.free(ValueKind.DATE), assignment.free(ValueKind.CLOCK)
    if dates and clocks:
        times = [each for each in times if not each.has_blanks and are_in_order(each.filled.values())]
    if times and not clock:
        zoned = [column for column in times if column.share(_ZONED) > 0.5]
        assignment.give("time", (zoned or times)[0], "its values are dates with times")
    elif dates and assignment.lacks("date") and (clock or clocks or assignment.is_a_line):
        assignment.give("date", dates[0], "its values are dates")
    elif epochs and not clock:
        assignment.give("time", epochs[0], "its values are Unix times")
    if assignment.lacks("time") and not assignment.lacks("date") and clocks:
        assignment.give("time", clocks[0], "its values are times of day")


def _likeliest(columns: list[SampledColumn]) -> list[SampledColumn]:
    """Prefers the columns that advance from line to line and are never blank, as a request's time does."""
    if len(columns) > 1:
        columns = [column for column in columns if are_in_order(column.filled.values())] or columns
        columns = [column for column in columns if _count_of_seconds(column) > 1] or columns
    return [column for column in columns if not column.has_blanks] or columns


def _is_close_together(epochs: SampledColumn) -> bool:
    """Whether Unix times lie within two years of each other, unlike ids that happen to have as many digits."""
    seconds = sorted(int(text[:10]) for text in epochs.filled.values() if text[:10].isdigit())
    return seconds[-1 - len(seconds) // 10] - seconds[len(seconds) // 10] < 2 * 365 * 86_400
