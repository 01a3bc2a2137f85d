"""Which address is the client. The others are proxies, upstreams, the server itself, or X-Forwarded-For."""

import re

from logtop.formats.inference.assignment import RoleAssignment
from logtop.formats.inference.column import ENOUGH, SampledColumn, ValueKind
from logtop.formats.values.names import role_of, roles_in, stand_ins
from logtop.formats.values.proxies import cdn_of
from logtop.formats.values.shapes import IPV4
from logtop.formats.values.texts import PRIVATE

_PORT = rf"(?:^{IPV4}|\]):([1-9][0-9]*)"
_WEB_PORT = r":(?:80|8?443|[3-9]0[0-9]{2})\b"
_COMMON = "it stands where the common format has the client"
_VAGUE = re.compile(r"(?i)ip(?:.?addr(?:ess)?|地址)?|client|remote|peer")
_A_SERVERS = re.compile(r"(?i)upstream|backend|target|de?st|server|local|sent.to|^s.ip$|node|pod")
_WORDS = (ValueKind.BLANK, ValueKind.TEXT, ValueKind.HOST)


def give_client(assignment: RoleAssignment) -> None:
    """Assigns the client and X-Forwarded-For among the columns of addresses, and names those of servers."""
    usual = usual_place(assignment)
    addresses = assignment.free(ValueKind.ADDRESS)
    for column in addresses:
        if _is_a_server(column) and column is not usual:
            is_first = column is assignment.beside(usual, -1) and not (column.is_quoted or column.has_blanks)
            is_open = assignment.lacks("host") and not assignment.free(ValueKind.HOST)
            if is_first and is_open and column.share(":(?:80|443)$") > 0.5:
                assignment.give("host", column, "it stands before the client, as Apache's virtual host does")
            else:
                is_own = len(column.distinct) == 1 and not column.has_blanks and column.share(":(?:80|443)$") == 1
                has_own_name = column.label and not role_of(column.label)
                assignment.variables[column] = column.name if is_own or has_own_name else "upstream_addr"
    addresses = assignment.free(ValueKind.ADDRESS)
    if (named := assignment["ip"]) and "ip" not in assignment.settled:
        _check_by_values(named, addresses, assignment)
    elif assignment.lacks("ip"):
        if found := _client(addresses, usual, assignment):
            assignment.give("ip", *found)
        elif len(addresses) == 1 and not addresses[0].label and assignment.lacks("forwarded"):
            assignment.give("forwarded", addresses[0], "it is the only address, and is sometimes a list or missing")
        else:
            assignment.doubt("ip", addresses)
    if not any(column and column.filled for column in (assignment["ip"], assignment["forwarded"])):
        _give_last_resort(assignment)
    _look_behind_a_cdn(assignment)
    if (client := assignment["ip"]) and assignment.lacks("forwarded") and assignment.is_a_line:
        others = assignment.free(ValueKind.ADDRESS, hint="for|real|xff")
        chains = [column for column in others if _is_a_chain(column, client)]
        if len(chains) == 1 or (chains and chains[0] is assignment.beside(assignment["agent"], 1)):
            assignment.give(
                "forwarded", chains[0], "it holds other addresses than the client's, as X-Forwarded-For does"
            )
    for column in assignment.free(ValueKind.ADDRESS):
        is_named_host = "host" in roles_in([column.label])
        if is_named_host and assignment.lacks("host") and not assignment.free(ValueKind.HOST, hint="host"):
            assignment.give("host", column, "by its name")


def _check_by_values(named: SampledColumn, others: list[SampledColumn], assignment: RoleAssignment) -> None:
    """Moves the client's role if the values call for it. A name as vague as `ip` may be a server's or a proxy's."""
    rivals = [column for column in (*assignment.roles["ip"], *others) if column.kind is ValueKind.ADDRESS]
    if len(rivals) < 2 or not _VAGUE.fullmatch(named.label):
        return
    clients = [(column, "by its name") for column in rivals if column.label.lower() == "client"]
    found = _client(rivals, None, assignment) or next(iter(clients), None)
    if found and found[0] is not named and not named.equals(found[0]):
        assignment.keep("ip", [found[0]], found[1])


def _give_last_resort(assignment: RoleAssignment) -> None:
    """Takes an address with an unlikely name for the client, if it varies as clients do."""
    unused = [column for column in assignment.unused(ValueKind.ADDRESS) if not _A_SERVERS.search(column.label)]
    varied = [column for column in unused if len(column.distinct) >= 3 and not _is_a_server(column)]
    if "ip" in assignment.settled or assignment.doubts("ip"):
        return
    if len(varied) == 1 and not varied[0].is_private:
        assignment.give("ip", varied[0], "no other address varies")
    else:
        assignment.doubt("ip", varied or [column for column in unused if not column.is_private])


def _look_behind_a_cdn(assignment: RoleAssignment) -> None:
    """If the farthest address known is a CDN's machine, the one other public address that varies is the visitor."""
    forwarded = assignment["forwarded"]
    farthest = forwarded if forwarded and forwarded.filled else assignment["ip"]
    if not farthest or "forwarded" in assignment.settled or not _is_a_cdn(farthest):
        return
    others = [
        column
        for column in (*assignment.roles.get("ip", [])[1:], *assignment.unused(ValueKind.ADDRESS))
        if column.kind is ValueKind.ADDRESS and len(column.distinct) > 1 and not column.is_private
        if not (_A_SERVERS.search(column.label) or _is_a_server(column) or _is_a_cdn(column))
    ]
    # A key that is named for a CDN's header stands in for a missing X-Forwarded-For anyway, and keeps its name.
    if len(others) == 1 and (farthest is forwarded or assignment.is_a_line or not stand_ins([others[0].label])):
        assignment.keep("forwarded", others, "the client is a CDN's machine, and this is the address behind it")


def _is_a_cdn(column: SampledColumn) -> bool:
    return 2 * sum(1 for text in column.filled.values() if cdn_of(text)) > len(column.filled)


def usual_place(assignment: RoleAssignment) -> SampledColumn | None:
    """Finds the column that stands where the common format has the client: before an identity, a user and the time."""
    client, identity, user = (assignment.beside(assignment["time"], -step) for step in (3, 2, 1))
    if client and identity and user and identity.kind in _WORDS and not client.label:
        is_usual = client.kind is ValueKind.ADDRESS or (identity.kind is ValueKind.BLANK and client.kind in _WORDS)
        if user.kind not in _WORDS:  # some put a second address in the user's place
            is_usual = client.kind is user.kind is ValueKind.ADDRESS and not (identity.filled or _is_a_server(client))
        return client if is_usual and not any(column.is_quoted for column in (client, identity, user)) else None
    return None


def _is_a_server(column: SampledColumn) -> bool:
    """Whether these are servers' addresses, going mostly by their ports. A client's is high, and keeps changing."""
    ports = [int(match[1]) for text in column.filled.values() if (match := re.search(_PORT, text))]
    if len(ports) <= len(column.filled) / 2:
        return column.share("unix:/") > 0.5
    if len(column.distinct) > 3 and column.share(PRIVATE) < 0.5 and column.share(_WEB_PORT) < 0.5:
        return False  # clients, to which a proxy has added a port of its own
    is_few = len(ports) >= ENOUGH and len(set(ports)) <= 3 and column.is_private
    return is_few or column.has_lists or max(ports) < 10_000 or (column.has_blanks and column.is_private)


def _client(
    addresses: list[SampledColumn], usual: SampledColumn | None, assignment: RoleAssignment
) -> tuple[SampledColumn, str] | None:
    before = assignment.beside(usual, -1)
    if usual in addresses and before in addresses and before and before.has_lists and not before.has_blanks:
        return before, "it is a chain of proxies that stands before the peer, and begins with the client"
    peers = [column for column in addresses if column is usual or not (column.has_blanks or column.has_lists)]
    if not assignment.is_a_line:  # a key such as `host` that never changes is the server
        peers = [
            column
            for column in peers
            if len(column.distinct) > 1 or not column.is_private or "ip" in column.label.lower()
        ]
    if usual and usual in peers:
        # Quoted addresses further on are X-Forwarded-For, which counts only where the peer is a trusted proxy.
        peers = [column for column in peers if not column.is_quoted or column in (usual, before)]
    if not peers:
        first = assignment.columns[0] if assignment.is_a_line and assignment.columns else None
        if first in addresses and first:
            return first, "it is the address that the line begins with"
        is_named = (
            usual and usual in assignment.free(*_WORDS) and not (usual.kind is ValueKind.HOST and _is_steady(usual))
        )
        return (usual, _COMMON) if usual and is_named else None
    most, *others = sorted(peers, key=lambda column: (len(column.distinct), not column.is_private), reverse=True)
    if not others:
        return most, "it is the only address that every line has"
    if usual and usual in others and not (_is_nearer(usual, most) and len(most.distinct) > len(usual.distinct)):
        # One address may be the server's own before its clients, or one client's before many upstreams or edges.
        is_unclear = len(usual.distinct) == 1 and len(most.distinct) >= ENOUGH
        return None if is_unclear else (usual, _COMMON)
    if assignment.is_a_line and assignment.columns[0] in others and most.is_private and 1 < len(most.distinct) < ENOUGH:
        return None  # as likely a few upstreams, after the one client
    if all(_is_nearer(other, most) or 2 * len(other.distinct) <= min(len(most.distinct), ENOUGH) for other in others):
        return most, "of the addresses, it varies most"
    if usual and usual in peers:
        return usual, _COMMON
    return (peers[0], "the addresses are all the same") if all(map(most.equals, others)) else None


def _is_nearer(column: SampledColumn, other: SampledColumn) -> bool:
    return column.is_private and not other.is_private


def _is_steady(column: SampledColumn) -> bool:
    return len(column.cells) >= 5 * ENOUGH and len(column.distinct) <= 3


def _is_a_chain(column: SampledColumn, client: SampledColumn) -> bool:
    if column.has_lists or column.has_blanks:
        return True
    return column.is_quoted and (not column.is_private or len(column.distinct) > len(client.distinct))
