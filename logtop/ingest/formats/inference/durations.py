"""Which column is the time that a request took, and in what unit."""

import re
from statistics import median

from logtop.ingest.formats.inference.casting import Casting
from logtop.ingest.formats.inference.column import Sampled, ValueKind
from logtop.ingest.formats.inference.sizes import Numbers
from logtop.ingest.formats.values.names import duration_in

_HINT = "time|dur|took|latency|elaps|cost|service|耗时|时间"
_NGINX_NAMES = re.compile(r"(?i)^(?:upstream|http_|remote_(?:addr|user)|body_bytes|time_(?:local|iso))")
#: nginx's clocks for a request and for its upstream can be a tick apart, in seconds.
_TICK = 0.0045


def give_duration(casting: Casting) -> None:
    if casting.has_duration:
        return
    numbers = casting.free(ValueKind.DECIMAL, ValueKind.INTEGER, hint=_HINT)
    spans = casting.free(ValueKind.SPAN, hint=_HINT)
    with_unit = [column for column in numbers if column.unit]
    is_nginx = casting.is_a_line or any(_NGINX_NAMES.match(column.label) for column in casting.columns)
    seconds = [column for column in numbers if is_nginx and _is_nginx_seconds(column)]
    if len(spans) + len(with_unit) == 1:
        column = [*spans, *with_unit][0]
        casting.give(duration_in(column.unit) if column.unit else "duration", column, "its unit is written with it")
    elif not spans and not with_unit and (longest := _longest(seconds)):
        others = ", and it is never less than the others like it" if len(seconds) > 1 else ""
        casting.give("duration_s", longest, f"it has three decimals, as nginx's seconds do{others}")
    elif doubtful := [*spans, *(column for column in numbers if _may_be_a_duration(column, casting))]:
        is_whole = doubtful[0].kind is ValueKind.INTEGER
        is_large = is_whole and median(doubtful[0].numbers.values()) >= 2000
        casting.doubt("duration_us" if is_large else "duration_ms" if is_whole else "duration_s", doubtful)


def _is_nginx_seconds(column: Sampled) -> bool:
    has_three_decimals = column.share(r"^(?:-, )*[0-9]+\.[0-9]{3}(?:$|[, ])") >= 0.95
    # Other servers write milliseconds with three decimals.
    return has_three_decimals and not column.unit and median(column.numbers.values() or [0]) < 10


def _longest(columns: list[Sampled]) -> Sampled | None:
    """Every request has a duration, and just one. Only an upstream's can be missing, or a list."""
    own = [column for column in columns if not column.has_blanks and not column.has_lists]
    longest = max(own, key=lambda column: sum(column.numbers.values()), default=None)
    if not longest:
        return None
    shorter = (
        value > longest.numbers.get(line, value) + _TICK for column in columns for line, value in column.numbers.items()
    )
    return longest if sum(shorter) <= len(longest.cells) // 50 else None


def _may_be_a_duration(column: Sampled, casting: Casting) -> bool:
    if not column.numbers:
        return False
    if column.kind is ValueKind.DECIMAL or len(column.label) > 2:
        return True
    numbers = Numbers(column, casting)
    is_steady = len(column.distinct) == 1 and len(column.cells) > 1
    return not (is_steady or numbers.is_a_port or numbers.is_a_counter or numbers.follows_the_request)
