import gzip
from datetime import date, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from places import database, place
from support import batch, command, hit, table

LAST_MONTH = f"dbip-city-lite-{date.today().replace(day=1) - timedelta(days=1):%Y-%m}.mmdb.gz"


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield lambda: command("geoip", "download", "--url", f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def test_only_a_whole_database_replaces_the_last(mirror, save, tmp_path, own_home):
    assert "404" in (missing := mirror()).stderr and missing.returncode == 1
    packed = gzip.compress(
        database(tmp_path / "db", "DBIP-City-Lite", {"192.0.2.0/24": place("CN", "Hubei")}).read_bytes()
    )
    save(packed, LAST_MONTH)
    done = mirror()
    assert done.returncode == 0 and "IP Geolocation by DB-IP" in done.stderr
    for bad in (packed[:-20], gzip.compress(b"<html>sorry</html>")):
        save(bad, LAST_MONTH)
        assert mirror().returncode == 1
    assert sorted(path.name for path in (own_home / "data/logtop").iterdir()) == [
        "dbip-attribution.txt",
        "dbip-city-lite.mmdb",
    ]
    assert table(batch(save(hit())), "province") == [("Hubei, CN", 1)]
