"""Which agents are programs, what they are called and what they are for, from the crawler-user-agents list."""

import re
from functools import cache, lru_cache

import polars as pl

from aggregators.columns.per_key import Derivation

#: Agents are untrusted, and no rule looks further than this.
LONGEST_AGENT = 512
#: The agents of load balancers' probes, and of the requests that servers make of themselves.
PROBES = (
    r"health.?(?:check|probe)|kube-probe|googlehc|envoy/hc|load.?balancer|traffic.manager|internal dummy connection"
    r"|^(?:alwayson|readyforrequest|keepaliveclient|haproxy|render/[0-9]|avi/[0-9])"
)
#: The list names crawlers one by one. These are the words that new ones use, and the libraries that scripts use.
MONITORS = rf"monitor|uptime|^prometheus|^blackbox.exporter|^check_http|^zabbix|{PROBES}"
SCRIPTS = (
    r"headless|^(?:curl|wget|python|java|go-http|node|undici|axios|got |ruby|php|perl|libwww|guzzle|httpie|aiohttp"
    r"|reqwest|postman|insomnia|apachebench|wrk|k6|hey/|siege|nmap|nikto|sqlmap|masscan|zgrab|powershell)"
)
_CRAWLERS = r"(?:[^u]|[^c]u|^)bot\b|crawl|spider|scraper"
_ADDRESS = r"\+https?://"
#: The kind of crawler for each of the list's tags. If a crawler has several tags, the first one here decides.
_KINDS = {
    "ai-crawler": "ai",
    "search-engine": "search",
    "social-preview": "social",
    "monitoring": "monitor",
    "http-library": "script",
    "browser-automation": "script",
}


@cache
def _listed() -> dict[str, list[str]]:
    """Gives the tags of each pattern in the list."""
    from crawleruseragents import CRAWLER_USER_AGENTS_DATA

    return {crawler["pattern"]: crawler.get("tags", []) for crawler in CRAWLER_USER_AGENTS_DATA}


def are_bots(agents: pl.Series) -> pl.Series:
    """Marks the agents of crawlers, monitors and scripts."""
    pattern = "|".join([f"(?i:{_CRAWLERS}|{MONITORS}|{SCRIPTS}|{_ADDRESS})", *_listed()])
    return agents.str.head(LONGEST_AGENT).str.contains(pattern)


def _identities(agents: pl.Series) -> pl.Series:
    """Gives each bot's kind and name, with a space between them. Null for other agents."""
    places = are_bots(agents).arg_true()
    bots = agents.gather(places).str.head(LONGEST_AGENT)
    listed = bots.str.extract(f"({'|'.join(_listed())})")
    return agents.clear(len(agents)).scatter(places, pl.Series(map(_identity, bots, listed), dtype=pl.String))


def _identity(agent: str, listed: str | None) -> str:
    # Drop URLs and mail addresses first, since a crawler's home page may hold the name of another.
    product = re.sub(r"\+?https?://\S*|\S*@\S*", " ", agent)
    is_named = listed and listed.strip("/ ;(") in product
    hint = re.search(f"(?i){_CRAWLERS}|{MONITORS}|{SCRIPTS}", product)
    if listed and is_named:
        name = _word_around(product, listed.strip("/ ;("))
    elif hint:
        name = _word_around(product, hint[0].strip("/ ;(,"))
    else:
        named = re.search(r"compatible; *(?!MSIE)([\w.-]+)|^(?!Mozilla)([\w.-]+)", product)
        named = named or re.search(r"https?://(?:www\.)?([\w.-]+)", agent)
        name = named[named.lastindex or 0] if named else listed or "Other"
    kind = _kind_of_listed(listed, name) if listed else None
    kind = kind or next(
        (kind for kind, words in (("monitor", MONITORS), ("script", SCRIPTS)) if re.search(f"(?i){words}", product)),
        "other",
    )
    return f"{kind} {name[:80]}"


def _word_around(text: str, part: str) -> str:
    """Gives the whole word that `part` is in, without its version."""
    found = re.search(rf"[\w.-]*{re.escape(part)}[\w-]*", text)
    return re.sub(r"/.*|[ -]v?[0-9][0-9.]*$", "", found[0] if found else part).strip(" .-") or part


@lru_cache(maxsize=4096)
def _kind_of_listed(matched: str, name: str) -> str | None:
    tags = {tag for pattern, tags in _compiled() if pattern.search(matched) or pattern.search(name) for tag in tags}
    return next((kind for tag, kind in _KINDS.items() if tag in tags), None)


@cache
def _compiled() -> list[tuple[re.Pattern[str], list[str]]]:
    return [(re.compile(pattern), tags) for pattern, tags in _listed().items()]


CRAWLER_DERIVATIONS = {
    "bot": Derivation("agent", lambda agents: are_bots(agents).cast(pl.String)),
    "_crawler": Derivation("agent", _identities),
    "crawler": Derivation("_crawler", lambda identities: identities.str.extract("(?s) (.*)")),
    "crawler_kind": Derivation("_crawler", lambda identities: identities.str.extract(r"^(\w+)")),
}
