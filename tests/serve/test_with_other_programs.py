"""`logtop serve` with Debian's Prometheus and nginx."""

import json
import re
import subprocess
import time
from urllib.request import ProxyHandler, build_opener

import pytest
from serving import TOKEN, lately
from support import FIREFOX, free_ports, program, wait_until


@pytest.mark.thorough
def test_prometheus_scrapes_it_and_promtool_finds_no_fault(save, serve, tmp_path):
    log = save(
        lately(7, '/a\\"b\\x1b', more=" rt=0.1") + lately(3, "/\x1b面", status=502, ip="192.0.2.9", more=" rt=2")
    )
    served = serve(log, "--labels", "page", "--alert", "errors>1 over 1m").reaches(10)
    assert wait_until(lambda: served.metric("logtop_visitors").get('window="5m"') == 2)
    subprocess.run([program("promtool"), "check", "metrics"], input=served.get("/metrics")[1].encode(), check=True)
    job = {
        "job_name": "logtop",
        "authorization": {"credentials": TOKEN},
        "static_configs": [{"targets": [served.url.removeprefix("http://")]}],
    }
    (tmp_path / "config").write_text(json.dumps({"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}))
    address = f"127.0.0.1:{free_ports(1)[0]}"

    def errors():
        try:
            url = f'http://{address}/api/v1/query?query=sum(logtop_requests_total{{status="502"}})'
            return [each["value"][1] for each in json.load(build_opener(ProxyHandler({})).open(url))["data"]["result"]]
        except OSError:
            return []

    flags = (
        f"--config.file={tmp_path}/config",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    )
    with subprocess.Popen([program("prometheus"), *flags], stderr=subprocess.DEVNULL) as prometheus:
        try:
            assert wait_until(errors, 60) == ["3"]
        finally:
            prometheus.kill()


@pytest.mark.thorough
def test_a_failed_upstream_is_one_event_and_the_page_and_the_metric_agree(server, serve, hook):
    good, bad = free_ports(2)
    server.nginx(
        'log_format custom \'$remote_addr - - [$time_local] "$request" $status $body_bytes_sent "$http_referer"'
        ' "$http_user_agent" upstream_addr=$upstream_addr\';',
        f"upstream shop {{ server 127.0.0.1:{good}; server 127.0.0.1:{bad} max_fails=0; }}"
        f"server {{ listen 127.0.0.1:{good}; access_log off; return 200 hello; }}",
        "location / { proxy_pass http://shop; proxy_next_upstream off; }",
    )
    served = serve(
        server.log,
        "--alert",
        "error_pct>50 over 1m per upstream_addr",
        "--notify",
        hook.url,
        "--labels",
        "upstream_addr",
    )
    for _ in range(80):
        server.send(b"GET /cart HTTP/1.1", f"User-Agent: {FIREFOX}".encode())
    served.reaches(80)
    time.sleep(1)  # for any second event to show
    assert [(event["key"], event["value"]) for event in hook.hears(1)] == [(f"127.0.0.1:{bad}", 100)]
    assert served.metric("logtop_requests_total")[f'status="502",upstream_addr="127.0.0.1:{bad}"'] == 40
    assert re.search(rf">127.0.0.1:{bad}</span>\s*<a .*<td>40</td><td>1</td><td>100.00%", served.get("/")[1])
