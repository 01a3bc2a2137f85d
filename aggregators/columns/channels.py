"""Tells where a request came from: a campaign, a search, a social site, a link, the site itself, or nowhere."""

import re
from contextlib import suppress

import numpy as np
import polars as pl

from aggregators.columns.arrays import Ints
from aggregators.columns.dictionary import UNKNOWN
from aggregators.columns.lazy_columns import LazyColumns
from aggregators.columns.series import as_flags, first_match
from aggregators.columns.urls import decoded, parameter, sites

_CHANNELS = ("link", "direct", "search", "social", "internal", "campaign")
_COUNTRY = r"(?:com?\.)?[a-z]{2,3}"
#: Each search engine's hosts, and the parameters that may hold the words. No maintained list of these is packaged.
_ENGINES = {
    rf"(?:(?:www|encrypted|images|news|scholar)\.)?google\.{_COUNTRY}|com\.google\.android\.googlequicksearchbox": "q",
    r"(?:(?:www|m|wap|image)\.)?baidu\.com": "wd word kw",
    r"(?:(?:www|m|wap|weixin)\.)?sogou\.com": "query keyword",
    r"(?:(?:www|m)\.)?(?:so|haosou|soso|youdao)\.com|(?:\w+\.)*sm\.cn|so\.360\.cn": "q w",
    r"so\.toutiao\.com": "keyword",
    r"(?:(?:www\d?|cn|m)\.)?bing\.com|(?:\w+\.)?duckduckgo\.com|search\.(?:brave|aol)\.com|search\.seznam\.cz": "q",
    r"(?:www\.)?(?:ecosia\.org|qwant\.com|kagi\.com|startpage\.com|ask\.com|mojeek\.com)": "q query",
    rf"(?:\w+\.)*search\.yahoo\.{_COUNTRY}": "p",
    rf"(?:www\.)?(?:yandex\.{_COUNTRY}|ya\.ru)": "text",
    r"(?:m\.)?search\.(?:naver\.com|daum\.net)": "query q",
}
_SOCIAL = (
    "facebook.com fb.com fb.me instagram.com threads.net threads.com twitter.com x.com t.co bsky.app linkedin.com"
    " lnkd.in reddit.com news.ycombinator.com youtube.com youtu.be tiktok.com pinterest.com tumblr.com snapchat.com"
    " discord.com t.me telegram.org whatsapp.com vk.com mastodon.social plus.google.com stumbleupon.com quora.com"
    " weibo.com weibo.cn t.cn zhihu.com douban.com bilibili.com douyin.com xiaohongshu.com tieba.baidu.com"
    " weixin.qq.com qzone.qq.com renren.com v2ex.com"
)
_SEARCH_SITE = f"^(?:{'|'.join(_ENGINES)})$"
_SOCIAL_SITE = rf"(?:^|\.)(?:{'|'.join(map(re.escape, _SOCIAL.split()))})$"
_CAMPAIGN = r"(?:^|&(?:amp;)?)(?:utm_(?:source|medium|campaign)|gclid|gbraid|wbraid|msclkid|bd_vid)=[^&]"


def bare_sites(hosts: pl.Series) -> pl.Series:
    """Puts host names in lower case, and drops a leading `www.` or `m.`."""
    return hosts.str.to_lowercase().str.replace(r"^(?:www|m)\.", "")


def are_search_or_social(hosts: pl.Series) -> pl.Series:
    """Marks the hosts that belong to a search engine or a social site."""
    return hosts.str.contains(f"{_SEARCH_SITE}|{_SOCIAL_SITE}")


def channels(rows: LazyColumns) -> Ints:
    """Gives the id of each request's channel, from its referrer and its campaign parameters."""
    dictionaries, referring = rows.dictionaries, rows.plain("referrer_site")
    own = "|".join(map(re.escape, dictionaries.own_sites))

    def of_sites(hosts: pl.Series) -> Ints:
        tests = {"internal": rf"(?:^|\.)(?:{own})$" if own else "^$", "search": _SEARCH_SITE, "social": _SOCIAL_SITE}
        rules = ((_CHANNELS.index(name), pattern) for name, pattern in tests.items())
        return np.where(hosts.is_null().to_numpy(), _CHANNELS.index("direct"), first_match(hosts, rules, 0))

    def bare(dimension: str) -> Ints:
        return dictionaries.map_keys(dimension, "bare", bare_sites, rows.plain(dimension), into="_site")

    found = dictionaries.per_key("referrer_site", "channel", of_sites)(referring)
    found[(bare("referrer_site") == bare("host")) & (referring != UNKNOWN)] = _CHANNELS.index("internal")
    if "query" in rows.names:
        found[as_flags(rows.plain_text("query").str.contains(_CAMPAIGN)) != 0] = _CHANNELS.index("campaign")
    return dictionaries.dictionary("channel").ids_of(_CHANNELS)[found]


def search_terms(referrers: pl.Series) -> pl.Series:
    """Extracts the words that were searched for from whole referrer URLs. Null where there are none."""
    terms, places = referrers.clear(len(referrers)), referrers.str.contains("?", literal=True).arg_true()
    if len(places):
        places = places.filter(sites(referrers.gather(places)).str.contains(_SEARCH_SITE))
    if not len(places):
        return terms
    urls = referrers.gather(places)
    hosts, queries, found = sites(urls), urls.str.extract(r"\?([^#]*)"), urls.clear(len(urls))
    is_gbk = queries.str.contains("(?i)(?:^|&)ie=gb").fill_null(False)
    for pattern, names in _ENGINES.items():
        if (is_its := hosts.str.contains(f"^(?:{pattern})$")).any():
            for name in names.split():
                found = found.fill_null(parameter(name, queries.set(~is_its | is_gbk, None), _words))
                found = found.fill_null(parameter(name, queries.set(~is_its | ~is_gbk, None), _in_gbk))
    # Google's redirects put the target URL where the words would be.
    return terms.scatter(places, found.str.strip_chars().str.replace("(?s)^https?://.*", "").replace("", None))


def _words(value: str) -> str:
    with suppress(UnicodeDecodeError):
        return decoded(value, errors="strict")
    return _in_gbk(value)


def _in_gbk(value: str) -> str:
    """Decodes a value from GBK, in which Baidu's and Sogou's older pages send it."""
    return decoded(value, "gb18030")
