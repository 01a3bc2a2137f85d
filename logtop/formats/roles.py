"""What the fields of a log mean, going by their names: nginx variables, W3C fields, JSON keys and column headers."""

import re
from collections.abc import Iterable, Mapping

from aggregators.catalog import MEASURES
from aggregators.rows import NUMBERS
from logtop.formats.times import SERIAL_DATE

#: For each role, the names that play it, best first. Case and punctuation are ignored.
_NAMES = {
    "ip": "client_ip ClientHost remote_addr remote_ip c-ip ip client_addr ip_address client_address remote_address"
    " remote_host source_ip src_ip user_ip visitor_ip downstream_remote_address client.ip source.ip client.address"
    " source.address client remote peer",
    "time": "time_iso8601 time_local StartLocal StartUTC EdgeStartTimestamp timestamp ts time datetime start_time"
    " event_time log_time access_time request_timestamp time_utc msec epoch unix_time created_at",
    "date": "date day log_date",
    "request": "request request_line",
    "url": "request_uri RequestPath ClientRequestURI ClientRequestPath requestUrl cs-uri-stem uri url path page"
    " url.original url.full uri_path url_path page_url page_path cs-uri document_uri endpoint",
    "method": "request_method ClientRequestMethod method cs-method http_method verb",
    "status": "status DownstreamStatus EdgeResponseStatus sc-status status_code response_code response_status"
    " http_status http_status_code http_code code response",
    "bytes": "body_bytes_sent DownstreamContentSize EdgeResponseBytes responseSize sc-bytes bytes_sent bytes size"
    " response_bytes response_length body_bytes bytes_out",
    "referrer": "http_referer http_referrer ClientRequestReferer referer referrer cs(Referer) request_Referer",
    "agent": "http_user_agent ClientRequestUserAgent user_agent cs(User-Agent) request_User-Agent"
    " user_agent.original agent ua",
    "host": "x-host-header RequestHost ClientRequestHost host http_host cs-host vhost virtual_host authority"
    " server_name url.domain domain",
    "forwarded": "http_x_forwarded_for x_forwarded_for cs(X-Forwarded-For) request_X-Forwarded-For forwarded_for xff",
    "duration_ms": "duration_ms response_time_ms request_time_ms latency_ms elapsed_ms took_ms time_taken_ms time_ms",
    "duration_us": "duration_us response_time_us request_time_us latency_us elapsed_us time_us duration_microseconds",
    "duration_ns": "duration_ns latency_ns elapsed_ns event.duration",
    "duration_s": "duration_s request_time rt duration_sec duration_seconds latency_seconds upstream_response_time",
    # These say nothing of a unit, so they count only when their values do, as in "0.25s".
    "duration": "duration latency elapsed took response_time time-taken",
}
ROLES = tuple(_NAMES)
DURATIONS = tuple(role for role in ROLES if role.startswith("duration"))
#: The fields that each role gives rise to.
_GIVES = {
    "request": ("method", "page"),
    "url": ("page",),
    "whole_url": ("page",),
    "date": ("time",),
    **dict.fromkeys(DURATIONS, ("duration_ms",)),
}
#: Roles that are not fields in their own right, and names that mean something else to the aggregators.
_TAKEN = {
    *ROLES, *_GIVES, *NUMBERS, *MEASURES, "page", "minute", "hour", "day", "file", "visitor", "outcome", "tail", "word",
}  # fmt: skip
_EXAMPLE_MUST_MATCH = {
    "time": re.compile(rf"{SERIAL_DATE}|(?![0-9]{{1,7}}(\.[0-9]*)?$).*[0-9]"),
    "request": re.compile(r"[^/]"),
    "status": re.compile(r"-?\d{1,3}([.,]\d+([eE].*)?)?( [A-Z].*)?$"),
    "bytes": re.compile(r"\d"),
    "duration": re.compile(r"[0-9.]+ ?(s|ms|us|µs|ns)$"),
}
_SOMEONE_ELSES = re.compile(
    r"(resp(onse)?[._]?headers|upstream|origin|backend|server|destination|tls|geo|log|host)\.", re.I
)
_CREDENTIAL = re.compile(r"cookie|authori[sz]ation|passw|secret|token|api_?key", re.IGNORECASE)

#: The role or dimension name that each source field is read as. A role may have several sources, best first.
Binding = tuple[tuple[str, tuple[str, ...]], ...]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


#: Reversed, so that of two spellings of one name the better rank stands.
_RANKS = {
    _plain(name): (role, rank) for role, names in _NAMES.items() for rank, name in reversed([*enumerate(names.split())])
}


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name))


def gives(role: str) -> tuple[str, ...]:
    return _GIVES.get(role, (role,))


def role_of(name: str, example: str | None = None) -> tuple[str, int] | None:
    """The role that a name suggests and its example does not rule out, with its rank among that role's names."""
    found = _RANKS.get(_plain(name))
    if not found and "." in name and not _SOMEONE_ELSES.search(name):
        found = _RANKS.get(_plain(".".join(name.split(".")[-2:]))) or _RANKS.get(_plain(name.rpartition(".")[2]))
    if not found:
        return None
    role, rank = found
    if example is None:
        return None if role == "duration" else found
    if role == "date" and re.search(r":|^[0-9]{9}", example):
        return "time", 99
    if role in _EXAMPLE_MUST_MATCH and not _EXAMPLE_MUST_MATCH[role].match(example):
        return ("url", 99) if role == "request" else None
    return role, rank


def dimension_name(name: str) -> str:
    """A field's name as it is typed after --by."""
    typed = re.sub(r"\W+", "_", name).strip("_").lower() or "field"
    typed = f"field_{typed}" if typed[0].isdigit() else typed
    return f"{typed}_field" if typed in _TAKEN else typed


def bind(examples: Mapping[str, str | None], chosen: Iterable[tuple[str, str]] = ()) -> Binding:
    """`examples` has a value, if one was seen, for each field; `chosen` has (role, field) pairs that overrule."""
    settled = {("url" if role == "page" else role): name for role, name in chosen if name in examples}
    has_duration = any(role in DURATIONS for role in settled)
    candidates: dict[str, list[tuple[int, int, str]]] = {}
    for name, example in examples.items():
        if name not in settled.values() and (found := role_of(name, example)) and found[0] not in settled:
            candidates.setdefault(found[0], []).append((found[1], name.count("."), name))
    for role in DURATIONS:
        if has_duration:
            candidates.pop(role, None)
        has_duration |= role in candidates
    if "url" in settled:
        candidates.pop("request", None)
    binding: dict[str, tuple[str, ...]] = {role: (name,) for role, name in settled.items()}
    binding |= {role: tuple(name for *_, name in sorted(names)) for role, names in candidates.items()}
    used = {names[0] for names in binding.values()}
    for name in examples:
        if name not in used:
            binding.setdefault(dimension_name(name), (name,))
    return tuple(binding.items())


def provided_by(targets: Iterable[str]) -> frozenset[str]:
    """The `provides` of a format that has these roles and names."""
    roles = set(targets)
    fields = {"pv", *(field for role in roles for field in gives(role))}
    if "forwarded" in roles:
        fields.add("ip")
    if "ip" in fields:
        fields.add("visitor")
    if "date" in roles and "time" not in roles:
        fields.add("day")
    return frozenset(name for name in fields if not is_credential(name))
