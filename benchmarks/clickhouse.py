"""The benchmark's seven tables in hand-written ClickHouse SQL, on chDB. It is run as a script, like `duck.py`."""

import json
import sys

from chdb.session import Session

_COLUMNS = "client ident who stamp zone request code size source browser"
_LOAD = """
create temporary table requests engine = Memory as
select client as ip, toUInt16(code) as status, toUInt64(size) as bytes,
       toLowCardinality(source) as referrer, toLowCardinality(browser) as agent,
       toLowCardinality(splitByChar(' ', request)[1]) as method,
       toLowCardinality(splitByChar('?', splitByChar(' ', request)[2])[1]) as page,
       toLowCardinality(substring(stamp, 2, 14)) as hour
from file({path:String}, CSV, {columns:String})
settings format_csv_delimiter = ' ', input_format_csv_detect_header = 0,
         input_format_csv_allow_whitespace_or_tab_as_delimiter = 1
"""
_FIGURES = "select count() as pv, uniqExact(ip), sum(bytes) from requests"

if __name__ == "__main__":
    session = Session()

    def rows(query: str) -> list[list[int]]:
        return [list(map(int, line.split())) for line in session.query(query, "TSV").data().splitlines()]

    session.query(
        _LOAD, params={"path": sys.argv[1], "columns": ", ".join(f"{name} String" for name in _COLUMNS.split())}
    )
    tables = {"totals": rows(_FIGURES)}
    for key in sys.argv[2].split(","):
        order = key if key == "hour" else f"pv desc, {key}"
        tables[key] = rows(f"{_FIGURES} group by {key} order by {order} limit 20")
    print(json.dumps(tables))
