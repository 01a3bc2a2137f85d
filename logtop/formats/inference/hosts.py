"""Finds the column that names the requested site, among those that name machines, loggers or users."""

import re

from aggregators.columns.urls import SCHEME
from logtop.formats.inference.assignment import RoleAssignment
from logtop.formats.inference.clients import usual_place
from logtop.formats.inference.column import SampledColumn, ValueKind
from logtop.formats.values.shapes import KNOWN_DOMAIN

_LOCAL_DOMAIN = r"\.(?:local|internal|lan|svc|localdomain)(?::[0-9]+)?$"
#: A machine's name: one of several that are numbered, or one that a cloud or a container gave.
_MACHINE = (
    r"(?i)^(?:[^.]*[-_])?(?:ip|ec2|web|srv|server|node|vm|host|lb|nginx|proxy|edge|fe|front(?:end)?|backend|worker|prod)"
    r"[-_]?[0-9][^:]*$|^[0-9a-f]{12}$|^[a-z-]+-[0-9a-f]{8,10}-[a-z0-9]{5}$"
)
#: Two words and a dot, as in `john.doe` or `uvicorn.access`.
_TWO_WORDS = r"^[^.:]+\.[^.:]+$"


def give_host(assignment: RoleAssignment) -> None:
    """Gives the role `host` to the column that names the site. If several may, it records them for a note."""
    if not assignment.lacks("host"):
        return
    before = assignment.beside(assignment["ip"], -1)
    hosts = assignment.free(ValueKind.HOST, hint="host|domain|site|authority|server|域")
    hosts = [column for column in hosts if not _is_a_user(column, assignment)]
    public = [column for column in hosts if column.share(_LOCAL_DOMAIN) < 0.5]
    candidates = public or [column for column in hosts if column is before]

    def is_a_site(column: SampledColumn) -> bool:
        is_virtual_host = column is before is assignment.columns[0]
        is_a_domain = column.share(f"(?i){KNOWN_DOMAIN}") > column.share(r"\.(?:go|py|rb|ts|db)(?::[0-9]+)?$")
        is_likely = len(column.label) > 2 or is_virtual_host or is_a_domain
        return is_likely and not assignment.is_apart(column, "host") and not is_a_machine(column, assignment)

    hosts = sorted(filter(is_a_site, candidates), key=lambda column: -len(column.distinct))

    def names(column: SampledColumn) -> list[str]:
        return [text.partition(":")[0] for text in column.cells.values()]

    rivals = [other for other in hosts if len(other.distinct) == len(hosts[0].distinct)]
    is_first = before and before is assignment.columns[0]
    if hosts and all(names(other) == names(hosts[0]) for other in rivals):
        assignment.give("host", hosts[0], "its values are host names")
    elif before and is_first and before in assignment.free(ValueKind.TEXT) and before.share(":[0-9]+$|^_$") > 0.5:
        assignment.give("host", before, "it stands before the client, as Apache's virtual host does")
    else:
        assignment.doubt("host", candidates)


def _links(assignment: RoleAssignment) -> list[tuple[str, ...]]:
    """Returns the site and the path of each referrer in the sample."""
    urls = referrer.filled.values() if (referrer := assignment["referrer"]) else ()
    return [match.groups() for url in urls if (match := re.match(rf"{SCHEME}(?:www\.)?([^/:]+)[^/]*([^?#]*)", url))]


def _is_a_user(column: SampledColumn, assignment: RoleAssignment) -> bool:
    """Tells whether a column of dotted names holds those of users or loggers, which are never offered as the host."""
    is_in_users_place = column is assignment.beside(usual_place(assignment), 2)
    if (is_in_users_place and column.has_blanks) or re.search("(?i)user(?:_?(?:name|id))?$", column.label):
        return True
    is_first = column is assignment.beside(assignment["ip"], -1) is assignment.columns[0]
    if len(column.label) > 2 or is_first or any(site in column.distinct for site, _ in _links(assignment)):
        return False
    names = [text for text in column.distinct if re.search(_TWO_WORDS, text)]
    # Many a surname is also a country's domain, as in `wei.li`. Those of one site share their name or their ending.
    are_mixed = is_in_users_place and all(len({text.split(".")[part] for text in names}) > 1 for part in (0, 1))
    people = [text for text in names if not re.search(f"(?i){KNOWN_DOMAIN}", text) or (are_mixed and text[-3] == ".")]
    return 2 * len(people) >= len(column.distinct)


def is_a_machine(column: SampledColumn, assignment: RoleAssignment) -> bool:
    """Tells whether a column names the server's machine, and not the site.

    It does if no referrer names it, and either it is named as machines are or the site's own links use another name.
    """
    links, page = _links(assignment), assignment["request"] or assignment["url"]
    if any(site in column.distinct for site, _ in links):
        return False
    pages = {match[0] for text in (page.distinct if page else ()) if (match := re.search("/[^ ?]+", text))}
    has_other_name = sum(path in pages for _, path in links) >= 3 and len(column.distinct) == 1
    is_within_a_domain = column.share(r"^(?!www\.)[^.:]+(?:\.[^.:]+){2,}$") == 1
    return column.share(_MACHINE) > 0.9 or (has_other_name and is_within_a_domain and not column.label)
