"""Jobs on the served page, in Chromium and in Firefox, while lines arrive."""

import time
from urllib.parse import parse_qs, urlsplit

import pytest
from browsers import DOWN, ENTER, ESCAPE, TAB, chromium, firefox
from serving import TOKEN, lately
from support import append, hit, printed, stamp, wait_until

pytestmark = pytest.mark.thorough
EVIL = "/<img/src=x/onerror=document.title='ran'>&amp;"


@pytest.fixture(params=[chromium, firefox])
def start(request, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    return request.param


@pytest.fixture
def browser(start, tmp_path):
    with start(tmp_path) as opened:
        yield opened


@pytest.fixture
def log(save):
    bots = hit("/robots.txt", "192.0.2.77", time=stamp(time.time()), agent="Googlebot/2.1") * 7
    others = "".join(lately(1, f"/item/{number}", ip=f"198.51.100.{number}") for number in range(30))
    return save(lately(1000, "/old", ago=7200) + lately(200) + lately(40, "/cart", ip="192.0.2.9") + bots + others)


def opened(browser, served, query=""):
    browser.open(f"{served.reaches(1277).url}/?token={TOKEN}&{query}")
    return served


def parameters(browser):
    return parse_qs(urlsplit(browser.says("location.href")).query)


def total(browser, text):
    browser.comes(f"document.querySelector('.totals strong').innerText == {text!r}")


def tab_to(browser, selector):
    for _ in range(40):
        if browser.says(f"document.activeElement.matches({selector!r})"):
            break
        browser.type(TAB)


def test_an_incident_begins_while_the_page_is_in_use(log, serve, browser):
    served = opened(browser, serve(log, "--alert", "error_pct>5 over 5m"))
    browser.click("#filter")
    browser.type("half typ")
    browser.drag(".key", "/cart", 0.001, 0.5)
    browser.js("scrollTo(0, 300); window.same = document.querySelector('main')")
    place = "document.querySelector('main').getBoundingClientRect().top"
    before = browser.says(place)
    assert browser.says("String(getSelection())") == "/cart"
    append(log, lately(500, EVIL, status=502))
    total(browser, "1,777")
    browser.comes("document.title.startsWith('▲') && document.title.includes('5xx')")
    assert browser.says("document.elementFromPoint(innerWidth / 2, 24).closest('.urgent') != null")
    assert browser.says("[String(getSelection()), document.querySelector('#filter').value]") == ["/cart", "half typ"]
    assert browser.says(place) == before and browser.says("window.same.isConnected")
    browser.click("#news a", "5xx share")
    assert parameters(browser) == {"since": ["300s"]}
    browser.click(".key", "onerror")
    total(browser, "500")
    browser.click(".switch", "Requests")
    browser.click("#requests summary", "onerror")
    browser.shows("Firefox", "#requests dd")
    assert browser.says("document.images.length") == 0
    fetched = browser.says("performance.getEntriesByType('resource').map(each => each.name)")
    assert all(name.startswith(served.url) for name in fetched)
    served.stop()
    browser.shows("Not live", "header")


def test_the_keyboard_does_it_all(log, serve, browser):
    opened(browser, serve(log))
    browser.type("/stat")
    browser.comes("[...document.querySelectorAll('datalist option')].some(each => each.value == 'status=')")
    browser.type("sus=200" + ENTER)
    browser.shows("statsus", "#problem")
    append(log, lately(3, "/cart"))
    total(browser, "1,280")
    assert parameters(browser) == {} and "--" not in browser.says("document.querySelector('#problem').innerText")
    browser.js("document.activeElement.select()")
    browser.type("/cart" + ENTER)
    total(browser, "43")
    tab_to(browser, ".chip")
    browser.type(ENTER)
    total(browser, "1,280")
    tab_to(browser, "td a")
    browser.type(DOWN)
    append(log, lately(2000, "/cart"))
    total(browser, "3,280")
    assert browser.says("document.activeElement.ariaLabel") == "Show only /a"
    browser.type("x")
    total(browser, "3,080")
    browser.type(DOWN)
    assert browser.says("document.activeElement.ariaLabel") == "Show only /cart"
    browser.js("history.back()")
    total(browser, "3,280")


def test_tables_and_time_are_changed_with_the_pointer(log, serve, browser):
    served = opened(browser, serve(log), "top=3")
    browser.click(".more", "More rows")
    assert len(browser.rows("Pages")) == 12
    browser.click(".switch", "Hide bots")
    total(browser, "1,270")
    browser.click("th a", "UV")
    browser.click(".chip", "sorted by uv")
    browser.click("summary", "table of page")
    browser.js("document.querySelector('.menu[open] select').value = 'ip'")
    browser.click("button", "Split by it")
    assert browser.rows("Pages × IPs")[2][:2] == ["/cart 192.0.2.9", "40"]
    browser.click("summary", "table of page+ip")
    download = browser.says("document.querySelector('.menu[open] [download]').getAttribute('href')")
    assert len(served.get(f"/{download}")[1].splitlines()) == 34
    browser.type(ESCAPE)
    browser.drag(".bars", "", 0.5, 0.999)
    total(browser, "270")
    assert {"since", "until"} <= parameters(browser).keys()
    browser.click(".windows a", "1 h")
    browser.click(".switch", "Compare")
    browser.shows("compared with", ".about")
    browser.click(".totals a", "UV")
    browser.shows("UV per", ".chart")
    browser.click("summary", "Range")
    browser.js("for (const box of document.querySelectorAll('.menu[open] [step]')) box.value = ''")
    browser.js(
        "document.querySelector('[step][name=until]').value = arguments[0]",
        time.strftime("%FT%T", time.gmtime(time.time() - 3600)),
    )
    browser.click("button", "Show")
    total(browser, "1,000")


def test_the_owner_s_view_on_a_phone_in_the_dark(log, serve, start, tmp_path):
    with start(tmp_path, 390, 800, is_dark=True) as browser:
        opened(browser, serve(log, "--view", "Cart=where=page=/cart&by=ip"), "sort=bytes")
        fits = "document.documentElement.scrollWidth <= innerWidth"
        assert browser.says(fits) and browser.says("document.querySelector('th[aria-sort]').checkVisibility()")
        assert browser.says("[...document.querySelectorAll('main .scroll')].every(e => e.scrollWidth <= e.clientWidth)")
        assert browser.says("getComputedStyle(document.body).backgroundColor") == "rgb(17, 21, 28)"
        browser.click(".tabs a", "Cart")
        total(browser, "40")
        browser.click(".tabs a", "Visitors")
        total(browser, "32")
        browser.click(".step > input")
        browser.type("page~(" + ENTER)
        browser.shows("not a regex", ".step .problem")
        browser.js("document.activeElement.value = ''")
        for step in ("page=/a", "page=/pay"):
            browser.click(".step > input")
            browser.type(step + ENTER)
            browser.shows(f"step {step}", ".chip")
        append(log, lately(1, "/pay") + lately(1, "/a", ip="203.0.113.200"))
        assert wait_until(lambda: [row[1] for row in browser.rows("Funnel")] == ["2", "1"], 30)
        assert browser.says(fits)


def test_behind_nginx_with_a_prefix(log, serve, server, browser):
    served = serve(log).reaches(1277)
    server.nginx("log_format custom '$status';", "", f"location /logs/ {{ proxy_pass {served.url}/; }}")
    page = f"http://127.0.0.1:{server.port}/logs/"
    browser.open(f"{page}?since=1h&token=wrong")
    browser.shows("not the token")
    assert browser.says("location.href") == f"{page}?since=1h"
    browser.click("[name=token]")
    browser.type(TOKEN + ENTER)
    browser.shows("/cart")
    browser.type("/192.0.2.9" + ENTER)
    append(log, lately(2, ip="192.0.2.9"))
    total(browser, "42")
    assert browser.says("location.href") == f"{page}?since=1h&where=ip%3D192.0.2.9"
    append(log, lately(1, "/" + "面" * 2000, ip="192.0.2.9"))
    browser.click("td .key", "面")
    browser.shows("too long", "#problem")
    append(log, lately(1, ip="192.0.2.9"))
    total(browser, "44")


def test_a_report_keeps_a_long_url_to_two_lines(save, browser):
    report = save(printed("batch", save(lately(3, "/" + "a" * 2000) + lately()), "--output", "html"), "report.html")
    browser.open(report.as_uri())
    assert browser.says("Math.max(...[...document.querySelectorAll('tr')].map(row => row.offsetHeight))") < 60
