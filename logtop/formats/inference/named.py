"""Assigns roles by the names of columns. A name is evidence, which the values can overrule."""

import re
from collections.abc import Iterable
from statistics import median

from logtop.formats.inference.assignment import RoleAssignment
from logtop.formats.inference.column import SampledColumn, ValueKind
from logtop.formats.inference.durations import HINT, may_be_milliseconds
from logtop.formats.inference.hosts import is_a_machine
from logtop.formats.objects import NESTED
from logtop.formats.values.names import (
    DURATIONS,
    dimension_name,
    is_someone_elses,
    may_be_the_whole_time,
    role_of,
)
from logtop.formats.values.times import SERIAL_DATE

_NUMBERS = (ValueKind.INTEGER, ValueKind.DECIMAL, ValueKind.EPOCH)
_TIMES = (ValueKind.TIME, ValueKind.EPOCH, ValueKind.CLOCK, ValueKind.DATE)
#: For each role, the kinds of value that rule it out.
_CANNOT_BE = {
    "ip": (ValueKind.TIME, ValueKind.PATH, ValueKind.URL, ValueKind.REQUEST, ValueKind.AGENT, ValueKind.DECIMAL),
    "url": (ValueKind.TIME, ValueKind.ADDRESS, ValueKind.AGENT, ValueKind.DECIMAL),
    "method": (*_NUMBERS, ValueKind.PATH),
    "referrer": (*_NUMBERS, ValueKind.AGENT, ValueKind.TIME),
    "agent": (*_NUMBERS, ValueKind.ADDRESS, ValueKind.URL, ValueKind.TIME),
    "host": (*_NUMBERS, ValueKind.PATH, ValueKind.TIME),
    "forwarded": (*_NUMBERS, ValueKind.TIME),
    "bytes": (ValueKind.EPOCH, ValueKind.TIME, ValueKind.ADDRESS),
}

#: Other things than the request have these too, so they are given last, when it is known which object is the request.
_SHARED = ("bytes", "host", *DURATIONS)
_HOST_HEADER = re.compile(r"(?i)(?:http|v|virtual|req|request|original|headers).?host$|authority$")


def give_chosen(assignment: RoleAssignment, chosen: Iterable[tuple[str, str]], reason: str) -> None:
    """Assigns roles from (role, name) pairs that are not to be doubted. A role that is decided stays as it is."""
    for role, name in chosen:
        role = "url" if role == "page" else role
        spellings = (name, dimension_name(name), re.sub("^column_", "text_", name), re.sub("^text_", "column_", name))
        matches = [column for column in assignment.columns if column.name in spellings or column.label == name]
        matches += [column for column in assignment.columns if column.label and dimension_name(column.label) == name]
        for column in matches[:1]:
            assignment.settle("request" if role == "url" and column.kind is ValueKind.REQUEST else role, column, reason)


def give_by_name(assignment: RoleAssignment) -> None:
    """Assigns each role to the columns whose names suggest it, unless their values rule that out."""
    taken = [columns[0] for columns in assignment.roles.values()]
    named = [
        (found, column) for column in assignment.columns if column not in taken and (found := role_of(column.label))
    ]
    checked = [(_checked(role, column, assignment), role, rank, column) for (role, rank), column in named]
    checked.sort(key=lambda entry: (entry[0] in _SHARED, entry[0] != entry[1], entry[2], entry[3].label.count(".")))
    for role, _, _, column in checked:
        is_second_unit = role in DURATIONS and role not in assignment.roles and _overlaps(column, assignment)
        if (
            role
            and role not in assignment.settled
            and not is_second_unit
            and not _is_of_another(role, column, assignment)
        ):
            assignment.give(role, column, "by its name, which its values bear out")


def _is_of_another(role: str, column: SampledColumn, assignment: RoleAssignment) -> bool:
    """Whether it is the size, the host or the duration of something other than the request."""
    if role in _SHARED and assignment.is_apart(column, role):
        return True
    if role == "host" and column.label.lower() == "host":  # the machine, if the Host header says something else
        headers = [other for other in assignment.unused(ValueKind.HOST) if _HOST_HEADER.search(other.label)]
        asked = {text.partition(":")[0] for header in headers for text in header.distinct}
        # Shippers add such a key. In a line of text it is the server's own $host.
        return (
            asked.isdisjoint(column.distinct)
            if asked
            else not assignment.is_a_line and is_a_machine(column, assignment)
        )
    if role in DURATIONS and is_someone_elses(column.label) and assignment.lacks(role):
        # An upstream's time stands in for the request's only where nothing else can be that.
        return any(
            may_be_the_whole_time(other.label)
            and (other.kind is ValueKind.SPAN or other.has_three_decimals or re.search(HINT, other.label, re.I))
            for other in assignment.unused(ValueKind.SPAN, ValueKind.DECIMAL, ValueKind.INTEGER)
        )
    return False


def _overlaps(column: SampledColumn, assignment: RoleAssignment) -> bool:
    """Whether a column has values in the same lines as the duration. If not, the log changed from one to the other."""
    return any(
        column.filled.keys() & assignment.roles[role][0].filled.keys() for role in DURATIONS if role in assignment.roles
    )


def _checked(role: str, column: SampledColumn, assignment: RoleAssignment) -> str | None:
    """Gives the role that a column's values allow, when its name suggests `role`. None if there is none."""
    kind = column.kind
    if column.distinct == {NESTED} or role == "utc_offset":
        return None
    if kind is ValueKind.BLANK:
        return None if role == "duration" else role
    if role in DURATIONS:
        return "time" if kind is ValueKind.TIME else _duration(role, column, assignment)
    if role == "date":
        return "time" if kind in (ValueKind.TIME, ValueKind.EPOCH) else role if column.share("[0-9]") > 0.5 else None
    if role == "time":
        is_a_number = kind in _NUMBERS and column.share(f"^(?:{SERIAL_DATE}|[0-9]{{8,}}(?:\\.[0-9]*)?)$") < 0.5
        is_a_time = kind in _TIMES or (column.share("[0-9]") > 0.5 and kind is not ValueKind.SPAN and not is_a_number)
        return role if is_a_time else None
    if role in ("request", "url"):
        is_among_junk = role == "request" and kind is ValueKind.TEXT and column.share(r"^[A-Z]+ |^\\x")
        if kind is ValueKind.REQUEST or is_among_junk:
            return "request"
        is_this_file = len(column.distinct) == 1 and column.share(r"^/(?:var|logs?|data|opt|usr)/.*[._]log$") == 1
        is_ruled_out = kind in _CANNOT_BE["url"] if role == "url" else kind not in (ValueKind.PATH, ValueKind.URL)
        return None if is_ruled_out or is_this_file else "url"
    if role == "status":
        is_plain_name = column.label.lower().endswith(("status", "status_code", "statuscode"))
        pattern = r"^(?:[1-5][0-9]{2}|0+|-1)" if is_plain_name else r"^[1-5][0-9]{2}"
        return role if column.share(pattern + r"(?:[.,]0+| [A-Z].*)?$|^[1-5][.,][0-9]+[eE]") > 0.2 else None
    if role == "bytes" and column.share(r"^[+-]?\d") <= 0.5:
        return None
    if role == "host" and kind is ValueKind.ADDRESS:
        return None  # the client, or the server's own address: the other columns will tell
    if role == "ip" and kind is not ValueKind.ADDRESS and column.label.lower() in ("client", "remote", "peer"):
        return role if kind is ValueKind.HOST else None
    return None if kind in _CANNOT_BE[role] else role


def _duration(role: str, column: SampledColumn, assignment: RoleAssignment) -> str | None:
    if column.kind is ValueKind.SPAN:
        return role
    is_no_number = column.kind in (ValueKind.EPOCH, ValueKind.ADDRESS, ValueKind.PATH) or not column.share(r"\d")
    if column.unit or role == "duration" or is_no_number:
        return None
    # nginx's request_time has three decimals. Applications borrow the name for milliseconds.
    is_unit_unnamed = role == "duration_s" and not re.search(r"(?i)[_(]s\)?$|sec|秒", column.label)
    is_nginx = assignment.has_nginx_names or (assignment.is_a_line and column.has_three_decimals)
    longest_in_seconds = (1, 10, 100)[is_nginx + column.has_three_decimals]
    is_too_long = median(column.numbers.values() or [0]) >= longest_in_seconds
    return None if is_unit_unnamed and (is_too_long or may_be_milliseconds(column, assignment)) else role
