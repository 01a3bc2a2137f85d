"""Which column is the time that a request took, and in what unit."""

from statistics import median

from logtop.formats.inference.assignment import RoleAssignment
from logtop.formats.inference.column import ENOUGH, SampledColumn, ValueKind
from logtop.formats.inference.sizes import Numbers
from logtop.formats.splitting.layout import CLF_TIME
from logtop.formats.values.names import duration_in, may_be_the_whole_time, role_of

HINT = "time|dur|took|latency|elaps|cost|service|耗时|时间"
BY_DECIMALS = "it has three decimals, as nginx's seconds do"
#: nginx's clocks for a request and for its upstream can be a tick apart, in seconds.
_TICK = 0.0045
#: nginx can spell a time in only these ways.
_NGINX_TIME = rf"{CLF_TIME}|T[0-9:]{{8}}[+-][0-9]{{2}}:[0-9]{{2}}$|^[0-9]{{10}}\.[0-9]{{3}}$"


def give_duration(assignment: RoleAssignment) -> None:
    """Assigns the duration to a column whose unit can be told, or records a doubt."""
    if assignment.has_duration:
        return
    numbers = assignment.free(ValueKind.DECIMAL, ValueKind.INTEGER, hint=HINT)
    whole = [
        column
        for column in assignment.unused(ValueKind.SPAN, ValueKind.DECIMAL, ValueKind.INTEGER)
        if may_be_the_whole_time(column.label)
        and not assignment.is_apart(column, "duration")
        and (assignment.is_a_line or len(column.label) > 2)
    ]
    with_unit = [column for column in whole if column.unit or column.kind is ValueKind.SPAN]
    is_nginx = assignment.is_a_line or assignment.has_nginx_names
    seconds = [column for column in whole if column.has_three_decimals and (is_nginx or column.share(r"^0\.") > 0.5)]
    doubtful = [
        *assignment.free(ValueKind.SPAN),
        *(column for column in numbers if _may_be_a_duration(column, assignment)),
    ]
    doubtful = list(dict.fromkeys([*with_unit, *seconds, *doubtful]))
    if len(with_unit) == 1 and not _is_mislabelled(with_unit[0]):
        column = with_unit[0]
        assignment.give(duration_in(column.unit) if column.unit else "duration", column, "its unit is written with it")
    elif (
        not with_unit
        and (longest := _longest(seconds))
        and _is_believable(longest, assignment, {*doubtful} - {*seconds})
    ):
        others = ", and it is never less than the others like it" if len(seconds) > 1 else ""
        assignment.give("duration_s", longest, BY_DECIMALS + others)
    elif micros := next((column for column in doubtful if _has_its_seconds_beside_it(column, assignment)), None):
        assignment.give("duration_us", micros, "its whole seconds stand beside it, as Apache's %T beside %D")
    elif doubtful:
        doubtful = [column for column in doubtful if column in whole and len(column.label) > 2] or doubtful
        is_whole, usual = doubtful[0].kind is ValueKind.INTEGER, median(doubtful[0].numbers.values() or [0])
        is_long = usual >= 10 or may_be_milliseconds(doubtful[0], assignment)
        unit = "us" if is_whole and usual >= 2000 else "ms" if is_whole or is_long else "s"
        assignment.doubt(f"duration_{unit}", doubtful)


def _has_its_seconds_beside_it(micros: SampledColumn, assignment: RoleAssignment) -> bool:
    seconds = {line: number // 1_000_000 for line, number in micros.numbers.items()}
    neighbours = filter(None, (assignment.beside(micros, step) for step in (-1, 1)))
    return any(seconds.values()) and any(other.numbers == seconds for other in neighbours)


def _is_mislabelled(column: SampledColumn) -> bool:
    """Whether seconds are labelled as milliseconds, as in `$request_time msec`. No server is that quick."""
    return duration_in(column.unit) == "duration_ms" and column.share(r"^0\.0[0-2][0-9]$") > 0.1


def may_be_milliseconds(column: SampledColumn, assignment: RoleAssignment) -> bool:
    """Whether numbers that look like seconds may be milliseconds, because no request is quick enough.

    The less the lines look like nginx's, the quicker some request must be for them to pass as seconds.
    """
    if not column.numbers or assignment.has_nginx_names:
        return False
    alike = [other for other in assignment.columns if other is column or other.has_three_decimals]
    quickest = min(number for other in alike for number in other.numbers.values() or [1])
    times = [other for other in assignment.columns if other.kind in (ValueKind.TIME, ValueKind.EPOCH)]
    is_named = (role_of(column.label) or ("",))[0] == "duration_s"
    is_like_nginx = any(time.share(_NGINX_TIME) for time in times) if assignment["time"] else assignment["request"]
    if not is_named and not is_like_nginx:
        return quickest >= 0.02  # no program answers in under 20 microseconds
    is_slow = median(column.numbers.values()) >= 1
    if len(column.distinct) < ENOUGH:  # a few requests may all be slow ones
        return is_slow and quickest >= 0.5 and len(column.distinct) > 2
    if is_slow:
        return quickest >= 0.05
    is_common = any(time.share(CLF_TIME) for time in times)
    return quickest >= 0.1 and (not is_common or len(Numbers(column, assignment).bodiless) >= 3)


def _is_believable(seconds: SampledColumn, assignment: RoleAssignment, rivals: set[SampledColumn]) -> bool:
    """Whether these are the request's seconds, and not milliseconds with three decimals or the time to connect."""
    ordered = sorted(seconds.numbers.values()) or [0]
    is_instant = len(ordered) >= ENOUGH and ordered[-1 - len(ordered) // 10] < _TICK
    return median(ordered) < 10 and not (is_instant and rivals) and not may_be_milliseconds(seconds, assignment)


def _longest(columns: list[SampledColumn]) -> SampledColumn | None:
    """Picks the longest duration, but not one that is often missing or a list, as only an upstream's is."""
    own = [column for column in columns if not column.is_often_blank and not column.has_lists]
    longest = max(own, key=lambda column: (not column.has_blanks, sum(column.numbers.values())), default=None)
    if not longest:
        return None
    shorter = (
        value > longest.numbers.get(line, value) + _TICK for column in columns for line, value in column.numbers.items()
    )
    return longest if sum(shorter) <= len(longest.cells) // 50 else None


def _may_be_a_duration(column: SampledColumn, assignment: RoleAssignment) -> bool:
    if not column.numbers:
        return False
    if column.kind is ValueKind.DECIMAL or len(column.label) > 2:
        return True
    numbers = Numbers(column, assignment)
    is_steady = len(column.distinct) == 1 and len(column.cells) > 1
    return not (is_steady or numbers.is_a_port or numbers.is_a_counter or numbers.follows_the_request)
