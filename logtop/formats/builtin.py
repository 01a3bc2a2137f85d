"""The built-in text formats, as data. A new one is a row of LAYOUTS."""

from dataclasses import replace

from logtop.formats.layout import CLIENTS, PREFIX, QUOTED, Layout
from logtop.formats.patterns import PatternFormat
from logtop.formats.roles import provided_by
from logtop.formats.shortcut import Shortcut
from logtop.formats.times import DATE

_COMMON = '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent'
_COMBINED = _COMMON + ' "$http_referer" "$http_user_agent"'
#: The shapes of the common family that have a fast way through; `$tail` is added as the sample needs.
COMBINED_SHAPES = tuple(f"{host}{shape}" for shape in (_COMBINED, _COMMON) for host in ("", "$host "))

_WORD = r"[A-Za-z0-9_.:%\[\]-]+"
_TIME = r" +\[(?P<time>[0-9][^\[\]]*)\] +"
_OUTCOME = r' +"?(?:(?P<status>[0-9]{3}|0|-1?)|[0-9]{1,2})"?(?: +"?(?P<bytes>[0-9]+|-)"?)?'
_AGENT = rf'(?: +"(?P<referrer>{QUOTED})(?:" +"(?P<agent>{QUOTED}))?(?:"+|\\?$))?(?P<tail>[ \t].*)?$'
_REST = rf'{_TIME}"(?P<request>{QUOTED})"{_OUTCOME}{_AGENT}'
_USER = r" +- +(?P<remote_user>.*?)"


def _combined_patterns(first_address_is_client: bool) -> tuple[str, ...]:
    """Two addresses may be a virtual host and the client, or X-Forwarded-For and the proxy."""
    chain = CLIENTS if first_address_is_client else r'[^ ,"]+(?:, ?[^ ,"]+)+'
    return (
        f"^{PREFIX}(?P<ip>{CLIENTS}){_USER}{_REST}",
        f'^{PREFIX}(?P<ip>"[^"]*"|{chain}) {_WORD}{_USER}{_REST}',
        f'^{PREFIX}(?P<host>[^ "]+) (?P<ip>{CLIENTS}){_USER}{_REST}',
        f"^{PREFIX}(?P<ip>{_WORD})(?: +[^ ]+(?: +(?P<remote_user>.*?))?)?{_REST}",
        f"^{PREFIX}(?P<ip>{CLIENTS}){_USER}{_TIME}(?P<request>[A-Z]+ .*? HTTP/[0-9.]+){_OUTCOME}{_AGENT}",
    )


COMBINED = PatternFormat(
    name="combined",
    patterns=_combined_patterns(first_address_is_client=False),
    layout=Layout.parse(_COMBINED),
    provides=provided_by(["ip", "time", "request", "status", "bytes"]),
)
FORWARDED_FIRST = replace(COMBINED, patterns=_combined_patterns(first_address_is_client=True))


def from_layout(name: str, layout: Layout, *, then: tuple[str, ...] = (), also: tuple[str, ...] = ()) -> PatternFormat:
    """`then` are patterns for the lines that the layout does not fit; `also` are fields that the request holds."""
    shortcut = Shortcut(layout)
    return PatternFormat(
        name=name,
        patterns=(layout.whole_pattern(), *(then or [layout.cut_pattern()])),
        layout=layout,
        shortcut=shortcut if shortcut.is_possible else None,
        provides=provided_by([*layout.targets, *also]),
    )


_THREE_STAGES = {"request_time": r"-?[0-9.]+ -?[0-9.]+ -?[0-9.]+"}
_BALANCER = (
    "$time_iso8601 $load_balancer $remote_addr:$_ $target $request_time $status $target_status $bytes_received"
    ' $bytes_sent "$request" "$http_user_agent" $ssl_cipher $ssl_protocol'
)
_ENVOY = (
    '[$time_iso8601] "$request" $status $response_flags {} $bytes_received $bytes_sent $duration_ms $_'
    ' "$http_x_forwarded_for" "$http_user_agent" "$request_id" "$host" "$upstream_host"'
)
#: Each with a piece of text that all its lines hold, which spares the detector most regexes.
LAYOUTS: tuple[tuple[bytes, PatternFormat], ...] = (
    (
        b"] [",
        from_layout(
            "ingress-nginx",
            Layout.parse(
                _COMBINED + " $request_length $request_time [$proxy_upstream_name] [$proxy_alternative_upstream_name]"
                " $upstream_addr $upstream_response_length $upstream_response_time $upstream_status $req_id"
            ),
            then=COMBINED.patterns,
        ),
    ),
    (
        b"ms",
        from_layout(
            "traefik",
            Layout.parse(_COMBINED + ' $_ "$router" $server_url ${duration_ms}ms'),
            then=COMBINED.patterns,
        ),
    ),
    (
        b"TLS",
        from_layout(
            "ssl-request", Layout.parse('[$time_local] $remote_addr $ssl_protocol $ssl_cipher "$request" $bytes')
        ),
    ),
    (
        b"/0 ",
        from_layout(
            "haproxy",
            Layout.parse(
                "$_tag$remote_addr:$_ [$time] $frontend $backend/$server $_/$_/$_/$_/$duration_ms $status $bytes"
                ' $_ $_ $termination_state $_ $_ $_captures"$request$_quote',
                {
                    "_tag": r"(?:haproxy\[[0-9]+\]: )?",
                    "_captures": r"(?:\{.*?\} )*",
                    "remote_addr": "[^ ]+",
                    "request": '[^"]*',
                    "_quote": '"?',
                },
            ),
        ),
    ),
    (b'Z] "', from_layout("envoy", Layout.parse(_ENVOY.replace(" {}", "")))),
    (
        b'Z] "',
        from_layout("istio", Layout.parse(_ENVOY.format('$response_code_details $_ "$_"') + " $upstream_cluster")),
    ),
    (
        b"_",
        from_layout(
            "squid",
            Layout.parse(
                "$msec$_pad$duration_ms $remote_addr $cache_result/$status $bytes $method $url $remote_user"
                " $hierarchy/$peer_host $content_type",
                {"msec": r"[0-9]{9,10}\.[0-9]{3}", "_pad": " +", "url": "[^ ]+"},
            ),
            also=("host",),
        ),
    ),
    (
        b"Z app/",
        from_layout("alb", Layout.parse(f"$request_type {_BALANCER} $target_group", _THREE_STAGES), also=("host",)),
    ),
    (b"Z ", from_layout("elb", Layout.parse(_BALANCER, _THREE_STAGES), also=("host",))),
    (
        b" +0000] ",
        from_layout(
            "s3",
            Layout.parse(
                "$_ $bucket [$time_local] $remote_addr $requester $_ $operation $object_key $_quote$request$_quote"
                " $status $error_code $bytes_sent $object_size $duration_ms $_ "
                "$_quote$referer$_quote $_quote$agent$_end",
                {
                    "operation": r"[A-Z0-9]+\.[A-Za-z0-9_.]+",
                    "_quote": '"?',
                    "_end": '"|$| ',
                    "request": '[^"]*?',
                    "referer": '[^" ]*',
                    "agent": '-|[^"]*',
                },
            ),
        ),
    ),
)


def _two_columns(first: str, second: str) -> tuple[str, ...]:
    """With any separator that a person or a spreadsheet would put between them."""
    # What begins with a clock time is the rest of a wider row, not a page.
    page = r'[0-9]+|[0-9]*[^0-9: \t\x01",;|][^ \t\x01]*?'
    return (
        rf'^[ \t]*"?{first}"?[ \t\x01\x{{a0}}\x{{3000}}]+"?(?P<{second}>{page})"?[\s\x01]*$',
        rf'^[ \t]*"?{first}"? *[,;|] *"(?P<{second}>[^"]+)"[\s,;|]*$',
        *(rf'^[ \t]*"?{first}"? *{mark} *(?P<{second}>[^ \t"{mark}]+)[\s{mark}]*$' for mark in (",", ";", r"\|")),
    )


_ADDRESS = r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}(?::[0-9]+)?|\[?[0-9A-Fa-f]*(?:::|(?::[0-9A-Fa-f]+){6}:)[0-9A-Za-z.:%\]]*"
IP_PAGE = PatternFormat(
    name="ip-page",
    patterns=_two_columns(f"(?P<ip>{_ADDRESS})", "whole_url"),
    expected="an address and a page",
    main=("page", "ip"),
    provides=provided_by(["ip", "whole_url"]),
)
DATE_URL = PatternFormat(
    name="date-url",
    patterns=_two_columns(rf"(?P<date>{DATE}(?:[ T][0-9:.]{{4,12}}(?:Z| [AP]M)?)?)", "whole_url"),
    expected="a date and a URL",
    main=("page", "host", "day"),
    provides=provided_by(["date", "whole_url", "host"]),
)
