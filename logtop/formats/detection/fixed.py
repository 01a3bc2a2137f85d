"""The formats that servers write as they come, as data. A new one is a row of FIXED."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta, timezone, tzinfo
from functools import cached_property

from logtop.formats.base import Explanation
from logtop.formats.inference.layouts import COMBINED
from logtop.formats.splitting.layout import Layout
from logtop.formats.splitting.patterns import PatternFormat
from logtop.formats.text import COLOUR_CODE
from logtop.formats.values.shapes import ADDRESS, METHOD


@dataclass(frozen=True)
class Fixed:
    """A layout with a name. A name may have several."""

    name: str
    #: A short regex that is found in all its lines, which spares the detector most long ones.
    sign: bytes
    #: In nginx's notation. More fields may follow.
    template: str
    #: The regexes of variables that are not as a pasted format would have them.
    patterns: Mapping[str, str] = field(default_factory=dict)
    blanks: tuple[str, ...] = PatternFormat.blanks
    zone: tzinfo | None = None

    @cached_property
    def format(self) -> PatternFormat:
        """The format that reads this layout."""
        layout = Layout.parse(self.template, self.patterns)
        return replace(
            PatternFormat.of(self.name, layout, may_go_on=True),
            blanks=self.blanks,
            zone=self.zone,
            explanation=Explanation(("--format", self.name)),
        )


_THREE_STAGES = {"request_time": r"-?[0-9.]+ -?[0-9.]+ -?[0-9.]+", "request": '[^"]*'}
_BALANCER = (
    "$time_iso8601 $load_balancer $remote_addr:$_ $target $request_time $status $target_status $bytes_received"
    ' $bytes_sent "$request" "$http_user_agent" $ssl_cipher $ssl_protocol'
)
_ENVOY = (
    '[$time_iso8601] "$request" $status $response_flags {}$bytes_received $bytes_sent $duration_ms $_'
    ' "$http_x_forwarded_for" "$http_user_agent" "$request_id" "$host" "$upstream_host"'
)
_ISTIO = " $upstream_cluster $_ $_ $remote_addr"
#: A sidecar logs TCP connections too, as "- - -".
_NOT_TCP = {"request": '[^"]*[^"-]', "bytes_received": "[0-9]+"}
_PROXY_MANAGER = (
    '[$time_local] {}$status - $request_method $scheme $host "$request_uri" [Client $remote_addr]'
    ' [Length $body_bytes_sent] [Gzip $gzip_ratio] {}"$http_user_agent" "$http_referer"'
)
_S3 = (
    "$_ $bucket [$time_local] $remote_addr $requester $_ $operation $object_key $_quote$request$_quote"
    " $status $error_code $bytes_sent $object_size $duration_ms"
)
_S3_SIGN = rb" (?:REST|WEBSITE|SOAP|BATCH|S3)\.[A-Z]"
_S3_PATTERNS = {
    "operation": r"[A-Z0-9]+\.[A-Za-z0-9_.]+",
    "_quote": '"*',
    "request": '[^"]*?',
    "referer": '[^" ]*',
    "agent": '-|[^"]*',
}
_CDN = {"duration_ms": "[0-9]+", "request_length": "[0-9]+", "cache_status": "[A-Za-z_-]+"}
_COLOURED = {"_colour": f"{COLOUR_CODE}*", "method": METHOD, "url": "[/*][^ ]*"}

FIXED = (
    Fixed(
        "ingress-nginx",
        rb"\] \[",
        COMBINED + " $request_length $request_time [$proxy_upstream_name] [$proxy_alternative_upstream_name]"
        " $upstream_addr $upstream_response_length $upstream_response_time $upstream_status $req_id",
    ),
    Fixed("traefik", b"ms", COMBINED + ' $_ "$router" "$server_url" ${duration_ms}ms'),
    Fixed("traefik", b"ms", COMBINED + ' $_ "$router" $server_url ${duration_ms}ms'),
    Fixed(
        "proxy-manager",
        rb"\[Sent-to ",
        _PROXY_MANAGER.format("$upstream_cache_status $upstream_status ", "[Sent-to $server] "),
    ),
    Fixed("proxy-manager", rb"\[Client ", _PROXY_MANAGER.format("", "")),
    Fixed(
        "ssl-request",
        b"TLS",
        '[$time_local] $remote_addr $ssl_protocol $ssl_cipher "$request" $bytes$_end',
        {"ssl_protocol": "(?:TLS|SSL)v[0-9.]+", "_end": " *$"},
    ),
    Fixed(
        "haproxy",
        b"/0 ",
        "$remote_addr:$_ [$time] $frontend $backend/$server $_/$_/$_/$_/$duration_ms $status $bytes"
        ' $_ $_ $termination_state $_ $_ $_captures"$request$_quote',
        {"_captures": r"(?:\{.*?\} )*", "remote_addr": "[^ ]+", "request": '[^"]*', "_quote": '"?'},
    ),
    Fixed("istio", b'Z] "', _ENVOY.format('$response_code_details $_ "$_" ') + _ISTIO, _NOT_TCP),
    Fixed("istio", b'Z] "', _ENVOY.format('$response_code_details $_ "$_" ') + " $upstream_cluster", _NOT_TCP),
    Fixed("istio", b'Z] "', _ENVOY.format('"$_" "$_" ') + _ISTIO, _NOT_TCP),
    Fixed("envoy", b'Z] "', _ENVOY.format(""), _NOT_TCP),
    Fixed(
        "squid",
        b"_",
        "$msec $duration_ms $remote_addr $cache_result/$status $bytes $method $url $remote_user $hierarchy/$peer_host"
        " $content_type",
        {"msec": r"[0-9]{9,10}\.[0-9]{3}", "url": "[^ ]+"},
    ),
    Fixed("alb", b"Z app/", f"$request_type {_BALANCER} $target_group", _THREE_STAGES),
    Fixed("elb", b"Z ", _BALANCER, _THREE_STAGES),
    Fixed("s3", _S3_SIGN, _S3 + " $_ $_quote$referer$_quote $_quote$agent$_quote", _S3_PATTERNS),
    Fixed("s3", _S3_SIGN, _S3, _S3_PATTERNS),
    Fixed(
        "aliyun-cdn",
        rb'0\] [^ ]+ [^ ]+ [0-9]+ "',
        '[$time] $remote_addr $proxy_addr $duration_ms "$referer" "$request" $status $request_length $bytes_sent'
        ' $cache_status "$agent" "$content_type"',
        _CDN,
    ),
    Fixed(
        "tencent-cdn",
        rb'" [A-Z]+ HTTP[^ ]* (?:hit|miss)',
        '$time $remote_addr $host $url $bytes_sent $province_id $carrier_id $status $referer $duration_ms "$agent"'
        ' "$range" $method $protocol $cache_status',
        {**_CDN, "time": "[0-9]{14}", "url": "[^ ]+", "referer": "[^ ]*"},
        ("-", "", "NULL", "(null)"),
        timezone(timedelta(hours=8)),  # Beijing's, which the lines do not name
    ),
    Fixed(
        "huawei-cdn",
        rb'" "HTTP/[0-9.]+" "',
        '[$time] $remote_addr $duration_ms "$referer" "$protocol" "$method" "$host" "$url" $status $bytes_sent'
        ' $cache_status "$agent"',
        _CDN,
    ),
    *(
        Fixed(
            "uwsgi",
            f" {word}".encode(),
            "[pid: $pid|app: $app|req: $_] $remote_addr ($remote_user) {$_ vars in $_ bytes} [$time] $method $url =>"
            f" generated $bytes bytes in $duration_{unit} {word}$_via ($server_protocol $status)",
            {"_via": r"(?: via [\w()]+)?"},
        )
        for unit, word in (("ms", "msecs"), ("us", "micros"))
    ),
    Fixed("uvicorn", b"INFO:  ", 'INFO: $remote_addr - "$request" $status', {"remote_addr": "[^ ]*"}),
    Fixed(
        "django",
        b'] "',
        '[$time] "$request" $status $bytes$_end',
        {"time": r"[0-9]{2}/[A-Za-z]{3}/[0-9]{4} [0-9:,]{8,}", "_end": " *$"},
    ),
    Fixed("morgan", b" ms", "$_colour$method $url $_colour$status$_colour $duration_ms ms - $bytes$_colour", _COLOURED),
    Fixed("morgan", b" ms", "$method $url $status $bytes - $duration_ms ms", _COLOURED),
    Fixed(
        "morgan",
        b" ms",
        "$remote_addr $remote_user $request $status $bytes - $duration_ms ms",
        {"remote_addr": ADDRESS, "request": f"{METHOD} [^ ]+ HTTP/[0-9.]+"},
    ),
)

#: CloudFront's fields, which have only ever been added to at the end.
CLOUDFRONT_FIELDS = (
    "date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent)"
    " cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes time-taken"
    " x-forwarded-for ssl-protocol ssl-cipher x-edge-response-result-type cs-protocol-version fle-status"
    " fle-encrypted-fields c-port time-to-first-byte x-edge-detailed-result-type sc-content-type sc-content-len"
    " sc-range-start sc-range-end"
)
#: The fields that IIS writes as it comes, from version 8.5, 7 and 6; and all that it can write.
_IIS_REQUEST = "s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip"
IIS_FIELDS = (
    f"date time {_IIS_REQUEST} cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status time-taken",
    f"date time {_IIS_REQUEST} cs(User-Agent) sc-status sc-substatus sc-win32-status time-taken",
    f"date time s-sitename {_IIS_REQUEST} cs(User-Agent) sc-status sc-substatus sc-win32-status",
    f"date time s-sitename s-computername {_IIS_REQUEST} cs-version cs(User-Agent) cs(Cookie) cs(Referer) cs-host"
    " sc-status sc-substatus sc-win32-status sc-bytes cs-bytes time-taken",
)
