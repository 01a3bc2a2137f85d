"""The benchmark's seven tables in hand-written ClickHouse SQL, on chDB. It is run as a script, like `duck.py`."""

import json
import sys

from chdb.session import Session


def _words(names: str) -> tuple[str, str]:
    """Columns between spaces, as far as the last one needed. Each _ stands for one that is not used."""
    types = {"status": "UInt16", "bytes": "UInt64"}
    columns = (f"{name.replace('_', f'unused{n}')} {types.get(name, 'String')}" for n, name in enumerate(names.split()))
    return "CSV", ", ".join(columns)


_REQUEST = "splitByChar(' ', request)[1] as method, splitByChar('?', splitByChar(' ', request)[2])[1] as page"
_COMBINED = "ip _ _ stamp _ request status bytes referrer agent"
_FROM_COMBINED = f"{_REQUEST}, substring(stamp, 2, 14) as hour"
_IP = "substringIndex(client, ':', 1) as ip"
_FROM_TABLE = "splitByChar('?', url)[1] as page, user_agent as agent"
_TABLE = "ip String, method String, url String, status UInt16, bytes UInt64, referrer String, user_agent String"
#: For each kind of log: ClickHouse's format, the columns to read, and how to get the fields that are not among them.
_READERS = {
    **dict.fromkeys(("combined", "wide", "gzip", "ingress"), (*_words(_COMBINED), _FROM_COMBINED)),
    "cri": (*_words(f"_ _ _ {_COMBINED}"), _FROM_COMBINED),
    "docker": (
        "JSONEachRow",
        "log String",
        f"""splitByChar('"', log) as parts, splitByChar(' ', parts[1]) as head, splitByChar(' ', parts[3]) as numbers,
        head[1] as ip, head[4] as stamp, parts[2] as request, toUInt16(numbers[2]) as status,
        toUInt64(numbers[3]) as bytes, parts[4] as referrer, parts[6] as agent, {_FROM_COMBINED}""",
    ),
    "alb": (
        *_words("_ time _ client _ _ _ _ status _ _ bytes request agent"),
        f"""{_IP}, splitByChar(' ', request)[1] as method, path(splitByChar(' ', request)[2]) as page,
        left(time, 13) as hour""",
    ),
    **dict.fromkeys(
        ("nginx-json", "shuffled-json"),
        (
            "JSONEachRow",
            """time_iso8601 String, remote_addr String, request_method String, request_uri String, status UInt16,
            body_bytes_sent UInt64, http_referer String, http_user_agent String""",
            """remote_addr as ip, request_method as method, splitByChar('?', request_uri)[1] as page,
            body_bytes_sent as bytes, http_referer as referrer, http_user_agent as agent,
            left(time_iso8601, 13) as hour""",
        ),
    ),
    "caddy": (
        "JSONEachRow",
        """ts Float64, size UInt64, status UInt16, request Tuple(client_ip String, method String, uri String,
        headers Tuple(Referer Array(String), `User-Agent` Array(String)))""",
        """request.client_ip as ip, request.method as method, splitByChar('?', request.uri)[1] as page, size as bytes,
        request.headers.Referer[1] as referrer, request.headers.`User-Agent`[1] as agent,
        toStartOfHour(toDateTime(ts, 'UTC')) as hour""",
    ),
    "csv": ("CSVWithNames", f"time String, {_TABLE}", f"{_FROM_TABLE}, left(time, 13) as hour"),
    "parquet": ("Parquet", f"time DateTime64(6, 'UTC'), {_TABLE}", f"{_FROM_TABLE}, toStartOfHour(time) as hour"),
    "haproxy": (*_words("_ _ _ _ _ client stamp _ _ _ status bytes _ _ _ _ _ request"), f"{_IP}, {_FROM_COMBINED}"),
    "w3c": (
        *_words("date time _ method page _ _ _ ip agent referrer status _ _ bytes"),
        "concat(date, left(time, 2)) as hour",
    ),
    "labelled": (*_words("time _ request status bytes referrer agent ip"), f"{_REQUEST}, left(time, 13) as hour"),
}
_SPACED = """
set format_csv_delimiter = ' ', input_format_csv_detect_header = 0,
    input_format_csv_allow_whitespace_or_tab_as_delimiter = 1, input_format_csv_allow_variable_number_of_columns = 1
"""
_FIGURES = "select count() as pv, uniqExact(ip), sum(bytes) from requests"

if __name__ == "__main__":
    session = Session()

    def rows(query: str) -> list[list[int]]:
        return [list(map(int, line.split())) for line in session.query(query, "TSV").data().splitlines()]

    path, kind, keys = sys.argv[1], sys.argv[2], sys.argv[3].split(",")
    form, columns, fields = _READERS[kind]
    if form == "CSV":
        session.query(f"{_SPACED}, input_format_csv_skip_first_lines = {4 if kind == 'w3c' else 0}")
    plain = ("ip", "status", "hour") if "toStartOfHour" in fields else ("ip", "status")
    kept = ", ".join(key if key in plain else f"toLowCardinality({key})" for key in keys)
    session.query(
        f"""create temporary table requests engine = Memory as select * from (with {fields} select bytes, {kept}
        from file({{path:String}}, {form}, {{columns:String}})) as loaded(bytes, {", ".join(keys)})""",
        params={"path": path, "columns": " ".join(columns.split())},
    )
    tables = {"totals": rows(_FIGURES)}
    for key in keys:
        order = key if key == "hour" else f"pv desc, {key}"
        tables[key] = rows(f"{_FIGURES} group by {key} order by {order} limit 20")
    print(json.dumps(tables))
