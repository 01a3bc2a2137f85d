"""Which name is that of the site that was asked for. Others are those of machines, loggers or users."""

import re

from logtop.formats.inference.assignment import RoleAssignment
from logtop.formats.inference.clients import usual_place
from logtop.formats.inference.column import Sampled, ValueKind
from logtop.formats.values.shapes import KNOWN_DOMAIN, SCHEME

_LOCAL_DOMAIN = r"\.(?:local|internal|lan|svc|localdomain)(?::[0-9]+)?$"
#: One of several that are numbered, or a name that a cloud or a container gave.
_MACHINE = (
    r"(?i)^(?:[^.]*[-_])?(?:ip|ec2|web|srv|server|node|vm|host|lb|nginx|proxy|edge|fe|front(?:end)?|backend|worker|prod)"
    r"[-_]?[0-9][^:]*$|^[0-9a-f]{12}$|^[a-z-]+-[0-9a-f]{8,10}-[a-z0-9]{5}$"
)


def give_host(assignment: RoleAssignment) -> None:
    if not assignment.lacks("host"):
        return
    user, before = assignment.beside(usual_place(assignment), 2), assignment.beside(assignment["ip"], -1)
    hosts = assignment.free(ValueKind.HOST, hint="host|domain|site|authority|server|域")
    hosts = [column for column in hosts if column is not user or not column.has_blanks]
    public = [column for column in hosts if column.share(_LOCAL_DOMAIN) < 0.5]
    candidates = public or [column for column in hosts if column is before]

    def is_a_site(column: Sampled) -> bool:
        is_virtual_host = column is before is assignment.columns[0]
        is_a_domain = column.share(f"(?i){KNOWN_DOMAIN}") > column.share(r"\.(?:go|py|rb|ts|db)(?::[0-9]+)?$")
        is_likely = len(column.label) > 2 or is_virtual_host or is_a_domain
        return is_likely and not assignment.is_apart(column, "host") and not is_a_machine(column, assignment)

    hosts = sorted(filter(is_a_site, candidates), key=lambda column: -len(column.distinct))

    def names(column: Sampled) -> list[str]:
        return [text.partition(":")[0] for text in column.cells.values()]

    rivals = [other for other in hosts if len(other.distinct) == len(hosts[0].distinct)]
    is_first = before and before is assignment.columns[0]
    if hosts and all(names(other) == names(hosts[0]) for other in rivals):
        assignment.give("host", hosts[0], "its values are host names")
    elif before and is_first and before in assignment.free(ValueKind.TEXT) and before.share(":[0-9]+$|^_$") > 0.5:
        assignment.give("host", before, "it stands before the client, as Apache's virtual host does")
    else:
        assignment.doubt("host", candidates)


def is_a_machine(column: Sampled, assignment: RoleAssignment) -> bool:
    """No referrer names it; and it is named as machines are, or the site's own links name another."""
    referrer, page = assignment["referrer"], assignment["request"] or assignment["url"]
    urls = referrer.filled.values() if referrer else ()
    links = [match.groups() for url in urls if (match := re.match(rf"{SCHEME}(?:www\.)?([^/:]+)[^/]*([^?#]*)", url))]
    if any(site in column.distinct for site, _ in links):
        return False
    pages = {match[0] for text in (page.distinct if page else ()) if (match := re.search("/[^ ?]+", text))}
    has_other_name = sum(path in pages for _, path in links) >= 3 and len(column.distinct) == 1
    is_within_a_domain = column.share(r"^(?!www\.)[^.:]+(?:\.[^.:]+){2,}$") == 1
    return column.share(_MACHINE) > 0.9 or (has_other_name and is_within_a_domain and not column.label)
