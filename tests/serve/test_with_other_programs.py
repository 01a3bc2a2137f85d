"""`logtop serve` with Debian's Chromium, Prometheus and nginx."""

import json
import subprocess
import time
from urllib.request import ProxyHandler, build_opener

import pytest
from selenium import webdriver
from serving import TOKEN, lately
from support import FIREFOX, append, free_ports, program, wait_until

EVIL = "/<img/src=x/onerror=document.title='ran'>&amp;"


@pytest.fixture
def browser(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    # No name but the loopback's resolves, so neither the page nor the browser can reach anything else.
    alone = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for flag in ("--headless", "--no-sandbox", "--no-proxy-server", alone, f"--user-data-dir={tmp_path}/browser"):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        driver.js = driver.execute_script
        driver.shows = lambda text: wait_until(lambda: text in driver.js("return document.body?.innerText ?? ''"))
        yield driver


def click(browser, selector, text):
    found = "[...document.querySelectorAll(arguments[0])].find(each => each.innerText.includes(arguments[1]))"
    browser.js(f"{found}.click()", selector, text)


@pytest.mark.thorough
def test_the_page_in_chromium(save, serve, browser):
    log = save(lately(1000, "/old", ago=7200) + lately(200) + lately(34, EVIL, status=502))
    served = serve(log, "--alert", "error_pct>5 over 5m").reaches(1234)
    browser.get(f"{served.url}/?since=1h")
    browser.find_element("name", "token").send_keys(f"{TOKEN}\n")
    assert browser.shows("5xx share is 14.53%") and browser.current_url == f"{served.url}/?since=1h"
    click(browser, "nav a", "All")
    assert browser.shows("/old") and browser.current_url == f"{served.url}/"
    browser.find_element("name", "where").send_keys("half typ")
    append(log, lately(1111, "/fresh"))
    assert browser.shows("2,345") and browser.js("return document.activeElement.value") == "half typ"
    click(browser, "tr", "onerror")
    assert browser.shows("2,311 filtered") and "ran" not in browser.title
    narrowed = browser.current_url
    browser.back()
    assert browser.shows("/fresh")
    browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride", {"width": 390, "height": 800, "deviceScaleFactor": 2, "mobile": True}
    )
    browser.get(narrowed)
    assert browser.shows("2,311 filtered") and browser.js("return document.documentElement.scrollWidth") <= 390
    complaints = [entry["message"] for entry in browser.get_log("browser") if entry["level"] in ("WARNING", "SEVERE")]
    assert [text for text in complaints if "401" not in text] == []
    assert all(
        name.startswith(served.url)
        for name in browser.js("return performance.getEntriesByType('resource').map(each => each.name)")
    )
    served.stop()
    assert wait_until(lambda: "Not live" in browser.js("return document.body.dataset.why ?? ''"))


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
    assert f"127.0.0.1:{bad}</a></td><td>40</td><td>1</td><td>100.00%" in served.get("/")[1]
