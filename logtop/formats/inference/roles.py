"""Assigns roles to columns: first by name, and then by their values. What cannot be settled is left out."""

import re
from collections.abc import Iterable, Sequence

from aggregators.columns.urls import SCHEME
from logtop.formats.inference.assignment import RoleAssignment
from logtop.formats.inference.clients import give_client
from logtop.formats.inference.column import ENOUGH, SampledColumn, ValueKind
from logtop.formats.inference.durations import give_duration
from logtop.formats.inference.hosts import give_host
from logtop.formats.inference.named import give_by_name, give_chosen
from logtop.formats.inference.sizes import give_size, is_stock
from logtop.formats.inference.times import give_time
from logtop.formats.inference.vendors import give_vendors
from logtop.formats.values.names import DURATIONS
from logtop.formats.values.shapes import LIST_SEPARATOR

Chosen = Iterable[tuple[str, str]]
#: The roles in which no other field takes the place of the one that --field names.
NEVER_REPLACED = ("ip", "bytes", "host", *DURATIONS)
_USUAL_AGENTS = "^Mozilla/|^curl/"
_RETRIES = f"(?:[0-9]{{3}}|-){LIST_SEPARATOR}(?:[0-9]{{3}}|-)"
_COMBINED = "it stands where the combined format has it"


def give_roles(
    columns: Sequence[SampledColumn], chosen: Chosen, known: Chosen = (), *, is_a_line: bool
) -> RoleAssignment:
    """Works out the role of each column. The user's `chosen` and the format's `known` (role, name) pairs go first."""
    assignment = RoleAssignment(columns, is_a_line)
    give_chosen(assignment, chosen, "by --field")
    # Where the named one is missing, another would give the same page or time, but other amounts or visitors.
    for role, _ in chosen:
        if role in NEVER_REPLACED:
            assignment.settle(role, None, "")
    give_chosen(assignment, known, "by the format's definition")
    give_vendors(assignment)
    give_by_name(assignment)
    for step in (give_time, _request, _status, _agent, _referrer, give_client, give_host, give_size, give_duration):
        step(assignment)
    return assignment


def _request(assignment: RoleAssignment) -> None:
    if assignment.lacks("request", "url") and (requests := assignment.free(ValueKind.REQUEST)):
        assignment.give("request", requests[0], "its values are request lines")
    if assignment.lacks("method") and (methods := assignment.free(ValueKind.METHOD)):
        assignment.give("method", methods[0], "its values are HTTP methods")
    if not assignment.lacks("request", "url"):
        return
    junk, status = assignment.beside(assignment["time"], 1), assignment.beside(assignment["time"], 2)
    paths = assignment.free(ValueKind.PATH) or [
        column
        for column in assignment.free(ValueKind.URL, hint="" if assignment.is_a_line else "ur[li]|link|page|址|页")
        if not column.has_blanks and not re.search("ref|来", column.label.lower())
    ]
    is_before_status = status and status.holds_statuses and not assignment["method"]
    if junk and junk.is_quoted and junk.kind in (ValueKind.BLANK, ValueKind.TEXT) and is_before_status:
        assignment.give("request", junk, _COMBINED)
    elif found := _requested(paths, assignment):
        assignment.give("url", *found)
    else:
        assignment.doubt("url", paths)


def _requested(paths: list[SampledColumn], assignment: RoleAssignment) -> tuple[SampledColumn, str] | None:
    def pages(column: SampledColumn) -> list[str]:
        return [text.partition("?")[0] for text in column.cells.values()]

    def is_a_file_for(column: SampledColumn, other: SampledColumn) -> bool:
        pairs = list(zip(pages(column), pages(other), strict=False))
        return all(len(file) > len(page) and page in file for file, page in pairs)

    paths = [column for column in paths if not any(is_a_file_for(column, other) for other in paths)]
    paths.sort(key=lambda column: (column.share(r"\?") > 0, len(column.distinct)), reverse=True)
    if not paths:
        return None
    if all(pages(column) == pages(paths[0]) for column in paths):
        return paths[0], "its values are paths" if paths[0].kind is ValueKind.PATH else "its values are URLs"
    if (usual := assignment.beside(assignment["method"], 1)) and usual in paths:
        return usual, "it is the path that follows the method"
    if paths[0].kind is ValueKind.PATH and paths[0].share(r"\?") and not paths[1].share(r"\?"):
        return paths[0], "of the paths, only it keeps the query"
    varies_most = all(len(paths[0].distinct) >= 3 * len(other.distinct) for other in paths[1:])
    return (paths[0], "of the URLs, it varies most") if varies_most and assignment.height >= 2 * ENOUGH else None


def _status(assignment: RoleAssignment) -> None:
    candidates = [column for column in assignment.free(ValueKind.INTEGER) if column.holds_statuses and not column.unit]
    if assignment.lacks("status"):
        own = list(filter(_may_be_status, candidates))
        own = [column for column in own if not any(_is_a_gappy_copy(column, other) for other in own)]
        usual = assignment.beside(assignment["request"] or assignment["url"], 1)
        usual = assignment.beside(usual, 1) if usual and usual.kind is ValueKind.PROTOCOL else usual
        is_open = (
            assignment["request"] and not candidates and usual in assignment.free(ValueKind.INTEGER, ValueKind.TEXT)
        )
        if usual and (usual in own or (is_open and usual.share("^[0-9]{3}$") > 0.6 and assignment.beside(usual, 1))):
            assignment.give("status", usual, "its values are status codes, and it follows the request")
        elif own and all(map(own[0].equals, own)):
            assignment.give("status", own[0], "its values are status codes")
        elif len(varied := [column for column in own if len(column.distinct) > 1]) == 1 and assignment.height >= ENOUGH:
            assignment.give("status", varied[0], "its values are status codes, and the others like it never change")
        else:
            assignment.doubt("status", candidates)
    if (status := assignment["status"]) and assignment.is_a_line:
        for column in assignment.free(ValueKind.INTEGER):
            is_size = column is assignment.beside(status, 1) and is_stock(assignment)
            alike = sum(text.endswith(status.cells[line]) for line, text in column.filled.items())
            if column in candidates and not column.label and not is_size and alike >= 0.7 * len(column.filled):
                assignment.variables[column] = "upstream_status"


def _is_a_gappy_copy(column: SampledColumn, other: SampledColumn) -> bool:
    """Whether a column repeats another but is blank more often, as an upstream's status does the response's."""
    alike = sum(text == other.cells.get(line) for line, text in column.filled.items())
    return len(column.filled) < len(other.filled) and alike >= 0.7 * len(column.filled)


def _may_be_status(column: SampledColumn) -> bool:
    if column.is_often_blank or column.share(_RETRIES):  # an upstream's
        return False
    is_proven = len(column.cells) >= ENOUGH and len(column.distinct) > 1
    return is_proven or len(column.label) <= 2 or bool(re.search("(?i)stat|code|resp|状态", column.label))


def _agent(assignment: RoleAssignment) -> None:
    if not assignment.lacks("agent"):
        return
    agents = assignment.free(ValueKind.AGENT)
    agents.sort(key=lambda column: (column.share(_USUAL_AGENTS), not column.has_blanks))
    usual = assignment.beside(assignment["status"], 3) if is_stock(assignment) else None
    stands_out = agents and assignment.is_a_line and (agents[-1].is_quoted or len(agents) == 1)
    if stands_out or (agents and agents[-1].share(_USUAL_AGENTS)):
        assignment.give("agent", agents[-1], "its values name browsers or programs")
    elif usual and usual.is_quoted and not usual.label and usual in assignment.free(ValueKind.BLANK, ValueKind.TEXT):
        assignment.give("agent", usual, _COMBINED)


def _referrer(assignment: RoleAssignment) -> None:
    if not assignment.lacks("referrer"):
        return
    page, agent = assignment["request"] or assignment["url"], assignment["agent"]
    urls = assignment.free(ValueKind.URL, hint="" if assignment.is_a_line else "ref|from|来")
    likely = [column for column in urls if _may_be_referrer(column, page, assignment["status"])]
    by_agent = [column for column in likely if column in (assignment.beside(agent, -1), assignment.beside(agent, 1))]
    usual = assignment.beside(assignment["status"], 2) if is_stock(assignment) else None
    is_combined = usual and not usual.label and assignment.beside(usual, 1) in (agent, None)
    others = assignment.free(ValueKind.BLANK, ValueKind.TEXT, ValueKind.HOST, ValueKind.PATH)
    if usual and is_combined and (usual in urls or (agent and not likely and usual in others)):
        if usual.kind is not ValueKind.HOST or usual.has_blanks:
            assignment.give("referrer", usual, _COMBINED)
    elif len(likely) == 1 and page:
        assignment.give("referrer", likely[0], "its values are URLs of other pages")
    elif by_agent:
        assignment.give("referrer", by_agent[0], "it is the URL beside the agent")
    elif page:
        assignment.doubt("referrer", likely)


def _may_be_referrer(column: SampledColumn, page: SampledColumn | None, status: SampledColumn | None) -> bool:
    """Whether its URLs have paths, and are neither the page's own nor the targets of redirects."""
    paths = {line: re.sub(f"^{SCHEME}[^/]*", "", text).partition("?")[0] for line, text in column.filled.items()}
    if not any(paths.values()):
        return False
    if column.has_blanks:
        return not (status and len(paths) > 2 and all(status.cells.get(line, "").startswith("30") for line in paths))
    is_the_page = page and all(path and path in page.cells.get(line, "") for line, path in paths.items())
    return not is_the_page or set(paths.values()) == {"/"}
