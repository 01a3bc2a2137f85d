"""Which whole number is the size of the response. It may as well be the request's length, a port or microseconds."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import StatisticsError, correlation, median, median_low

from logtop.formats.inference.assignment import RoleAssignment
from logtop.formats.inference.clients import usual_place
from logtop.formats.inference.column import ENOUGH, SampledColumn, ValueKind

_COMMON = "it follows the status, as in the common format"
#: Among this many distinct sizes, some would be small.
_MANY = 60
_HINT = "size|byte|len|sent|body|大小|字节"
_PATH = re.compile("/[^ ?]*")
_STATIC_FILE = re.compile(r"/[^ ?]*\.(?:css|js|png|jpe?g|gif|ico|svg|webp|woff2?)(?=[ ?]|$)")
#: To nginx it is the request's, and to most applications the response's.
_EITHERS = re.compile(r"(?i)^content.?length$")


@dataclass(eq=False)
class Numbers:
    """Tests how a column of whole numbers relates to the rest of its lines, to tell whether it is the size."""

    column: SampledColumn
    assignment: RoleAssignment

    @cached_property
    def values(self) -> dict[int, float]:
        """The number in each line. A blank counts as 0, since Apache writes a size of 0 as a dash."""
        return dict.fromkeys(self.column.cells, 0.0) | self.column.numbers

    @cached_property
    def ordered(self) -> list[float]:
        """The values in ascending order."""
        return sorted(self.values.values())

    def _texts(self, role: str) -> dict[int, str]:
        return defaultdict(str, column.cells if (column := self.assignment[role]) else {})

    @cached_property
    def _request_lengths(self) -> dict[int, int]:
        sent = [self._texts(role) for role in ("request", "url", "agent", "referrer")]
        return {line: sum(len(texts[line]) for texts in sent) for line in self.values}

    def _with_method(self, beginning: str) -> set[int]:
        """The lines whose method begins so."""
        request, method = self._texts("request"), self._texts("method")
        return {line for line in self.values if (request[line] or method[line]).startswith(beginning)}

    @cached_property
    def bodiless(self) -> list[float]:
        """The values for responses that have no body: 204, 304, 499 and those to HEAD."""
        status, heads = self._texts("status"), self._with_method("HEAD")
        return [value for line, value in self.values.items() if status[line] in ("304", "204", "499") or line in heads]

    @property
    def is_wide(self) -> bool:
        """Whether the values vary at least fourfold and reach 1,000, as sizes do."""
        low, high = self.ordered[len(self.ordered) // 10], self.ordered[-1 - len(self.ordered) // 10]
        return high >= 4 * max(low, 1) and self.ordered[-1] >= 1000

    @property
    def is_a_port(self) -> bool:
        """Whether the values lie in the range of clients' ports, and do not go with the page."""
        return self.ordered[0] >= 1024 and 55_000 <= self.ordered[-1] < 65_536 and not self.follows_the_page

    @property
    def is_a_counter(self) -> bool:
        """Whether the values mostly rise from line to line, as the numbers of connections do."""
        steps = [later - earlier for earlier, later in pairwise(self.values.values()) if later != earlier]
        return len(steps) >= ENOUGH and sum(step > 0 for step in steps) >= 0.8 * len(steps)

    @cached_property
    def follows_the_request(self) -> bool:
        """Whether it grows with the text that the client sent and is never less, as the request's length would."""
        lengths, uploads = self._request_lengths, self._with_method("P")
        lines = [line for line, value in self.values.items() if value and line not in uploads]
        if len({lengths[line] for line in lines}) < 4 or any(self.values[line] < lengths[line] for line in lines):
            return False
        try:
            together = correlation([self.values[line] for line in lines], [lengths[line] for line in lines])
        except StatisticsError:
            return False
        rest = sorted(self.values[line] - lengths[line] for line in lines)
        has_few_sets_of_headers = 4 * len(set(rest)) <= len({self.values[line] for line in lines})
        return has_few_sets_of_headers or (together > 0.7 and rest[-1] - rest[0] < 400)

    @cached_property
    def follows_the_page(self) -> bool:
        """Whether the same request with the same status mostly has the same value."""
        request, url, status = map(self._texts, ("request", "url", "status"))
        groups: dict[tuple[str, str], Counter[float]] = defaultdict(Counter)
        for line, value in self.values.items():
            groups[request[line] or url[line], status[line]][value] += 1
        repeats = sum(group.total() - 1 for group in groups.values())
        alike = sum(max(group.values()) - 1 for group in groups.values())
        return repeats >= ENOUGH and alike >= 0.7 * repeats and len(set(self.ordered)) >= 3 and self.ordered[-1] >= 100

    def _share_alike(self, path: re.Pattern[str], least: int) -> float | None:
        """How often such a path, sent whole, has nearly its usual value. None with fewer than `least` repeats."""
        request, url, status = map(self._texts, ("request", "url", "status"))
        by_path, others = defaultdict(list), self._with_method("HEAD") | self._with_method("P")
        for line, value in self.values.items():
            if status[line] == "200" and line not in others and (found := path.search(request[line] or url[line])):
                by_path[found[0]].append(value)
        groups = [(median_low(values), values) for values in by_path.values()]
        alike = sum(sum(abs(value - usual) <= 0.03 * usual for value in values) - 1 for usual, values in groups)
        repeats = sum(len(values) - 1 for _, values in groups)
        return alike / repeats if repeats >= least else None

    @property
    def keeps_to_its_path(self) -> bool:
        """A file has one size but for its headers, and most pages differ little."""
        shares = self._share_alike(_STATIC_FILE, 3), self._share_alike(_PATH, 6)
        return any(share and share >= 0.7 for share in shares)

    @property
    def keeps_to_its_status(self) -> bool:
        """Whether a refusal or a redirect mostly has one value, as the server's stock message has one size."""
        status = self._texts("status")
        groups: dict[str, Counter[float]] = defaultdict(Counter)
        for line, value in self.values.items():
            # Quick answers all take a few milliseconds, and those that time out take the same time.
            if status[line].startswith(("3", "4")) and status[line] not in ("408", "499") and value:
                groups[status[line]][value] += 1
        repeats = sum(group.total() - 1 for group in groups.values())
        alike = sum(count - 1 for group in groups.values() for value, count in group.most_common(1) if value >= 9)
        return repeats >= 3 and alike >= 0.9 * repeats

    @cached_property
    def is_disproven(self) -> bool:
        """Whether the values show that it is not the size.

        A static file's size repeats. But test tools make sizes up, so the column must also look like something else.
        """
        usual, alike = median(self.ordered), self._share_alike(_STATIC_FILE, 2)
        has_bodies = bool(self.bodiless) and all(self.bodiless) and max(self.bodiless) > min(1000, usual / 5)
        if has_bodies and self._follows_the_client and not self.follows_the_page:
            return True
        if alike is None or alike > 0.4 or (self.bodiless and not any(self.bodiless)):
            return False
        is_tiny = self.ordered[len(self.ordered) // 4] < 100 and usual < 1000
        return self.ordered[-1] > 4 * usual and (has_bodies or is_tiny or not _is_common(self.assignment))

    @property
    def _follows_the_client(self) -> bool:
        """Whether each client has a value of its own, as with a user's id."""
        clients = self._texts("ip")
        pairs = {(clients[line], value) for line, value in self.values.items()}
        return 5 <= len(pairs) == len(dict(pairs)) == len(set(self.ordered)) <= len(self.values) / 2

    @property
    def is_small_without_a_body(self) -> bool:
        """Whether responses with no body all have small values, and the usual response a larger one."""
        bodiless, usual = self.bodiless, median(self.ordered)
        return len(bodiless) >= 3 and usual >= 50 and max(bodiless) < min(600, 0.8 * usual)

    @property
    def is_proven(self) -> bool:
        """Whether the values alone show that it is the size of the response."""
        is_likely = self.is_small_without_a_body and not self.is_disproven
        follows_the_file = self.is_wide and self.keeps_to_its_path
        return (is_likely or self.follows_the_page or follows_the_file) and not self.follows_the_request

    @property
    def is_large_without_a_body(self) -> bool:
        """Whether responses with no body usually have values over 1,000, which no size would."""
        return len(self.bodiless) >= 3 and median(self.bodiless) > 1000

    @property
    def is_like_a_duration(self) -> bool:
        """Milliseconds are small. Microseconds have a long tail, or lie close together; and unlike sizes, a floor."""
        usual, count = median(self.ordered), len(set(self.ordered))
        if usual < 1000:
            return count >= (3 if usual < 100 else ENOUGH)
        has_a_tail = self.ordered[-1] > 4 * usual and self.ordered[len(self.ordered) // 20] > usual / 40
        is_narrow = count >= _MANY and self.ordered[0] > usual / 4
        return is_narrow or (count >= 2 * ENOUGH and has_a_tail and self.ordered[0] > 0)

    @property
    def is_like_an_id(self) -> bool:
        """Whether it goes with the client, or is drawn from the numbers of one length or evenly from a vast range."""
        low, high = (len(str(int(self.ordered[end]))) for end in (0, -1))
        is_drawn = low == high >= 5 and len(set(self.ordered)) >= (_MANY if high == 5 else ENOUGH)
        count, least, most = len(self.ordered), self.ordered[0], self.ordered[-1]
        is_even = all(
            abs(value - least - place * (most - least) / count) < 0.15 * (most - least)
            for place, value in enumerate(self.ordered)
        )
        is_vast = len(set(self.ordered)) >= _MANY and median(self.ordered) > 100_000
        return is_drawn or (is_even and is_vast) or self._follows_the_client

    @property
    def is_like_a_requests_length(self) -> bool:
        """Whether it varies only as little as headers do, whatever was asked for and whatever the answer."""
        low, high = self.ordered[0], self.ordered[-1 - len(self.ordered) // 10]
        is_long_enough = all(value >= max(60, self._request_lengths[line]) for line, value in self.values.items())
        is_varied = len(set(self.ordered)) > min(ENOUGH, len(self.ordered) // 2) and len(self.ordered) > 1
        ignores_the_answer = len(self.bodiless) >= 3 and median(self.bodiless) >= 0.5 * median(self.ordered)
        is_narrow = high < (4000 if ignores_the_answer else min(3 * low, 4000))
        return is_long_enough and is_varied and is_narrow and not self.follows_the_page


def give_size(assignment: RoleAssignment) -> None:
    """Assigns the size of the response to one of the columns of whole numbers, or records a doubt."""
    if not assignment.lacks("bytes"):
        return
    integers = assignment.free(ValueKind.INTEGER, hint=_HINT)
    free = [column for column in integers if not column.has_lists and not column.unit]
    own = [column for column in free if not assignment.is_apart(column, "bytes") and not _EITHERS.search(column.label)]
    following = assignment.beside(assignment["status"], 1)
    codes = [column for column in own if column.holds_statuses and len(column.distinct) > 1]  # such as an upstream's
    candidates = [Numbers(column, assignment) for column in own if column is following or column not in codes]
    usual = next((numbers for numbers in candidates if numbers.column is following), None)
    hinted = [numbers for numbers in candidates if len(numbers.column.label) > 2]
    if not assignment.is_a_line and not candidates:  # under a name that says nothing, only proof will do
        unnamed = (
            Numbers(column, assignment) for column in assignment.free(ValueKind.INTEGER) if len(column.label) <= 2
        )
        candidates = [numbers for numbers in unnamed if numbers.is_proven]
    found = (_among_many if assignment.height >= ENOUGH else _among_few)(candidates, usual)
    if len(hinted) == 1 and (hinted[0].is_proven or not any(numbers.is_proven for numbers in candidates)):
        assignment.give("bytes", hinted[0].column, "its name suggests it, and its values are whole numbers")
    elif following and following.kind is ValueKind.BLANK and is_stock(assignment) and not candidates:
        assignment.give("bytes", following, _COMMON)
    elif found and not _needs_proof(found[0], candidates):
        assignment.give("bytes", found[0].column, found[1])
    else:
        assignment.doubt("bytes", free)


def is_stock(assignment: RoleAssignment) -> bool:
    """Whether the time, the request, the status and one more column stand as in the common and combined formats."""
    after = assignment.beside(assignment["status"], 2)
    return _is_in_order(assignment) and (after is None or (after.is_quoted and not after.numbers))


def _is_in_order(assignment: RoleAssignment) -> bool:
    """Whether the time, the request and the status follow one another, as in the common format."""
    request, status = assignment["request"], assignment["status"]
    return bool(
        request and assignment.beside(request, -1) is assignment["time"] and assignment.beside(request, 1) is status
    )


def _is_common(assignment: RoleAssignment) -> bool:
    """The client too stands as in the common format, whose size is believed unless the values disprove it."""
    return is_stock(assignment) and usual_place(assignment) is not None


def _is_in_a_known_place(assignment: RoleAssignment) -> bool:
    """Whether the status is followed by the common format's last column, or by the last three of the combined one."""
    after = assignment.beside(assignment["status"], 2)
    is_combined = is_stock(assignment) and assignment["agent"] is not None
    is_combined = is_combined and assignment.beside(after, 1) is assignment["agent"]
    begins_as_common = _is_in_order(assignment) and usual_place(assignment) is not None
    return is_combined or (begins_as_common and not (after and after.numbers))


def _needs_proof(numbers: Numbers, candidates: list[Numbers]) -> bool:
    """Outside the known formats, a place is too little for what looks like an id, or like the line's only duration."""
    assignment = numbers.assignment
    follows_the_status = numbers.column is assignment.beside(assignment["status"], 1)
    if (follows_the_status and _is_common(assignment)) or numbers.is_proven:
        return False
    rivals = (other for other in candidates if other.is_wide or other.is_like_a_duration)
    if not numbers.keeps_to_its_status and any(other.keeps_to_its_status for other in rivals):
        return True
    # Apache's users put %D after the size. In a layout of one's own, two such numbers may be in either order.
    has_others = _has_other_durations(assignment) or (
        follows_the_status
        and _is_in_order(assignment)
        and any(other.is_like_a_duration for other in candidates if other is not numbers)
    )
    is_no_duration = (
        has_others or numbers.keeps_to_its_status or (follows_the_status and _is_in_a_known_place(assignment))
    )
    is_like_another = numbers.is_like_an_id or (numbers.is_like_a_duration and not is_no_duration)
    return numbers.is_a_counter or (is_like_another and not numbers.keeps_to_its_path)


def _among_many(candidates: list[Numbers], usual: Numbers | None) -> tuple[Numbers, str] | None:
    possible = [numbers for numbers in candidates if not numbers.follows_the_request and not numbers.is_disproven]
    proven = [numbers for numbers in possible if numbers.is_proven]
    if best := usual if usual in proven else _of_one_thing(proven):
        return best, "it is small when there is no body" if best.is_small_without_a_body else "a page keeps its value"
    wide = [n for n in possible if n.is_wide and not n.is_a_port and not n.is_a_counter and not n.column.has_blanks]
    rivals = [numbers for numbers in wide if numbers is not usual]
    if usual and usual in possible and not proven and not _is_misplaced(usual, rivals, len(candidates)):
        return usual, _COMMON
    if proven or not (best := _of_one_thing(rivals)) or best.is_large_without_a_body:
        return None
    # With no other duration in the line, it may be Apache's microseconds.
    is_a_duration = not _has_other_durations(best.assignment) and (
        usual in possible or median(best.ordered) < 1000 or best.column.share("000$") > 0.9
    )
    return None if is_a_duration else (best, "of the whole numbers, only it varies as sizes do")


def _has_other_durations(assignment: RoleAssignment) -> bool:
    return any(column.kind in (ValueKind.DECIMAL, ValueKind.SPAN) or column.unit for column in assignment.columns)


def _is_misplaced(usual: Numbers, rivals: list[Numbers], count: int) -> bool:
    is_stock_layout = is_stock(usual.assignment)
    if usual.is_a_port and (usual.ordered[0] >= 32_768 or rivals):
        return True
    if rivals and not usual.is_wide:
        is_steady = len(set(usual.ordered)) < ENOUGH and not _has_other_durations(usual.assignment)
        return not (is_stock_layout and is_steady)
    if rivals:
        middle = median(usual.ordered)
        is_far_less = middle < 1000 and any(median(rival.ordered) > 10 * middle for rival in rivals)
        return usual.is_a_counter or (is_far_less and not is_stock_layout)
    if is_stock_layout and count == 1:
        status = usual.assignment["status"]
        has_errors = status is not None and status.share("^[345]") > 0.03
        low, high = usual.ordered[0], usual.ordered[-1]
        return has_errors and usual.is_like_a_requests_length and 300 <= low > high / 2 and not usual.is_a_counter
    return usual.is_like_a_requests_length


def _of_one_thing(candidates: list[Numbers]) -> Numbers | None:
    """Picks the plainest column if all are the size: with headers, without them, or as the upstream sent it."""
    if not candidates:
        return None
    best = min(candidates, key=lambda numbers: (numbers.column.has_blanks, sum(numbers.ordered)))
    differences = (
        abs(value - best.values[line]) for other in candidates for line, value in other.column.numbers.items()
    )
    return best if max(differences) < 1000 else None


def _among_few(candidates: list[Numbers], usual: Numbers | None) -> tuple[Numbers, str] | None:
    if not usual:
        return None
    low, high = usual.ordered[0], usual.ordered[-1]
    is_doubtful = usual.is_like_a_requests_length or (low >= 32_768 and high < 61_000 and low != high)
    if len(candidates) == 1 or _of_one_thing(candidates) is usual:
        is_sure = is_stock(usual.assignment) or not is_doubtful
    else:  # a process id or a port is the same on every line, and a connection's number nearly so
        is_steady = len(usual.ordered) > 1 and low > 0 and high - low < 10
        is_sure = is_stock(usual.assignment) and not is_doubtful and not is_steady
    return (usual, _COMMON) if is_sure else None
