"""What the fields of a log mean, going by their names: nginx variables, W3C fields, JSON keys, headers and labels."""

import re
from collections.abc import Iterable
from functools import lru_cache

from aggregators.columns.fields import FIELDS
from aggregators.measures.catalog import MEASURES
from logtop.formats.values.secrets import is_credential

#: For each role, the names that play it, best first. Case and punctuation are ignored.
_NAMES = {
    "ip": "client_ip ClientHost remote_addr remote_ip c-ip ip client_addr ip_address client_address remote_address"
    " remote_host source_ip src_ip user_ip visitor_ip downstream_remote_address client.ip source.ip client.address"
    " source.address id.orig_h client remote peer IP地址 客户端IP 访问IP 访客IP 来源IP 用户IP 客户端地址",
    "time": "time_iso8601 time_local StartLocal StartUTC EdgeStartTimestamp timestamp ts time datetime start_time"
    " started_at TimeGenerated event_time log_time access_time request_timestamp time_utc msec epoch unix_time"
    " created_at 时间 访问时间 请求时间 时间戳 日期时间",
    "utc_offset": "utc_offset",
    "date": "date day log_date date-local 日期 访问日期",
    "request": "request request_line req 请求 请求行",
    "url": "request_uri RequestPath ClientRequestURI ClientRequestPath requestUrl cs-uri-stem x-envoy-origin-path"
    " originalUrl uri url path page url.original url.full uri_path url_path page_url page_path cs-uri document_uri"
    " endpoint 页面 访问页面 受访页面 页面地址 请求地址 请求路径 请求URL 页面URL 网址 路径 链接",
    "method": "request_method ClientRequestMethod method cs-method http_method verb 请求方法 请求方式 方法",
    "status": "status DownstreamStatus EdgeResponseStatus sc-status status_code response_code response_status"
    " elb_status_code elb_response_code http_status http_status_code http_code code response"
    " 状态码 响应码 HTTP状态码 状态",
    "bytes": "body_bytes_sent DownstreamContentSize EdgeResponseBytes responseSize sc-bytes bytes_sent bytes size"
    " response_bytes response_length body_bytes bytes_out res.headers.content-length resp_size response_body_len"
    " sent_bytes 字节数 响应大小 响应字节数 发送字节数 流量 大小",
    "referrer": "http_referer http_referrer ClientRequestReferer referer referrer cs(Referer) request_Referer"
    " 来源页面 来源网址 引用页 来路",
    "agent": "http_user_agent ClientRequestUserAgent user_agent cs(User-Agent) request_User-Agent"
    " user_agent.original agent ua 用户代理 浏览器标识",
    "host": "x-host-header RequestHost ClientRequestHost host http_host cs-host vhost virtual_host authority"
    " server_name url.domain domain 域名 主机",
    "forwarded": "http_x_forwarded_for x_forwarded_for cs(X-Forwarded-For) request_X-Forwarded-For forwarded_for xff",
    "duration_ms": "duration_ms response_time_ms request_time_ms latency_ms elapsed_ms took_ms time_taken_ms time_ms",
    "duration_us": "duration_us response_time_us request_time_us latency_us elapsed_us time_us duration_microseconds"
    " reqtime_microsec",
    "duration_ns": "duration_ns latency_ns elapsed_ns event.duration",
    "duration_s": "duration_s request_time rt reqtime duration_sec duration_seconds latency_seconds"
    " upstream_response_time",
    # These say nothing of a unit, so they count only when something else does, as in "0.25s".
    "duration": "duration_with_unit duration latency elapsed took response_time time-taken resp_time cost"
    " 耗时 响应时间 请求耗时",
}
ROLES = tuple(_NAMES)
DURATIONS = tuple(role for role in ROLES if role.startswith("duration"))
#: In a binding: the sources add up to the duration, in seconds.
STAGES = "duration_stages"
#: The fields that each role gives rise to.
_GIVES = {
    "request": ("method", "page"),
    "url": ("page",),
    "whole_url": ("page",),
    "date": ("time",),
    "utc_offset": ("time",),
    **dict.fromkeys((*DURATIONS, STAGES), ("duration_ms",)),
}
#: Where a server logs the query string apart from the path.
QUERY_FIELDS = ("args", "query_string", "cs_uri_query", "uri_query", "url_query")
_MEASURED = [name for name, measure in MEASURES.items() if not measure.is_costly]
#: Roles that are not fields in their own right, and names that mean something else to the aggregators.
_TAKEN = {*ROLES, *_GIVES, *_MEASURED, *(name for name, field in FIELDS.items() if field.is_reserved)}
_SOMEONE_ELSES = re.compile(
    r"(res(p(onse)?)?[._]?headers|upstream|origin|backend|server|destination|tls|geo|log|host)\.", re.IGNORECASE
)
#: A name that says that its field is about the upstream, the server, the connection, or what the client sent.
_NOT_THE_REQUESTS_OWN = re.compile(
    r"(?i)upstream|^ups?(?:$|[_-])|^u(?:[chr]?t|s|l|addr)$|backend|origin(?!al)|proxy|target|dest|sent.to|apptime|hostname"
    r"|server.?(?:addr|ip)|^(?:s.ip|server)$|local|port|^pid$|conn|(?:^|[_.-])(?:id|in|seq)$|[a-z]Id$|received|ratio$|gzip"
    r"|req(?:uest)?.?(?:len|size|bytes(?!.?sent))|^rl$|^cs.bytes$|header.?(?:len|size|bytes)"
    r"|location|filename|root|modified|expire|node|pod"
)
#: A name that tells of no part of a request, as db, ttfb or ssl_handshake_time do.
_WHOLE_TIME = re.compile(
    r"(?i)(?!db|gc|io)\w{0,2}|(?:total|req(?:uest)?|res(?:p(?:onse)?)?|http|serv(?:ice|ed?)|process(?:ing)?|run|time"
    r"|taken|took|dur(?:ation)?|latency|elapsed|cost|used|spent|human|in|[mun]?s|secs?|[\W_]|[请求响应处理总耗时间])+"
)
_UNIT = re.compile(
    r"(?i)(.+?)(?:[ _.(（\[]+|(?<=[a-z])(?=(?-i:[A-Z])))"
    r"(ms|msec|millis\w*|毫秒|[uµμ]s|usec|micros\w*|微秒|ns|nanos\w*|s|secs?|seconds|秒)[)）\]]?"
)

_REQUEST_HEADER = "(?:http|cs|x|(?:http)?req(?:uest)?(?:headers?)?|headers?)?"
#: Fields that others stand in for, which keep their own names too. The regexes are for names as `_plain` gives them.
_STAND_INS = {
    "country": re.compile(
        rf"{_REQUEST_HEADER}(?:cfip|cloudfrontviewer|vercelip|c|client|source|src|remote|visitor|ip)?"
        "(?:geo(?:ip2?)?(?:data|location)?)?country(?:iso)?(?:code2?)?"
    ),
    "forwarded": re.compile(rf"{_REQUEST_HEADER}(?:cfconnecting|trueclient|fastlyclient)ip"),
}
_CONTENT_TYPE = re.compile(
    "(?:sent(?:http)?|sc|downstream|upstreamhttp|(?:edge|http)?res(?:p(?:onse)?)?(?:headers?)?)?(?:content|mime)type"
)

#: The role or dimension name that each source field is read as. A role may have several sources, best first.
Binding = tuple[tuple[str, tuple[str, ...]], ...]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


#: Reversed, so that of two spellings of one name the better rank stands.
_RANKS = {
    _plain(name): (role, rank) for role, names in _NAMES.items() for rank, name in reversed([*enumerate(names.split())])
}


def gives(role: str) -> tuple[str, ...]:
    """Lists the fields that a role gives rise to, as a request line does to the method and the page."""
    return _GIVES.get(role, (role,))


def duration_in(unit: str) -> str:
    """Gives the role of a duration whose unit is spelled like this."""
    units = {"ms": "ms|milli|毫", "us": "[uµμ]s|micro|微", "ns": "n"}
    return "duration_" + next((name for name, start in units.items() if re.match(start, unit.lower())), "s")


@lru_cache(maxsize=4096)
def role_of(name: str) -> tuple[str, int] | None:
    """Gives the role that a name suggests, with its rank among that role's names, or None."""
    found = _RANKS.get(_plain(name))
    if not found and "." in name and not _SOMEONE_ELSES.search(name):
        found = _RANKS.get(_plain(".".join(name.split(".")[-2:]))) or _RANKS.get(_plain(name.rpartition(".")[2]))
    if not found and (match := _UNIT.fullmatch(name)) and roles_in([match[1]]).intersection(DURATIONS):
        return duration_in(match[2]), 50
    return found


def roles_in(names: Iterable[str]) -> set[str]:
    """Gives the roles that any of these names suggest."""
    return {found[0] for found in map(role_of, names) if found}


def is_someone_elses(name: str) -> bool:
    """Whether a name is about the upstream, the server, the connection or a credential, and so has no role."""
    is_named_so = _NOT_THE_REQUESTS_OWN.search(name) or _SOMEONE_ELSES.search(name)
    return bool(is_named_so) or is_credential(name)


def is_content_type(name: str) -> bool:
    """Whether a field holds the response's content type, and not the request's."""
    return bool(_CONTENT_TYPE.fullmatch(_plain(name)))


def stand_ins(names: Iterable[str]) -> list[tuple[str, str]]:
    """Gives a (field, name) pair for each name that can give the country, or the client behind a CDN."""
    return [(field, name) for name in names for field, pattern in _STAND_INS.items() if pattern.fullmatch(_plain(name))]


def may_be_the_whole_time(name: str) -> bool:
    """Whether a duration of this name, or of none, may be that of the whole request."""
    is_open = name == "in" or not is_someone_elses(name)
    return is_open and bool(_WHOLE_TIME.fullmatch(name.rpartition(".")[2]))


def is_label(word: str) -> bool:
    """Whether a word that stands before a value is more likely its name than a value itself."""
    is_a_name = word.isidentifier() and word.lower() != "localhost" and not any(map(str.isdigit, word))
    return is_a_name and bool(role_of(word) or is_someone_elses(word) or word.lower() in ("length", "from", "ref"))


def dimension_name(name: str) -> str:
    """Spells a field's name as it is typed after --by."""
    typed = re.sub(r"\W+", "_", name).strip("_").lower() or "field"
    typed = f"field_{typed}" if typed[0].isdigit() else typed
    return f"{typed}_field" if typed in _TAKEN else typed


def roles_by_name(names: Iterable[str]) -> dict[str, list[str]]:
    """Assigns roles by name alone, for a format whose names can be trusted, such as a server's own variables."""
    roles: dict[str, list[str]] = {}
    for (role, _), name in sorted((found, name) for name in names if (found := role_of(name))):
        roles.setdefault(role, []).append(name)
    if "duration_with_unit" not in roles.get("duration", ()):
        roles.pop("duration", None)
    durations = [role for role in DURATIONS if role in roles]
    return {role: sources for role, sources in roles.items() if role not in DURATIONS or role in durations[:1]}


def binding_of(roles: dict[str, list[str]], names: Iterable[str]) -> Binding:
    """Makes a binding from roles. Every field that is not the first source of a role becomes a dimension."""
    binding = {role: tuple(sources) for role, sources in roles.items()}
    used = {sources[0] for sources in binding.values()}
    others = [name for name in names if name not in used]
    for name in others:
        binding.setdefault(dimension_name(name), (name,))
    for field, name in stand_ins(others):
        binding[field] = tuple(dict.fromkeys((*binding.get(field, ()), name)))
    return tuple(binding.items())


def provided_by(targets: Iterable[str]) -> frozenset[str]:
    """Gives the `provides` of a format that has these roles and names."""
    roles = set(targets)
    fields = {"pv", *(field for role in roles for field in gives(role))}
    if "forwarded" in roles:
        fields.add("ip")
    if "ip" in fields:
        fields.add("visitor")
    if "date" in roles and "time" not in roles:
        fields.add("day")
    return frozenset(name for name in fields if not is_credential(name))
