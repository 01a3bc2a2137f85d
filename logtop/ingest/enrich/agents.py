"""Browser, system and bot, from ua-parser's rules and the crawler-user-agents list."""

from functools import cache, partial
from typing import Any, Literal

import polars as pl

from aggregators.dictionary import Derivation

#: The list names crawlers one by one. These are the words that new ones use, and the libraries that scripts use.
_UNLISTED_BOTS = (
    r"(?i:(?:[^u]|[^c]u|^)bot\b|crawl|spider|scraper|headless|monitor|health.?check|kube-probe|uptime|\+https?://)"
    r"|^(?i:curl|wget|python|java|go-http|node|undici|axios|got |ruby|php|perl|libwww|guzzle|httpie|aiohttp|reqwest"
    r"|postman|insomnia|apachebench|wrk|k6|hey/|siege|nmap|nikto|sqlmap|masscan|zgrab|prometheus|powershell)"
)
#: Agents are untrusted, and no rule looks further than this.
_LONGEST = 512


@cache
def _rules(kind: Literal["browser", "os"]) -> Any:
    from ua_parser import load_lazy_builtins
    from ua_parser.regex import Resolver

    # Compiling rules takes longer than most runs spend using them, so each kind is compiled alone.
    browsers, systems, _ = load_lazy_builtins()
    return Resolver((browsers, [], [])).ua if kind == "browser" else Resolver(([], systems, [])).os


def _families(kind: Literal["browser", "os"], agents: pl.Series) -> pl.Series:
    def family(agent: str | None) -> str | None:
        if agent is None:
            return None
        match = _rules(kind).extract(agent[:_LONGEST])
        return str(match.family) if match else "Other"

    return pl.Series(list(map(family, agents.to_list())), dtype=pl.String)


@cache
def _bot_pattern() -> str:
    from crawleruseragents import CRAWLER_USER_AGENTS_DATA

    return "|".join([_UNLISTED_BOTS, *(crawler["pattern"] for crawler in CRAWLER_USER_AGENTS_DATA)])


def _bots(agents: pl.Series) -> pl.Series:
    return agents.str.head(_LONGEST).str.contains(_bot_pattern()).cast(pl.String)


AGENT_DERIVATIONS = {
    "browser": Derivation("agent", partial(_families, "browser")),
    "os": Derivation("agent", partial(_families, "os")),
    "bot": Derivation("agent", _bots),
}
