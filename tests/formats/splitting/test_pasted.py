import pytest
from support import batch, hit, table

from logtop.errors import InputError, UsageError

COMBINED = (
    '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"'
)


@pytest.mark.parametrize(
    "pasted",
    [
        COMBINED + " $request_time",
        f"'{COMBINED} $request_time'",
        f"log_format timed escape=default '{COMBINED} '  # how long\n    '${{request_time}}';\naccess_log 'x' timed;",
        'log_format timed "' + COMBINED.replace('"', '\\"') + ' $request_time";',
    ],
)
def test_nginx_as_it_stands(save, pasted):
    assert table(batch(save(hit(more=" 0.029")), "--format", pasted), "page", "max_ms") == [("/a", 29)]


@pytest.mark.parametrize(
    ("pasted", "line"),
    [
        (
            'LogFormat "%h %l %u %t \\"%r\\" %>s %b \\\n  \\"%{Referer}i\\" \\"%{User-agent}i\\" %D" timed',
            hit(more=" 29400"),
        ),
        ('%h %l %u %t "%r" %>s %O "%{Referer}i" "%{User-Agent}i" %{ms}T', hit(more=" 29")),
        (
            "%a\\t%{%d/%m/%Y %T}t.%{msec_frac}t\\t%m\\t%U%q\\t%s\\t%D",
            "192.0.2.1\t05/03/2024 10:00:00.120\tGET\t/a?b\t200\t29000\n",
        ),
        ("%h [%{%c}t] %U %s %>s %^FB %{ms}T", "192.0.2.1 [Tue Mar  5 10:00:00 2024] /a 302 200 9 29\n"),
        ("$real_client $msec $uri $request_time", "192.0.2.1 1709632800.1 /a 0.029\n"),
        ("%v:%p %h %{sec}t %U %{ms}T 100%%", "shop.example:80 192.0.2.1 1709632800 /a 29 100%\n"),
        (
            "$time_iso8601|$remote_addr|$host$request_uri|$request_time",
            "2024-03-05T10:00:00+00:00|192.0.2.1|shop.example/a?b|0.029\n",
        ),
        (
            "$msec $remote_addr $uri$is_args$args $upstream_response_time",
            "1709632800.1 192.0.2.1 /a?b 0.009, 0.010 : 0.010\n",
        ),
        (
            """'{"t":"$msec","c":"$remote_addr","u":"$uri","d":$request_time}'""",
            '{"t":"1709632800.1","c":"192.0.2.1","u":"/a","d":0.029}\n',
        ),
    ],
)
def test_other_layouts(save, pasted, line):
    report = batch(save(line), "--format", pasted, "--by", "page,ip")
    assert (table(report, "page", "max_ms"), table(report, "ip")) == ([("/a", 29)], [("192.0.2.1", 1)])
    assert report["totals"]["first"] == "2024-03-05T10:00:00Z"


def test_every_named_field_is_a_dimension_and_may_be_the_visitor(save):
    path = save(hit(more=' HIT "sid=1"') + hit(more=' MISS "sid=2"') + hit(agent="cut").rstrip('"\n'))
    pasted = COMBINED + ' $upstream_cache_status "$http_cookie"'
    report = batch(path, "--format", pasted, "--by", "upstream_cache_status", "--visitor", "http_cookie")
    assert table(report, "upstream_cache_status", "pv", "uv") == [("HIT", 1, 1), ("MISS", 1, 1), (None, 1, 0)]


def test_mistakes_are_named(save):
    path = save(hit())
    with pytest.raises(InputError, match="stops matching"):
        batch(path, "--format", "$time_iso8601 $status $request_uri")
    for pasted, told in (("%h %Q", "%Q"), ("log_format x '$status;", "quote"), ("combine", "combined")):
        with pytest.raises(UsageError, match=told):
            batch(path, "--format", pasted)
