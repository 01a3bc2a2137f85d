"""Random log_formats, made-up requests to write in them, and a judge of what logtop made of the result."""

import random
import re
from collections import Counter
from datetime import datetime, timedelta, timezone

from support import batch, table

from logtop.errors import InputError, UsageError

AGENTS = [
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1 (KHTML, like Gecko) Version/17.4 Safari/605.1",
    "Mozilla/5.0 (Linux; Android 14; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Mobile Safari/537.36",
    "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0",
    "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)",
    "python-requests/2.32.3",
    "-",
]
PAGES = {"/": 18_230, "/cart": 4_100, "/api/v1/orders/7": 312, "/static/app.js": 182_004, "/login": 2_950, "/ping": 2}
REFERRERS = ["-", "-", "https://shop.example/", "https://news.example/deals", "https://www.search.example/find"]
HOSTS = ["shop.example", "shop.example", "api.shop.example"]
#: What may be logged besides the fields that logtop has roles for.
EXTRAS = [
    "request_length",
    "upstream_addr",
    "upstream_status",
    "upstream_response_time",
    "upstream_connect_time",
    "remote_port",
    "connection",
    "connection_requests",
    "pid",
    "server_port",
    "server_addr",
    "scheme",
    "ssl_protocol",
    "request_id",
    "upstream_cache_status",
    "gzip_ratio",
    "msec",
    "http_x_forwarded_for",
    "remote_user",
    "hostname",
    "http_accept_language",
]
LABELS = {
    "remote_addr": "client", "time_local": "time", "time_iso8601": "time", "body_bytes_sent": "size",
    "http_referer": "referer", "http_user_agent": "ua", "request_time": "rt", "upstream_response_time": "urt",
    "upstream_connect_time": "uct", "request_length": "rl", "request_uri": "uri", "request_method": "method",
    "http_x_forwarded_for": "xff", "upstream_cache_status": "cache",
}  # fmt: skip
MAY_HOLD_SPACES = ("request", "http_user_agent", "http_referer", "http_x_forwarded_for", "http_accept_language")
COMBINED = [
    "remote_addr",
    "-",
    "remote_user",
    "time_local",
    "request",
    "status",
    "body_bytes_sent",
    "http_referer",
    "http_user_agent",
]


def random_layout(chance):
    """Half are edits of the combined format, as most sites' are, and half are in any order."""
    is_edit = chance.random() < 0.5
    if is_edit:
        names = list(COMBINED)
        for name in chance.sample([*EXTRAS, *["request_time", "host"] * 6], chance.randint(1, 5)):
            if name not in names:
                names.insert(chance.choice([len(names), chance.randint(0, len(names))]), name)
        if chance.random() < 0.3:
            names.insert(chance.randint(0, len(names) - 1), names.pop(chance.randrange(len(names))))
    else:
        request = chance.choice([["request"], ["request"], ["request_method", "request_uri"]])
        optional = [
            name for name in ("http_referer", "http_user_agent", "host", "request_time") if chance.random() < 0.75
        ]
        names = [
            "remote_addr",
            chance.choice(["time_local", "time_iso8601"]),
            *request,
            "status",
            "body_bytes_sent",
            *optional,
        ]
        names += chance.sample(EXTRAS, chance.randint(0, 5))
        chance.shuffle(names)
    if "request_time" not in names:  # an upstream's time alone cannot be told from the request's
        names = [name for name in names if not name.endswith("_time")]
    separator = " " if is_edit else chance.choice([" ", " ", "\t", "|", " | "])
    label = "" if is_edit else chance.choice(["", "", "", "{}=", "{}: ", "{}:" if separator == "\t" else "{} "])

    def written(place, name):
        if name == "-":
            return name
        text = f"[${name}]" if name == "time_local" and (is_edit or chance.random() < 0.5) else f"${name}"
        is_quoted = (
            name in MAY_HOLD_SPACES
            and separator == " "
            and (is_edit or name != "http_user_agent" or chance.random() < 0.8)
        )
        text = f'"{text}"' if is_quoted or (name not in COMBINED and chance.random() < 0.15) else text
        own = label or (
            "{}=" if is_edit and place >= len(COMBINED) and name not in COMBINED and chance.random() < 0.3 else ""
        )
        return own.format(LABELS.get(name, name)) + text

    return separator.join(written(place, name) for place, name in enumerate(names))


def made_up_requests(chance, count):
    """As nginx's variables. In half of the sets, sizes have nothing to do with pages, as where pages are dynamic."""
    is_dynamic, connection = chance.random() < 0.5, chance.randrange(1, 900_000)
    start = datetime(2024, 3, 5, 10, tzinfo=timezone(timedelta(hours=8)))
    for number in range(count):
        when, page, agent = start + timedelta(seconds=number), chance.choice(list(PAGES)), chance.choice(AGENTS)
        status = chance.choices([200, 304, 404, 502], [80, 8, 8, 4])[0]
        size = {304: 0, 404: 153, 502: 157}.get(
            status, int(chance.lognormvariate(8, 1.5)) if is_dynamic else PAGES[page]
        )
        method, uri = chance.choice(["GET"] * 5 + ["POST"]), page + chance.choice(["", "", f"?q={number}"])
        referrer, seconds = chance.choice(REFERRERS), round(chance.lognormvariate(-3, 1), 3)
        is_proxied, is_retried = not page.startswith("/static"), chance.random() < 0.03
        upstream = {
            "upstream_addr": "10.0.0.8:8080, " * is_retried + chance.choice(["10.0.0.8:8080", "10.0.0.9:8080"]),
            "upstream_status": "502, " * is_retried + str(status),
            "upstream_response_time": "0.000, " * is_retried + f"{seconds * chance.uniform(0.6, 1):.3f}",
            "upstream_connect_time": "-, " * is_retried + f"{min(seconds, chance.choice([0, 0.001])):.3f}",
            "upstream_cache_status": chance.choice(["HIT", "MISS"]),
        }
        connection += chance.randrange(3)
        yield {
            "remote_addr": chance.choice(
                [f"203.0.113.{chance.randrange(40)}"] * 9 + [f"2001:db8::{chance.randrange(9) + 1}"]
            ),
            "time_local": when.strftime("%d/%b/%Y:%H:%M:%S %z"),
            "time_iso8601": when.isoformat(),
            "msec": f"{when.timestamp():.0f}.125",
            "request": f"{method} {uri} HTTP/1.1",
            "request_method": method,
            "request_uri": uri,
            "status": status,
            "body_bytes_sent": size,
            "http_referer": referrer,
            "http_user_agent": agent,
            "host": chance.choice(HOSTS),
            "request_time": f"{seconds:.3f}",
            "request_length": len(uri + agent + referrer) + chance.choice([120, 310, 720]),
            "remote_port": chance.randrange(1024, 65_536),
            "connection": connection,
            "connection_requests": chance.randint(1, 9),
            "pid": chance.choice([2817, 2818]),
            "server_port": 443,
            "server_addr": "10.0.0.2",
            "scheme": "https",
            "ssl_protocol": "TLSv1.3",
            "request_id": f"{chance.getrandbits(128):032x}",
            "hostname": "web-1",
            "gzip_ratio": chance.choice(["-", f"{chance.uniform(1, 6):.2f}"]),
            "remote_user": chance.choice(["-"] * 20 + ["mei"]),
            "http_x_forwarded_for": chance.choice(["-"] * 9 + ["198.51.100.7", "198.51.100.7, 192.0.2.3"]),
            "http_accept_language": chance.choice(["-", "en-GB,en;q=0.9", "zh-CN"]),
            **(upstream if is_proxied else dict.fromkeys(upstream, "-")),
        }


def write_in(layout, requests):
    return "".join(
        re.sub(r"\$(\w+)", lambda match, its=request: str(its[match[1]]), layout) + "\n" for request in requests
    )


def judge(path, layout, requests, *options):
    """The fields of the layout that were left out, and those that were read wrongly or made up."""
    has = set(re.findall(r"\$(\w+)", layout))

    def counted(variable):
        return Counter(
            None if (text := str(request[variable])) == "-" else text.partition("?")[0] for request in requests
        )

    tables = {"ip": "remote_addr", "page": "request_uri", "status": "status", "method": "request_method"}
    tables |= {"host": "host", "agent": "http_user_agent", "referrer": "http_referer"}
    has |= {"request_uri", "request_method"}
    figures = {
        "bytes": ("body_bytes_sent", sum(int(request["body_bytes_sent"]) for request in requests)),
        "max_ms": ("request_time", max(round(1000 * float(request["request_time"])) for request in requests)),
        "first": (
            "status",
            f"{datetime.fromisoformat(requests[0]['time_iso8601']).astimezone(timezone(timedelta())):%Y-%m-%dT%H:%M:%S}Z",
        ),
    }
    missing, wrong, asked = set(), set(), list(tables)
    while True:
        try:
            report = batch(path, "--by", ",".join(asked), "--top", "0", *options)
            break
        except InputError:
            return {"every line"}, set()
        except UsageError as refusal:
            asked.remove(re.search("has no '(.*?)'", str(refusal))[1])
    for name, variable in tables.items():
        found, is_logged = dict(table(report, name)) if name in asked else {None: 0}, variable in has
        if set(found) == {None}:
            missing |= {name} if is_logged and set(counted(variable)) != {None} else set()
        elif not is_logged or any(key is not None and count > counted(variable)[key] for key, count in found.items()):
            wrong.add(name)
        elif found != counted(variable):
            missing.add(name)
    for name, (variable, expected) in figures.items():
        if (found := report["totals"].get(name)) is None:
            missing |= {name} if variable in has else set()
        elif variable not in has or (found != expected and not report["lines"]["rejected"]):
            wrong.add(name)
    return missing | ({"some lines"} if report["lines"]["rejected"] else set()), wrong


def trial(folder, seed, count):
    chance = random.Random(seed)
    layout, requests = random_layout(chance), list(made_up_requests(chance, count))
    (path := folder / f"{seed}-{count}.log").write_text(write_in(layout, requests))
    return layout, *judge(path, layout, requests)
