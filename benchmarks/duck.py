"""The benchmark's seven tables in hand-written DuckDB SQL. It is run as a script, and imports nothing of logtop."""

import json
import sys

import duckdb

_LOAD = """
create table requests as
select ip, status, referrer, agent, bytes,
       split_part(request, ' ', 1) as method,
       split_part(split_part(request, ' ', 2), '?', 1) as page,
       date_trunc('hour', strptime(stamp, '[%d/%b/%Y:%H:%M:%S')) as hour
from read_csv($path, delim = ' ', quote = '"', escape = '\\', header = false, auto_detect = false, columns = {
    ip: 'text', ident: 'text', who: 'text', stamp: 'text', zone: 'text', request: 'text',
    status: 'int', bytes: 'bigint', referrer: 'text', agent: 'text'})
"""
_FIGURES = "select count(*) as pv, count(distinct ip), sum(bytes) from requests"

if __name__ == "__main__":
    connection = duckdb.connect()
    connection.execute("set enable_progress_bar = false")
    connection.execute(_LOAD, {"path": sys.argv[1]})
    tables = {"totals": connection.execute(_FIGURES).fetchall()}
    for key in sys.argv[2].split(","):
        order = key if key == "hour" else f"pv desc, {key}"
        tables[key] = connection.execute(f"{_FIGURES} group by {key} order by {order} limit 20").fetchall()
    print(json.dumps(tables))
