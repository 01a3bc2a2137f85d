"""Made-up logs of any size, kept under .cache/ between runs."""

import gzip
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from string import Formatter

import numpy as np
import polars as pl

FOLDER = Path(__file__).resolve().parent.parent / ".cache" / "benchmarks"
START = 1_740_000_000
SPAN = 3 * 86_400
_CHUNK = 250_000
#: The log_format of the kind "labelled".
LABELLED = (
    '$time_iso8601 $remote_addr "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" '
    '"$http_x_forwarded_for" rt=$request_time host=$host upstream_addr=$upstream_addr'
)
_COMBINED = '{ip} - - [{clf}] "{method} {url} HTTP/1.1" {status} {bytes} "{referrer}" "{agent}"'
_INGRESS = _COMBINED + " {received} {seconds} [default-shop-80] [] {upstream} {bytes} {seconds} {status} {id}"
_NGINX_JSON = (
    '"time_iso8601":"{iso}+00:00"',
    '"remote_addr":"{ip}"',
    '"request_method":"{method}"',
    '"request_uri":"{url}"',
    '"status":{status}',
    '"body_bytes_sent":{bytes}',
    '"http_referer":"{referrer}"',
    '"http_user_agent":"{agent}"',
    '"request_time":{seconds}',
    '"upstream_addr":"{upstream}"',
    '"request_id":"{id}"',
)
_TRACK = {
    0: "{number}",
    1: "http://shop.example{url}",
    2: "{referrer}",
    5: "G{visitor}",
    13: "{ip}",
    17: "{iso}",
    23: "{province}",
    29: "{agent}",
}
_TEMPLATES = {
    "combined": _COMBINED,
    "wide": _COMBINED,
    "odd": _COMBINED,
    "unique": _COMBINED,
    "ingress": _INGRESS,
    "cri": "{iso}.{micros}000Z stdout F " + _INGRESS,
    "docker": '{{"log":"' + _COMBINED.replace('"', r"\"") + r'\n","stream":"stdout","time":"{iso}.{micros}000Z"}}',
    "alb": (
        "h2 {iso}.{micros}Z app/shop/7f3a9c21d04be586 {ip}:{port} {upstream} 0.001 {seconds} 0.000 {status} {status} "
        '{received} {bytes} "{method} https://www.shop.example:443{url} HTTP/2.0" "{agent}" TLS_AES_128_GCM_SHA256 '
        "TLSv1.3 arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/shop/c41e07b95a6d2f38 "
        '"Root=1-67b64b00-{trace}" "www.shop.example" "session-reused" 1 {iso}.000000Z "forward" "-" "-" '
        '"{upstream}" "{status}" "-" "-" TID_{id}'
    ),
    "nginx-json": "{{" + ",".join(_NGINX_JSON) + "}}",
    "shuffled-json": "{{{shuffled}}}",
    "caddy": (
        '{{"level":"info","ts":{second}.{micros},"logger":"http.log.access","msg":"handled request","request":{{'
        '"remote_ip":"{ip}","remote_port":"{port}","client_ip":"{ip}","proto":"HTTP/2.0","method":"{method}",'
        '"host":"www.shop.example","uri":"{url}","headers":{{"Accept-Encoding":["gzip, br"],{referrer_header}'
        '"User-Agent":["{agent}"]}},"tls":{{"resumed":true,"version":772,"cipher_suite":4865,"proto":"h2",'
        '"server_name":"www.shop.example"}}}},"bytes_read":0,"user_id":"","duration":{seconds}{micros},"size":{bytes},'
        '"status":{status},"resp_headers":{{"Content-Type":["text/html"],"Server":["Caddy"]}}}}'
    ),
    "csv": '{iso}Z,{ip},{method},{url},{status},{bytes},{referrer},"{agent}"',
    "haproxy": (
        "{syslog} lb1 haproxy[812]: {ip}:{port} [{accepted}] www shop/web1 0/0/0/{ms}/{ms} {status} {bytes} - - ---- "
        '9/9/2/1/0 0/0 "{method} {url} HTTP/1.1"'
    ),
    "w3c": (
        "{date_time} 10.0.0.5 {method} {stem} {query} 443 - {ip} {plus_agent} {referrer} {status} 0 0 {bytes} {ms}\r"
    ),
    "labelled": (
        '{iso}+00:00 10.0.0.2 "{method} {url} HTTP/1.1" {status} {bytes} "{referrer}" "{agent}" "{ip}" '
        "rt={seconds} host=www.shop.example upstream_addr={upstream}"
    ),
    "flow": "{second}000\t138{visitor}\t00-00-5E-00-53-01:CMCC\t{ip}"
    "\tvideo{province}.example\t\t12\t15\t{province}\t{bytes}\t{status}",
    "track": "\t".join(_TRACK.get(column, "0") for column in range(36)),
}
_HEADERS = {
    "csv": "time,ip,method,url,status,bytes,referrer,user_agent\n",
    "w3c": (
        "#Software: Microsoft Internet Information Services 10.0\r\n#Version: 1.0\r\n#Date: 2025-02-19 21:20:00\r\n"
        "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) "
        "sc-status sc-substatus sc-win32-status sc-bytes time-taken\r\n"
    ),
}


def _fill(template: str) -> pl.Expr:
    parts = (
        (pl.lit(literal), *([pl.col(name).cast(pl.String)] if name else []))
        for literal, name, _, _ in Formatter().parse(template)
    )
    return pl.concat_str([expression for part in parts for expression in part])


def _with_details(requests: pl.LazyFrame) -> pl.LazyFrame:
    """Adds what only some layouts log. Only the columns that are selected from it are computed."""
    noise, time, url = pl.col("number").hash(), pl.from_epoch("second"), pl.col("url").str.split("?")
    ms = (noise % 1000) ** 3 // 500_000 + 1
    digits = pl.concat_str(pl.col("number").hash(seed).cast(pl.String).str.zfill(16).str.tail(16) for seed in (1, 2))
    digits = digits.str.replace_many(list("147"), list("acf"))  # so that they look hexadecimal
    chance = np.random.default_rng(0)
    orders = [_fill(",".join(chance.permutation(_NGINX_JSON))) for _ in range(16)]
    return requests.with_columns(
        ms=ms,
        seconds=pl.format("{}.{}", ms // 1000, (ms % 1000).cast(pl.String).str.zfill(3)),
        micros=(noise // 1000 % 10**6).cast(pl.String).str.zfill(6),
        port=noise % 28_231 + 32_768,
        received=noise % 599 + 200,
        upstream=pl.format("10.1.0.{}:8080", noise % 7 + 10),
        id=digits,
        trace=digits.str.tail(24),
        syslog=time.dt.strftime("%b %d %H:%M:%S"),
        accepted=time.dt.strftime("%d/%b/%Y:%H:%M:%S%.3f"),
        date_time=time.dt.strftime("%Y-%m-%d %H:%M:%S"),
        stem=url.list.first(),
        query=url.list.get(1, null_on_oob=True).fill_null("-"),
        plus_agent=pl.col("agent").str.replace_all(" ", "+", literal=True),
        referrer_header=pl.when(pl.col("site") < 0).then(pl.lit("")).otherwise(_fill('"Referer":["{referrer}"],')),
    ).with_columns(shuffled=pl.coalesce(pl.when(noise % 16 == n).then(order) for n, order in enumerate(orders)))


def chunks(
    kind: str, lines: int, seed: int = 1, per_second: float | None = None, start: int = START
) -> Iterator[bytes]:
    """Three days, unless `per_second` is given. One visitor per 10 lines and one page per 40, both skewed."""
    chance = np.random.default_rng(seed)

    def skewed(count: int) -> pl.Series:
        ranks = (
            chance.integers(0, 2 * lines, _CHUNK)
            if kind == "wide"
            else 10 * (count / 10 + 1) ** chance.random(_CHUNK) - 10
        )
        return pl.Series(ranks.astype(np.int64))

    def one_of(weights: dict[str, float]) -> pl.Series:
        shares = np.array(list(weights.values()))
        return pl.Series(list(weights)).gather(chance.choice(len(weights), _CHUNK, p=shares / shares.sum()))

    for first in range(0, lines, _CHUNK):
        numbers = np.arange(first, first + _CHUNK)
        frame = pl.DataFrame(
            {
                "number": numbers,
                "second": start + (numbers / (per_second or lines / SPAN)).astype(np.int64),
                "visitor": skewed(lines // 10)
                + (first // 10 if per_second else 0),  # a long watch keeps meeting new ones
                "page": skewed(lines // 40),
                "site": chance.integers(-550, 450, _CHUNK),
                "status": one_of({"200": 80, "304": 8, "302": 5, "404": 5.7, "500": 0.9, "502": 0.4}),
                "method": one_of({"GET": 88, "POST": 9, "HEAD": 2, "PUT": 1}),
                "bytes": (chance.random(_CHUNK) ** 4 * 400_000).astype(np.int64) + 120,
            }
        ).head(lines - first)
        if kind == "unique":
            frame = frame.with_columns(visitor="number", page="number")
        address, time = pl.col("visitor") * 2_654_435_761 % 2**32, pl.from_epoch("second")
        frame = frame.with_columns(
            ip=pl.format("{}.{}.{}.{}", *(address // 256**place % 256 for place in (3, 2, 1, 0))),
            clf=time.dt.strftime("%d/%b/%Y:%H:%M:%S +0000"),
            iso=time.dt.strftime("%Y-%m-%dT%H:%M:%S"),
            url=pl.format(
                "/catalog/{}-item{}",
                "page",
                pl.when(pl.col("number") % 7 == 0).then(pl.format("?id={}&ref=mail", "number")).otherwise(pl.lit("")),
            ),
            referrer=pl.when(pl.col("site") < 0)
            .then(pl.lit("-"))
            .otherwise(pl.format("https://www.shop.example/catalog/{}-item", "site")),
            agent=pl.format(
                "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML,"
                " like Gecko) Chrome/131.0.{}.0 Safari/537.36",
                pl.col("visitor") % 3000 + 1000,
            ),
            province=pl.col("visitor") % 34 + 10,
        )
        line = _fill(_TEMPLATES[kind])
        if kind == "odd":
            oddities = (
                line.str.replace("Gecko", '\\"Gecko\\"'),
                line.str.head(-9),
                "Feb 19 21:20:00 web1 nginx: " + line,
                line.str.replace("-item", " item"),
                line.str.head(30),
            )
            line = pl.coalesce(
                *(pl.when(pl.col("number") % 100 == 20 * place + 3).then(odd) for place, odd in enumerate(oddities)),
                line,
            )
        text = _with_details(frame.lazy()).select(line).collect()
        yield text.write_csv(include_header=False, quote_style="never").encode()


def _made(name: str, make: Callable[[Path], object]) -> Path:
    path, unfinished = FOLDER / name, FOLDER / f"{name}.unfinished"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        make(unfinished)
        unfinished.rename(path)
    return path


def log(kind: str, lines: int) -> Path:
    if kind == "gzip":
        return _gzipped(lines)
    if kind == "parquet":
        table = pl.scan_csv(log("csv", lines), try_parse_dates=True)
        return _made(f"requests-{lines}.parquet", table.sink_parquet)

    def write(path: Path) -> None:
        with path.open("wb") as file:
            file.write(_HEADERS.get(kind, "").encode())
            file.writelines(chunks(kind, lines))

    return _made(f"{kind}-{lines}.log", write)


def long_urls(count: int, size: int) -> Path:
    """Each is different, and they differ only at the end, so that every comparison reads them whole."""

    def write(path: Path) -> None:
        with path.open("w") as file:
            for number in range(count):
                url, agent = f"/a/{number:x>{size - 3}}", "Mozilla/5.0 (X11; Linux x86_64) Firefox/133.0"
                fields = {
                    "ip": f"192.0.2.{number % 250}",
                    "clf": "05/Mar/2024:10:00:00 +0000",
                    "status": 200,
                    "bytes": 9,
                }
                print(_COMBINED.format(**fields, method="GET", url=url, referrer="-", agent=agent), file=file)

    return _made(f"long-{count}-{size}.log", write)


def _gzipped(lines: int) -> Path:
    def write(path: Path) -> None:
        with log("combined", lines).open("rb") as plain, gzip.open(path, "wb", 6) as packed:
            shutil.copyfileobj(plain, packed)

    return _made(f"combined-{lines}.log.gz", write)


def parts(lines: int, count: int) -> Path:
    def write(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        text, each = log("combined", lines).read_bytes().splitlines(keepends=True), lines // count
        for number in range(count):
            (folder / f"part-{number:05}").write_bytes(b"".join(text[number * each : (number + 1) * each]))

    return _made(f"parts-{count}", write)


def city_database() -> Path:
    """Covers every IPv4 address, with 65,536 networks in 16,384 cities."""

    def write(path: Path) -> None:
        from mmdb_writer import MMDBWriter
        from netaddr import IPSet

        writer = MMDBWriter(ip_version=6, ipv4_compatible=True, database_type="Made-Up-City")
        for network in range(65_536):
            city = network * 7919 % 16_384
            record = {
                "city": {"names": {"en": f"City {city}"}},
                "subdivisions": [{"names": {"en": f"Province {city % 900}"}}],
                "country": {"iso_code": f"C{city % 30}", "names": {f"l{n}": f"Country {city % 30}" for n in range(10)}},
                "location": {"latitude": city / 200, "longitude": city / 100},
            }
            writer.insert_network(IPSet([f"{network >> 8}.{network & 255}.0.0/16"]), record)
        writer.to_db_file(str(path))

    return _made("city.mmdb", write)
