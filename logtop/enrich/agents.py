"""Derives the browser and the system from an agent with ua-parser, and the kind of device with rules of our own."""

from functools import cache, partial
from typing import Any, Literal

import polars as pl

from aggregators.columns.per_key import Derivation
from aggregators.columns.series import as_flags, first_match
from logtop.enrich.crawlers import LONGEST_AGENT, are_bots

#: The first rule that matches decides. An Android that does not say Mobile is a tablet.
_DEVICES = (
    (None, "(?i:smart-?tv|hbbtv|crkey|roku|playstation|xbox|nintendo|android tv)|; AFT[A-Z]"),
    ("tablet", "iPad|Tablet[;)]|Tablet OS|Kindle|Silk/|PlayBook"),
    ("mobile", "Mobi|iPhone|iPod|Windows Phone|BlackBerry|Opera Mini|Symbian|MIDP|UCWEB|; Phone;|\\(Phone;"),
    ("tablet", r"^Mozilla/.*Android"),
    ("desktop", "Windows NT|Windows [0-9]|Macintosh|X11|CrOS"),
)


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
        match = _rules(kind).extract(agent[:LONGEST_AGENT])
        return str(match.family) if match else "Other"

    return pl.Series(list(map(family, agents.to_list())), dtype=pl.String)


def _devices(agents: pl.Series) -> pl.Series:
    places = first_match(agents.str.head(LONGEST_AGENT), enumerate((pattern for _, pattern in _DEVICES), 1), 0)
    places[as_flags(are_bots(agents)) != 0] = 0
    return pl.Series([None, *(device for device, _ in _DEVICES)], dtype=pl.String).gather(places)


AGENT_DERIVATIONS = {
    "browser": Derivation("agent", partial(_families, "browser")),
    "os": Derivation("agent", partial(_families, "os")),
    "device": Derivation("agent", _devices),
}
