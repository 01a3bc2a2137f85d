"""Adjusts a format to the values in a sample, whether it was pasted, configured or inferred."""

import re
import time
from dataclasses import replace
from datetime import UTC

import polars as pl

from aggregators.columns.addresses import client_keys, in_networks
from aggregators.columns.page_kinds import are_served_apart
from aggregators.columns.urls import SCHEME
from logtop.enrich.crawlers import MONITORS, PROBES, SCRIPTS
from logtop.formats.base import Format, everything
from logtop.formats.detection.sample import Sample
from logtop.formats.inference.column import SampledColumn, ValueKind
from logtop.formats.inference.roles import NEVER_REPLACED
from logtop.formats.splitting.patterns import PatternFormat
from logtop.formats.text import null_as_false, without
from logtop.formats.values.names import dimension_name
from logtop.formats.values.proxies import ALL_PROXIES, is_behind_a_cdn, name_an_address
from logtop.formats.values.shapes import UNCLEAR_ZONE
from logtop.formats.values.texts import PRIVATE, addresses, paths, request_parts

#: The share of requests that is nearly all.
_NEARLY_ALL = 0.9
#: So many forwarded requests, for so many clients, show a proxy however many others come directly.
_MANY_FORWARDED, _MANY_CLIENTS = 50, 10
#: If a format lacks the field, the role goes to its only variable with values of this kind.
_TOLD_BY_VALUES = (
    ("ip", "ip", ValueKind.ADDRESS),
    ("page", "request", ValueKind.REQUEST),
    ("page", "url", ValueKind.PATH),
)


def fitted(format: Format, sample: Sample) -> Format:
    """Adds to a format what the sample's values show: missing roles, hosts in URLs, and how agents write spaces."""
    if not format.holds_requests or "phone" in format.provides or format.name in ("track", "ip-page", "date-url"):
        return format
    columns = _columns(format, sample)
    if isinstance(format, PatternFormat):
        format = _with_roles(format, sample, columns)
    target = columns.get("url") or columns.get("request")
    if target and target.share(rf"^(?:[A-Z]+ )?(?:{SCHEME}|[\w.-]+:[0-9]+(?: |$))") > 0.5:
        format = replace(format, provides=format.provides | {"host"})
    agent = columns.get("agent")
    if agent and not format.agent_space and not agent.share(" ") and (agent.share(r"\+\(") or agent.share("%20")):
        # Agents with + or %20 for spaces come from W3C logs, whose times are in UTC.
        format = replace(format, agent_space=r"\+" if agent.share(r"\+\(") else "%2520|%20", zone=format.zone or UTC)
    zone = re.search(f"[0-9] ({UNCLEAR_ZONE})", columns["time"].example) if "time" in columns else None
    if zone and zone[1] not in time.tzname and not re.search(" [+-][0-9]", zone.string):
        doubt = f"Several zones are called {zone[1]}, so its times are taken as this machine's, unless --tz names one"
        format = replace(format, explanation=replace(format.explanation, doubts=(*format.explanation.doubts, doubt)))
    return format


def is_outdated(configured: Format, sample: Sample) -> bool:
    """Whether the lines predate the configured format, as shown by a fraction in Apache's whole microseconds."""
    micros = _columns(configured, sample).get("duration_us") if configured.name == "Apache LogFormat" else None
    return micros is not None and micros.kind is ValueKind.DECIMAL


def _columns(format: Format, sample: Sample) -> dict[str, SampledColumn]:
    fields = format.split(sample.column, everything).fields
    return {name: SampledColumn(dict(enumerate(texts.fill_null("").to_list()))) for name, texts in fields.items()}


def _with_roles(format: PatternFormat, sample: Sample, columns: dict[str, SampledColumn]) -> PatternFormat:
    """Applies --field to a layout, and finds the client and the page by their values if no name tells them."""
    for role, name in sample.hints.fields:
        name = name if name in format.provides else dimension_name(name)
        is_missing = role in NEVER_REPLACED and not any(why == "by --field" for *_, why in format.explanation.reasons)
        if name in format.provides - {"page", "pv"} or is_missing:
            format = format.with_role("url" if role == "page" else role, name)
    others = {
        name: column
        for name, column in columns.items()
        if not re.search("^upstream|^server|^sent_|^referrer|file|root", name) and format.name != "inferred"
    }
    for field, role, kind in _TOLD_BY_VALUES:
        if field not in format.provides and len(names := [name for name in others if others[name].kind is kind]) == 1:
            format = format.with_role(role, names[0])
    return format


def is_proxied(format: Format, lines: pl.Series, *, is_a_sample: bool = False, is_a_part: bool = False) -> bool:
    """Whether these requests show that proxies stand before the server, so that their X-Forwarded-For is believed.

    Nearly all may come through proxies, or most through a CDN. Or a proxy carries some of them, as when a balancer was
    put in partway. For a sample, it says whether the whole text may show this. A part is some of a file's lines, so
    if they are few, their shares say nothing.
    """
    fields = format.split(lines, lambda name: name in ("ip", "forwarded", "agent", "request", "url")).fields
    if "ip" not in fields or "forwarded" not in fields:
        return False
    is_forwarded = null_as_false(name_an_address(without(fields["forwarded"], format.blanks)))
    if not is_forwarded.any():
        return False
    is_proxy = in_networks(peers := client_keys(addresses(fields["ip"])), ALL_PROXIES)
    sent = pl.DataFrame({**fields, "peer": peers, "is_proxy": is_proxy, "is_forwarded": is_forwarded})
    if "agent" in fields:
        # A balancer's own requests are forwarded for nobody, and some name no agent.
        is_probe = without(fields["agent"], format.blanks).str.contains(f"(?i){PROBES}").fill_null(True)
        sent = sent.filter(~(is_proxy & ~is_forwarded & is_probe))
    share = 0.5 if is_a_sample else _NEARLY_ALL
    is_most = 0 < (is_proxy & is_forwarded).sum() >= share * len(sent)
    is_most = is_most or is_behind_a_cdn(sent["peer"], sent["is_forwarded"])
    return (is_most and not (is_a_part and len(sent) < _MANY_FORWARDED)) or _has_a_relay(sent, share, is_a_sample)


def _has_a_relay(requests: pl.DataFrame, share: float, is_a_sample: bool) -> bool:
    """Whether some proxy forwards `share` of what it sends, apart from its own checks, and sends enough to tell."""
    sent = requests.with_row_index("place").filter("is_proxy")
    is_a_person = pl.repeat(True, len(sent), eager=True)
    if "agent" in sent:
        is_a_person &= null_as_false(~sent["agent"].str.contains(f"(?i)^-?$|{MONITORS}|{SCRIPTS}"))
    if "request" in sent or "url" in sent:
        urls = request_parts(sent["request"])[1] if "request" in sent else sent["url"]
        is_a_person &= ~pl.Series(are_served_apart(paths(urls)))
    sent = sent.with_columns(is_a_person=is_a_person).filter(is_a_person | sent["is_forwarded"])
    relays = sent.filter(pl.col("is_forwarded").mean().over("peer") >= share)
    is_private = relays["peer"].str.contains(PRIVATE)
    private, cdn = relays.filter(is_private), relays.filter(~is_private)
    least, clients = (1, 1) if is_a_sample else (_MANY_FORWARDED, _MANY_CLIENTS)
    # No outsider can send from a private address, but the server's owner may try the header, once or by script.
    if len(private) >= least or private["is_a_person"].sum() > 1:
        return True
    # A CDN's own crawlers and workers visit any site, but are a small part of its requests, or a burst for one client.
    if len(cdn) < least:
        return False
    stretch = cdn["place"][-1] - cdn["place"][0] + 1 if cdn["forwarded"].n_unique() >= clients else len(requests)
    return bool(len(cdn) >= (0.05 if is_a_sample else 0.1) * stretch)
