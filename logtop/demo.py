"""Made-up traffic for a small shop, with two incidents: a hammering client, and later a failing checkout."""

import math
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from threading import Thread

from aggregators.columns.moments import reading
from logtop.api.arguments import Arguments

_WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko)"
_BROWSERS = {
    f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {_WEBKIT} Chrome/131.0.0.0 Safari/537.36": 34,
    f"Mozilla/5.0 (Linux; Android 14) {_WEBKIT} Chrome/131.0.0.0 Mobile Safari/537.36": 24,
    (
        "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 "
        "Version/18.1 Mobile/15E148 Safari/604.1"
    ): 22,
    "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0": 11,
    f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {_WEBKIT} Chrome/131.0.0.0 Safari/537.36 Edg/131.0.0.0": 9,
}
_BOTS = (
    "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
    "Mozilla/5.0 (compatible; Baiduspider/2.0; +http://www.baidu.com/search/spider.html)",
    "Mozilla/5.0 (compatible; GPTBot/1.2; +https://openai.com/gptbot)",
)
_PROVINCES = {
    "Guangdong": 22,
    "Zhejiang": 16,
    "Beijing": 14,
    "Shanghai": 13,
    "Jiangsu": 11,
    "Sichuan": 8,
    "Hubei": 6,
    "Fujian": 5,
    "Yunnan": 3,
    "Hainan": 2,
}
_REFERRERS = {
    "-": 35,
    "https://shop.example/": 40,
    "https://www.google.com/": 12,
    "https://www.baidu.com/": 9,
    "https://news.example/deals": 4,
}
#: Each request's weight, its usual milliseconds and its usual bytes.
_PAGES = {
    "GET /": (14, 25, 18_000),
    "GET /products/{}": (26, 60, 32_000),
    "GET /search?q={}": (8, 140, 21_000),
    "GET /category/tea": (5, 45, 26_000),
    "GET /category/茶具": (3, 45, 24_000),
    "GET /cart": (5, 35, 9_000),
    "GET /api/orders/{}": (4, 50, 1_200),
    "POST /api/checkout": (3, 220, 600),
    "POST /login": (2, 90, 400),
    "GET /blog/how-to-brew-a-better-cup-of-oolong-tea-at-home-without-a-scale": (2, 30, 41_000),
    "GET /static/app.js": (9, 2, 182_000),
    "GET /static/site.css": (8, 2, 31_000),
    "GET /static/logo.png": (6, 1, 12_000),
    "GET /favicon.ico": (3, 1, 1_100),
}
_UPSTREAMS = ("10.0.0.7:8080", "10.0.0.8:8080", "10.0.0.9:8080")
#: The options that `logtop demo` runs with.
ARGUMENTS = Arguments(
    alias="demo shop",
    alert=("error_pct>20 over 2m per upstream_addr",),
    by=("page,ip,upstream_addr,status,entry_page,channel,province,browser",),
    measures="pv,errors,uv,visits,p95_ms,bounce_pct",
)
HAMMERER = "203.0.113.66"
STUCK_BUYERS = ("198.51.100.23", "198.51.100.87", "192.0.2.140")


@dataclass(frozen=True)
class _Visitor:
    """A made-up client."""

    ip: str
    agent: str
    province: str


@dataclass(frozen=True)
class Scenario:
    """How busy the made-up shop is, and when its incidents happen."""

    #: Ordinary requests per second, on average over a day.
    rate: float
    hammering: range
    failing: range
    utc_offset: int = 0
    #: The servers that take turns at answering. The last is the one that fails.
    upstreams: tuple[str, ...] = ()


class Shop:
    """A made-up site, which writes its own log lines."""

    def __init__(self, scenario: Scenario, seed: int = 1) -> None:
        self._scenario, self._random = scenario, random.Random(seed)
        networks = ("192.0.2.", "198.51.100.", "203.0.113.")
        addresses = [f"{network}{host}" for network in networks for host in range(1, 255)]
        addresses += [f"2001:db8::{host:x}" for host in range(0x100, 0x180)]
        self._random.shuffle(addresses)
        everyone = {ip: _Visitor(ip, self._pick(_BROWSERS), self._pick(_PROVINCES)) for ip in addresses}
        self._hammerer = _Visitor(HAMMERER, "python-requests/2.32.3", everyone.pop(HAMMERER).province)
        self._stuck = [everyone.pop(ip) for ip in STUCK_BUYERS]
        self._people = list(everyone.values())
        self._bots = [_Visitor(self._people.pop().ip, agent, "-") for agent in _BOTS]
        self._loyalty = list(accumulate(1 / (rank + 25) for rank in range(len(self._people))))
        self._page_weights = {request: weight for request, (weight, _, _) in _PAGES.items()}

    def lines(self, second: int) -> Iterator[str]:
        """Yields the log lines of one second."""
        scenario, chance = self._scenario, self._random.random
        hour = (second + scenario.utc_offset) % 86_400 / 3600
        usual = scenario.rate * (1 + 0.6 * math.sin((hour - 10) * math.pi / 12))
        for _ in range(self._count(usual)):
            is_bot = chance() < 0.07
            visitor = (
                self._random.choice(self._bots)
                if is_bot
                else self._random.choices(self._people, cum_weights=self._loyalty)[0]
            )
            request, luck = self._pick(self._page_weights), chance()
            if is_bot and not request.startswith("GET /c"):
                request = "GET /products/{}"
            status = (
                500 if luck < 0.003 else 404 if luck < 0.025 else 304 if luck < 0.3 and "/static" in request else 200
            )
            yield self._line(second, visitor, request, status)
        for _ in range(self._count(scenario.rate * 6) if second in scenario.hammering else 0):
            yield self._line(second, self._hammerer, "POST /login" if chance() < 0.9 else "GET /api/orders/{}", 401)
        for _ in range(self._count(usual * 0.8 + 0.05) if second in scenario.failing else 0):
            yield self._line(
                second, self._random.choice(self._stuck), "POST /api/checkout", 502 if chance() < 0.85 else 504
            )

    def _count(self, mean: float) -> int:
        count, waited = 0, self._random.expovariate(mean)
        while waited < 1:
            count, waited = count + 1, waited + self._random.expovariate(mean)
        return count

    def _pick(self, weights: dict[str, int]) -> str:
        return self._random.choices(list(weights), list(weights.values()))[0]

    def _line(self, second: int, visitor: _Visitor, request: str, status: int) -> str:
        _, milliseconds, size = _PAGES[request]
        seconds = (3000 if status in (502, 504) else milliseconds) * self._random.lognormvariate(0, 0.45) / 1000
        size = 0 if status == 304 else 160 if status >= 400 else int(size * self._random.uniform(0.9, 1.1))
        request = request.format(100 + int(self._random.paretovariate(0.45)) % 400)
        referrer = self._pick(_REFERRERS) if visitor.agent in _BROWSERS else "-"
        utc_offset = self._scenario.utc_offset
        when = (
            f"{reading(second, utc_offset):%d/%b/%Y:%H:%M:%S} "
            f"{'-' if utc_offset < 0 else '+'}{abs(utc_offset) // 3600:02}{abs(utc_offset) % 3600 // 60:02}"
        )
        upstreams = self._scenario.upstreams[-1:] if status in (502, 504) else self._scenario.upstreams
        upstream = f" upstream_addr={self._random.choice(upstreams)}" if upstreams else ""
        return (
            f'{visitor.ip} - - [{when}] "{request} HTTP/1.1" {status} {size} "{referrer}" "{visitor.agent}"'
            f" rt={seconds:.3f} province={visitor.province}{upstream}\n"
        )


def start(folder: str) -> Arguments:
    """Begins a log in this folder, keeps it growing on a thread, and returns the arguments for watching it."""
    next(writer := write_forever(path := f"{folder}/access.log"))
    Thread(target=next, args=(writer,), daemon=True).start()
    return replace(ARGUMENTS, paths=(path,))


def write_forever(path: str) -> Iterator[None]:
    """Writes three hours of history to a log, and yields. When resumed, it writes in real time for ever."""
    second = int(time.time())
    hammering, failing = range(second - 5400, second - 4500), range(second - 420, second + 600)
    shop = Shop(Scenario(1.5, hammering, failing, time.localtime().tm_gmtoff, _UPSTREAMS))
    with open(path, "a", encoding="utf-8") as log:
        log.writelines(line for past in range(second - 3 * 3600, second) for line in shop.lines(past))
        log.flush()
        yield
        while True:
            time.sleep(max(0.0, second - time.time()))
            log.writelines(shop.lines(second))
            log.flush()
            second += 1
